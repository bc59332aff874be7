"""Works out which column of a label table holds the file, the text, the split and the box."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError

ROLES = ("file", "text", "split", *Box._fields)
# Other tools' column names, which are used if the table has no column with the role's own name.
_OTHER_NAMES = {
    "file": (
        *("filename", "file_name", "file name", "file_path", "filepath", "path"),
        *("image", "image_name", "image_path"),
    ),
    "text": ("words", "caption", "captions", "label", "transcription"),
}
_FLICKR_30K = {"comment_number", "comment"}  # In any other table, "comment" is not the label.
_COLUMNS_FLAG = "--config.data.columns=FILE_COLUMN,TEXT_COLUMN"


class UnknownColumnsError(InputError):
    """A table lacks the file column, the text column or a column that the user named."""

    pass


class Columns(NamedTuple):
    """Matches a table's header to `ROLES`, by the user's column names or the common ones."""

    named: str = ""  # The user's column names from `data.columns`, in the order of `ROLES`.
    optional: bool = False  # The names come from a trained model, and may be for another table.

    @property
    def given(self) -> dict[str, str]:
        """Returns the user's column name for each role that has one."""
        names = (name.strip().casefold() for name in self.named.split(","))
        return {role: name for role, name in zip(ROLES, names, strict=False) if name}

    @property
    def text_names(self) -> list[str]:
        """Returns the possible names of the text column, in order of preference."""
        return [self.given.get("text", "text"), "text", *_OTHER_NAMES["text"]]

    def is_header(self, cells: Sequence[str]) -> bool:
        """Returns whether the cells name both a file column and a text column."""
        candidates = self._candidates([cell.casefold() for cell in cells])
        return bool(candidates["file"] and candidates["text"])

    def indices(self, path: Path, cells: Sequence[str]) -> dict[str, int]:
        """Returns the column index of each role that the header `cells` has."""
        header = [cell.casefold() for cell in cells]
        listed = ", ".join(map(repr, cells[:20]))
        candidates = self._candidates(header)
        for role in ROLES:
            required = self._applicable_names(header).get(role, role if role in ROLES[:2] else "")
            if required and not candidates[role]:
                raise UnknownColumnsError(
                    f"{path} has no column {required!r}, only {listed[:300] or 'an empty header'}; "
                    f"head two columns 'file' and 'text', or name them with {_COLUMNS_FLAG}."
                )
            names = candidates[role]
            if len(names) > 1 and names[0] == names[1]:
                raise InputError(f"{path} has two columns named {names[0]!r}; rename one.")
            if len(names) > 1:
                raise InputError(
                    f"{path} may have its {role} in {' or '.join(map(repr, names))}; say which "
                    f"with {_COLUMNS_FLAG}."
                )
        indices = {role: header.index(names[0]) for role, names in candidates.items() if names}
        if "left" not in indices and "top" not in indices:
            # A width or height without a position may be the image's size rather than a box's.
            return {role: index for role, index in indices.items() if role not in Box._fields}
        if missing := [side for side in Box._fields if side not in indices]:
            raise InputError(
                f"{path} has box columns but no {missing[0]!r}; give all four or none."
            )
        return indices

    def _applicable_names(self, header: Sequence[str]) -> dict[str, str]:
        """Returns the user's names, or none if they are optional and the header lacks any."""
        return {} if self.optional and not set(self.given.values()) <= set(header) else self.given

    def _candidates(self, header: Sequence[str]) -> dict[str, list[str]]:
        """Returns, for each role, the names in the header that could be its column."""

        def among(*names: str) -> list[str]:
            return [name for name in header if name in names]

        candidates = {role: among(role) or among(*_OTHER_NAMES.get(role, ())) for role in ROLES}
        candidates["file"] = candidates["file"] or [
            name for name in header if name.endswith("_file_name")
        ]
        if not candidates["text"] and set(header) >= _FLICKR_30K:
            candidates["text"] = among("comment")
        return candidates | {
            role: among(name) for role, name in self._applicable_names(header).items()
        }
