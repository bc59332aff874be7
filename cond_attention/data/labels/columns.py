"""Which column of a label table is which."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError

ROLES = ("file", "text", "split", *Box._fields)
# Other tools' names, which count where the table lacks ours.
_OTHER_NAMES = {
    "file": (
        *("filename", "file_name", "file name", "file_path", "filepath", "path"),
        *("image", "image_name", "image_path"),
    ),
    "text": ("words", "caption", "captions", "label", "transcription"),
}
_FLICKR_30K = {"comment_number", "comment"}  # Anywhere else, a comment is no label.
_KEY = "--config.data.columns=FILE_COLUMN,TEXT_COLUMN"


class UnknownColumnsError(InputError):
    pass


class Columns(NamedTuple):
    named: str = ""  # `data.columns`: the user's names, in the order of `ROLES`.
    optional: bool = False  # They come with a model, and may be for another table than this.

    @property
    def given(self) -> dict[str, str]:
        names = (name.strip().casefold() for name in self.named.split(","))
        return {role: name for role, name in zip(ROLES, names, strict=False) if name}

    @property
    def text_names(self) -> list[str]:
        return [self.given.get("text", "text"), "text", *_OTHER_NAMES["text"]]

    def is_header(self, cells: Sequence[str]) -> bool:
        found = self._candidates([cell.casefold() for cell in cells])
        return bool(found["file"] and found["text"])

    def places(self, path: Path, cells: Sequence[str]) -> dict[str, int]:
        """The column of each role that the table has."""
        header, listed = [cell.casefold() for cell in cells], ", ".join(map(repr, cells[:20]))
        found = self._candidates(header)
        for role in ROLES:
            wanted = self._named(header).get(role, role if role in ROLES[:2] else "")
            if wanted and not found[role]:
                raise UnknownColumnsError(
                    f"{path} has no column {wanted!r}, only {listed[:300] or 'an empty header'}; "
                    f"head two columns 'file' and 'text', or name them with {_KEY}."
                )
            if len(names := found[role]) > 1 and names[0] == names[1]:
                raise InputError(f"{path} has two columns named {names[0]!r}; rename one.")
            if len(names) > 1:
                raise InputError(
                    f"{path} may have its {role} in {' or '.join(map(repr, names))}; say which "
                    f"with {_KEY}."
                )
        places = {role: header.index(names[0]) for role, names in found.items() if names}
        if "left" not in places and "top" not in places:  # A width may be the image's own.
            return {role: place for role, place in places.items() if role not in Box._fields}
        if missing := [side for side in Box._fields if side not in places]:
            raise InputError(
                f"{path} has box columns but no {missing[0]!r}; give all four or none."
            )
        return places

    def _named(self, header: Sequence[str]) -> dict[str, str]:
        return {} if self.optional and not set(self.given.values()) <= set(header) else self.given

    def _candidates(self, header: Sequence[str]) -> dict[str, list[str]]:
        def among(*names: str) -> list[str]:
            return [name for name in header if name in names]

        found = {role: among(role) or among(*_OTHER_NAMES.get(role, ())) for role in ROLES}
        found["file"] = found["file"] or [name for name in header if name.endswith("_file_name")]
        if not found["text"] and set(header) >= _FLICKR_30K:
            found["text"] = among("comment")
        return found | {role: among(name) for role, name in self._named(header).items()}
