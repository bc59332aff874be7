"""A folder's labels.csv, which other programs may change at any time."""

import codecs
import collections
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from cond_attention.data.labels.columns import Columns
from cond_attention.data.labels.image_paths import locate, strip_foreign_prefix
from cond_attention.data.labels.label_table import Row
from cond_attention.data.labels.layouts import own_table
from cond_attention.data.labels.text_files import decoded
from cond_attention.data.splits import file_key
from cond_attention.errors import InputError
from cond_attention.labelling.entries import Entry, Label
from cond_attention.labelling.table_text import HEADER, TableText
from cond_attention.storage.files import atomic_path

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# For each entry of a new label, the index of the entry that it replaces, or None if it is new.
Origins = Sequence[int | None]


class LabelTable:
    """The labels of a folder's images, by each image's path in the folder.

    `inherited` has any labels in another tool's layout. They are copied to a new table, because
    labels.csv takes the place of every other layout.
    """

    def __init__(
        self, folder: Path, inherited: Sequence[Row], columns: Columns, encoding: str
    ) -> None:
        self.path = next((table.path for table in own_table(folder)), folder / "labels.csv")
        if self.path.is_symlink():
            raise InputError(f"{self.path} is a link; put the table itself in its place.")
        self._inherited = inherited
        self._columns = columns
        self._given_encoding = encoding
        self._content: bytes | None = None  # What the file held when it was last read or written.
        self.refresh()

    def refresh(self) -> bool:
        """Reads the file again if it has changed, and returns whether it has."""
        content = self._read()
        if content == self._content:
            return False
        text, encoding = decoded(content, self._given_encoding, str(self.path))
        table = TableText(self.path, text if text.strip() else HEADER, self._columns)
        for row in () if text.strip() else self._inherited:
            table.add(row)
        self._table, self._encoding, self._content = table, encoding, content
        self._pieces: dict[str, list[int]] = collections.defaultdict(list)
        files = strip_foreign_prefix([row.file for row in table.rows.values()] or [""])
        folder = self.path.parent
        for piece, file in zip(table.rows, files, strict=False):
            self._pieces[file_key(locate(folder, file).removeprefix(f"{folder}{os.sep}"))].append(
                piece
            )
        return True

    @property
    def names(self) -> list[str]:
        return [name for name, pieces in self._pieces.items() if pieces]

    def label(self, name: str) -> Label:
        rows = (self._table.rows[piece] for piece in self._pieces.get(name, ()))
        return tuple(Entry(row.text, row.box) for row in rows)

    def split(self, name: str) -> str:
        """Returns the split that the table gives an image, or "" if it gives none."""
        return max(
            (self._table.rows[piece].split for piece in self._pieces.get(name, ())), default=""
        )

    def save(self, labels: Mapping[str, tuple[Label, Origins]]) -> None:
        """Replaces the labels of some images, and returns once the file is on the disk."""
        try:
            for name, (label, origins) in labels.items():
                self._replace(name, label, origins)
            self._write()
        except BaseException:
            self._content = None  # The next refresh discards the changes.
            raise

    def _replace(self, name: str, label: Label, origins: Origins) -> None:
        old = dict(enumerate(self._pieces[name]))
        first = self._table.rows[old[0]] if old else Row(name.replace(os.sep, "/"), "")
        pieces = []
        for entry, origin in zip(label, origins, strict=True):
            if origin is None and not entry.box:  # The row keeps its other columns if it can.
                origin = min(old.keys() - set(origins), default=None)
            if origin in old:
                pieces.append(old.pop(origin))
                self._table.change(pieces[-1], entry)
            else:
                pieces.append(self._table.add(first._replace(text=entry.text, box=entry.box)))
        for piece in old.values():
            self._table.remove(piece)
        self._pieces[name] = sorted(pieces)

    def _write(self) -> None:
        previous = self._content or b""
        try:
            content = str(self._table).encode(self._encoding)
        except UnicodeError as error:
            raise InputError(
                f"{self.path.name} is in {self._encoding}, which lacks a character of this label "
                "or file name. Save the table as UTF-8, and try again."
            ) from error
        if not content.startswith(_BYTE_ORDER_MARKS):
            content = b"".join(filter(previous.startswith, _BYTE_ORDER_MARKS)) + content
        with atomic_path(self.path) as partial:
            partial.write_bytes(content)
            if self._read() != previous:
                raise InputError(f"Another program was saving {self.path.name}; try again.")
            if previous:
                shutil.copymode(self.path, partial)
        self._content = content

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""
