"""Writes the blind rating sheets for Zhou et al.'s Table 6, and collects the ratings from them."""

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

_RATERS = 5
_MAX_IMAGES = 500
_QUALITIES = ("content", "grammar")
_GUIDE = (
    "Rate each caption from 0 to 3 in your sheet. Content: 3 tells all that matters in the "
    "picture, and 0 is wrong or beside the point. Grammar: 3 reads as a person's, and 0 cannot be "
    "read."
)


def write_sheets(folder: Path, key_file: Path, models: Mapping[str, Model]) -> None:
    """Writes a CSV sheet and an HTML page for each rater, with captions of random test images.

    Every rater gets the same captions in a different order. Only `key_file` records which model
    wrote each caption.
    """
    rng = np.random.default_rng(0)
    first_model = next(iter(models.values()))
    split = first_model.open_split(None, "test")
    chosen = set(rng.permutation(split.size)[:_MAX_IMAGES].tolist())
    (folder / "images").mkdir(parents=True, exist_ok=True)
    captions: dict[str, list[tuple[str, str]]] = {}
    for index, record in enumerate(split.records()):
        if index in chosen:
            picture = record.picture("none")
            file = f"images/{index}.jpg"
            captions[file] = [
                (name, model.predict(picture)[0].text) for name, model in models.items()
            ]
            picture.thumbnail((480, 480))
            picture.save(folder / file)

    model_by_item = {}
    for rater in range(1, _RATERS + 1):
        rows: list[list[str]] = []
        page = f"<!doctype html><meta charset=utf-8><title>Sheet {rater}</title><p>{_GUIDE}"
        for file in rng.permutation(list(captions)).tolist():
            page += f'<hr><img loading=lazy alt="The picture to rate" src="{file}">'
            for name, caption in rng.permutation(captions[file]).tolist():
                item = f"r{rater}i{len(rows) + 1}"
                model_by_item[item] = name
                rows.append([item, file, caption, "", ""])
                page += f"<p><b>{item}</b> {html.escape(caption)}"
        sheet = folder / f"sheet{rater}.csv"
        if not sheet.exists():  # An existing sheet may hold somebody's ratings.
            write_atomically(sheet, as_csv([["item", "image", "caption", *_QUALITIES], *rows]))
        write_atomically(sheet.with_suffix(".html"), page + "\n")
    write_json(key_file, model_by_item)


def _is_header(cells: Sequence[str]) -> bool:
    return {"item", *_QUALITIES} <= {cell.casefold() for cell in cells}


def tally(folder: Path, key_file: Path) -> dict[tuple[str, str], list[int]]:
    """Returns the ratings entered so far, by model name and quality. Blank cells are skipped."""
    model_by_item = read_json(key_file)
    rating_by_item: dict[tuple[str, str], int] = {}
    for sheet in sorted(folder.glob("[!.~]*.[cC][sS][vV]")):
        lines = read_lines(sheet, read_text(sheet).content, _is_header)
        header = [cell.casefold() for cell in lines[0][1]] if lines else []
        if not _is_header(header):
            raise InputError(f"{sheet} needs a header line with item, content and grammar.")
        for line, cells in lines:
            row = dict(zip(header, cells, strict=False))
            where = f"{sheet}, line {line}"
            for quality in filter(row.get, _QUALITIES):
                item = row.get("item", "").casefold()
                value = row[quality].replace(",", ".")  # A spreadsheet may write 2 as 2.0 or 2,0.
                if item == "item":  # Skip the header, which repeats if sheets were pasted together.
                    continue
                if item not in model_by_item:
                    raise InputError(f"{where}: there is no item {item!r}; restore its name.")
                if value.partition(".")[0] not in ("0", "1", "2", "3") or value[2:].strip("0"):
                    raise InputError(f"{where}: {quality} is {row[quality]!r}; give 0, 1, 2 or 3.")
                if rating_by_item.setdefault((item, quality), int(value[0])) != int(value[0]):
                    raise InputError(f"{where}: {item} has two different ratings; keep one.")
    ratings: dict[tuple[str, str], list[int]] = {}
    for (item, quality), rating in rating_by_item.items():
        ratings.setdefault((model_by_item[item], quality), []).append(rating)
    return ratings
