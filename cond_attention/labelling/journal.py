"""A record of every label that the user has confirmed, which is only ever added to.

A spreadsheet that had the table open saves its own copy over it, without the newer labels. The
journal can give them back. It also tells a confirmed "no text" from a row that nobody filled in.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from cond_attention.labelling.entries import Label, from_json
from cond_attention.storage.files import explaining_write_errors


class Change(NamedTuple):
    before: Label  # The label that the image had before the user's first change.
    after: Label

    def is_undone_in(self, label: Label) -> bool:
        """Returns whether a table's label is the one from before, or has lost its leading zeros."""
        without_zeros = tuple(
            entry._replace(text=str(int(entry.text[:99]))) if entry.text.isdecimal() else entry
            for entry in self.after
        )
        return set(label) != set(self.after) and label in ((), self.before, without_zeros)


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.changes: dict[str, Change] = {}  # By the image's name.
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError, TypeError):  # A full disk may cut a line short.
                name, before, after = json.loads(line)
                self.changes[name] = Change(from_json(before), from_json(after))

    def add(self, name: str, before: Label, after: Label) -> None:
        """Records a change, and returns once it is on the disk."""
        change = Change(self.changes[name].before if name in self.changes else before, after)
        with explaining_write_errors(self._path), self._path.open("a") as file:
            # The line break comes first, so that this line is whole even if the last one is not.
            print("\n", json.dumps([name, *change]), sep="", end="", file=file, flush=True)
            os.fsync(file.fileno())
        self.changes[name] = change
