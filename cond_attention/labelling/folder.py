"""A folder of images, with their labels and their splits."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.contents import file_hashes
from cond_attention.data.labels.columns import UnknownColumnsError
from cond_attention.data.labels.label_table import Row
from cond_attention.data.labels.labelled_folder import FILE_NAMES_LAYOUT, read_other_layout
from cond_attention.data.labels.layouts import own_table
from cond_attention.data.labels.options import Options
from cond_attention.data.pixels.images import find_images, open_image
from cond_attention.data.splits import file_key, hash_rank
from cond_attention.errors import InputError
from cond_attention.labelling.entries import NO_TEXT, Label
from cond_attention.labelling.journal import Journal
from cond_attention.labelling.table import LabelTable, Origins
from cond_attention.runtime.console import note

STATE_FOLDER = ".labelling"  # It is inside the user's folder, and holds the journal.


class ConflictError(InputError):
    """An image's label is no longer the one that the page showed."""

    def __init__(self, current: Label) -> None:
        texts = " / ".join(entry.text or "no text" for entry in current) or "nothing"
        super().__init__(f"Another tab or program has just labelled this image: {texts}.")
        self.current = current


class LabelledFolder:
    """The images in a folder and their labels. An image's name is its path in the folder.

    `data` is the data section of the config that will be trained on the folder, and `options` say
    how that config reads labels.
    """

    def __init__(self, path: Path, data: ConfigDict, options: Options) -> None:
        self.path = path
        self._data = data
        prefix = f"{path}{os.sep}"
        self._files = {
            file_key(str(file).removeprefix(prefix)): file
            for file in find_images(path)
            if not file.is_symlink() or file.resolve().is_relative_to(path)
        }
        if not self._files:
            raise InputError(f"{path} holds no images; give another folder.")
        inherited = [] if own_table(path) else list(_inherited_rows(path, options))
        self.table = LabelTable(path, inherited, options.columns, options.encoding)
        self._journal = Journal(path / STATE_FOLDER / "journal.jsonl")
        self._survey()
        self._rank = functools.cache(lambda name: hash_rank(*file_hashes([str(self.file(name))])))

    def refresh(self) -> bool:
        """Takes in any change that another program made to the table, and says if there was one."""
        if has_changed := self.table.refresh():
            self._survey()
        return has_changed

    def _survey(self) -> None:
        self._given_splits = set(map(self.table.split, self.table.names))
        self.num_labelled = len(self.labelled())
        # These are the confirmed labels that another program has dropped from the table.
        self.lost = {
            name: change.after
            for name, change in self._journal.changes.items()
            if name in self._files and change.is_undone_in(self.table.label(name))
        }

    @property
    def names(self) -> list[str]:
        return list(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def file(self, name: str) -> Path:
        """Returns an image's file, after checking that no link leads from it out of the folder."""
        if name not in self._files or not self._files[name].resolve().is_relative_to(self.path):
            raise InputError(f"{name} is not an image in {self.path}")
        return self._files[name]

    def image(self, name: str) -> Image.Image:
        return open_image(self.file(name))

    def split(self, name: str) -> str:
        """Returns the split that every other command gives the image, once it has a label."""
        given, rank = self.table.split(name), self._rank(name)
        if not given and "test" not in self._given_splits and 1 - rank < self._data.test_share:
            return "test"
        may_validate = given in ("", "train") and "validation" not in self._given_splits
        return (
            "validation"
            if may_validate and rank < self._data.validation_share
            else given or "train"
        )

    def is_confirmed(self, name: str) -> bool:
        """Returns whether the user has confirmed the image's present label on the page."""
        change = self._journal.changes.get(name)
        return bool(change and set(change.after) == set(self.table.label(name)))

    def label(self, name: str) -> Label:
        """Returns an image's label. A row without a text counts only if the user confirmed it."""
        label = self.table.label(name)
        return label if label != NO_TEXT or self.is_confirmed(name) else ()

    def labelled(self) -> list[str]:
        return [name for name in self.table.names if name in self._files and self.label(name)]

    def save(self, name: str, label: Label, origins: Origins, shown: Label) -> None:
        """Stores a label, unless the table no longer has the one that was `shown` to the user."""
        self.file(name)
        current, was_labelled = self.table.label(name), bool(self.label(name))
        if current not in (shown, label):
            raise ConflictError(current)
        self.table.save({name: (label, origins if current == shown else range(len(label)))})
        self._journal.add(name, current, label)
        self.num_labelled += not was_labelled
        self.lost.pop(name, None)

    def restore(self) -> None:
        """Puts the lost labels back into the table."""
        self.refresh()
        self.table.save({name: (label, range(len(label))) for name, label in self.lost.items()})
        self._survey()


def _inherited_rows(folder: Path, options: Options) -> Iterator[Row]:
    """Yields the labels that a folder has in another tool's layout. A model's answers are none."""
    try:
        files = read_other_layout(folder, options)
    except UnknownColumnsError:  # The folder has a table of something else.
        return
    if not files or files.is_model_labelled:
        return
    if files.layout == FILE_NAMES_LAYOUT and not options.label_pattern:
        note("That is only a guess, so `label` does not copy these names to labels.csv.")
        return
    note(f"Found {files.layout}. The labels stay there, and are copied to labels.csv.")
    for split, record in files.listing:
        name = os.path.relpath(record.origin, folder).replace(os.sep, "/")
        yield from (Row(name, text, split, record.box) for text in record.texts)
