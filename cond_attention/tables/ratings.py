"""Zhou et al.'s Table 6: blind rating sheets for people to fill in, and their tally."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cond_attention.data.labels.delimited import read_lines
from cond_attention.data.labels.text_files import read_text
from cond_attention.errors import InputError
from cond_attention.inference.model import Model
from cond_attention.storage.files import read_json, write_atomically, write_json
from cond_attention.tables.files import as_csv

_RATERS, _IMAGES = 5, 500
_QUALITIES = ("content", "grammar")
_GUIDE = (
    "Rate each caption from 0 to 3 in your sheet. Content: 3 tells all that matters in the "
    "picture, and 0 is wrong or beside the point. Grammar: 3 reads as a person's, and 0 cannot be "
    "read."
)


def write_sheets(folder: Path, key: Path, models: Mapping[str, Model]) -> None:
    """Every rater gets the same captions in another order. Only `key` says whose they are."""
    rng, first = np.random.default_rng(0), next(iter(models.values()))
    split = first.open_split(None, "test")
    chosen = set(rng.permutation(split.size)[:_IMAGES].tolist())
    (folder / "images").mkdir(parents=True, exist_ok=True)
    captions: dict[str, list[tuple[str, str]]] = {}
    for index, record in enumerate(split.records()):
        if index in chosen:
            picture, file = record.picture("none"), f"images/{index}.jpg"
            captions[file] = [(name, x.predict(picture)[0].text) for name, x in models.items()]
            picture.thumbnail((480, 480))
            picture.save(folder / file)

    owners = {}
    for rater in range(1, _RATERS + 1):
        rows: list[list[str]] = []
        page = f"<!doctype html><meta charset=utf-8><title>Sheet {rater}</title><p>{_GUIDE}"
        for file in rng.permutation(list(captions)).tolist():
            page += f'<hr><img loading=lazy alt="The picture to rate" src="{file}">'
            for name, caption in rng.permutation(captions[file]).tolist():
                owners[item := f"r{rater}i{len(rows) + 1}"] = name
                rows.append([item, file, caption, "", ""])
                page += f"<p><b>{item}</b> {html.escape(caption)}"
        if not (sheet := folder / f"sheet{rater}.csv").exists():  # It may hold somebody's work.
            write_atomically(sheet, as_csv([["item", "image", "caption", *_QUALITIES], *rows]))
        write_atomically(sheet.with_suffix(".html"), page + "\n")
    write_json(key, owners)


def _is_header(cells: Sequence[str]) -> bool:
    return {"item", *_QUALITIES} <= {cell.casefold() for cell in cells}


def tally(folder: Path, key: Path) -> dict[tuple[str, str], list[int]]:
    """The ratings so far of each system and quality. A blank cell is not rated yet."""
    owners = read_json(key)
    seen: dict[tuple[str, str], int] = {}
    for sheet in sorted(folder.glob("[!.~]*.[cC][sS][vV]")):
        lines = read_lines(sheet, read_text(sheet).content, _is_header)
        if not (lines and _is_header(header := [cell.casefold() for cell in lines[0][1]])):
            raise InputError(f"{sheet} needs a header line with item, content and grammar.")
        for line, cells in lines:
            row, place = dict(zip(header, cells, strict=False)), f"{sheet}, line {line}"
            for quality in filter(row.get, _QUALITIES):
                item, value = row.get("item", "").casefold(), row[quality].replace(",", ".")
                if item == "item":  # The header, which sheets that were pasted together repeat.
                    continue
                if item not in owners:
                    raise InputError(f"{place}: there is no item {item!r}; restore its name.")
                if value.partition(".")[0] not in ("0", "1", "2", "3") or value[2:].strip("0"):
                    raise InputError(f"{place}: {quality} is {row[quality]!r}; give 0, 1, 2 or 3.")
                if seen.setdefault((item, quality), int(value[0])) != int(value[0]):
                    raise InputError(f"{place}: {item} has two different ratings; keep one.")
    ratings: dict[tuple[str, str], list[int]] = {}
    for (item, quality), rating in seen.items():
        ratings.setdefault((owners[item], quality), []).append(rating)
    return ratings
