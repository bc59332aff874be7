"""Summarises a data set and warns of oddities in it, for `cond-attention data` and every run."""

import functools
import itertools
import statistics
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cond_attention.data.labels.label_checks import remark
from cond_attention.data.pixels.crops import Size
from cond_attention.data.pixels.images import upright_size
from cond_attention.data.records import Piece, Record, RecordFormat, Source, Split, content_hash
from cond_attention.errors import InputError
from cond_attention.runtime.console import one_line
from cond_attention.runtime.workers import parallel_map

Summary = dict[str, Any]


class Example(NamedTuple):
    """What a summary needs to know about one image."""

    name: str
    texts: Sequence[str]
    content: str  # The `content_hash` of the image file.
    size: Size


def in_memory(splits: Mapping[str, Split]) -> dict[str, Split]:
    """Returns the splits with their records loaded into memory, for several passes over them.

    This helps where the labels are slow to parse, as SVHN's are. A piece whose records hold their
    images, rather than paths, is left as it is.
    """
    pieces = [piece for split in splits.values() for piece in split.pieces]
    listed = zip(pieces, parallel_map(_records_with_paths, pieces), strict=True)
    loaded = iter(
        [
            piece._replace(records=functools.partial(iter, records)) if records else piece
            for piece, records in listed
        ]
    )
    return {
        name: split._replace(pieces=[next(loaded) for _ in split.pieces])
        for name, split in splits.items()
    }


def _records_with_paths(piece: Piece) -> list[Record]:
    """Returns a piece's records, or an empty list if they hold images rather than paths."""
    return list(itertools.takewhile(lambda record: isinstance(record.image, str), piece.records()))


def survey(splits: Mapping[str, Split], record_format: RecordFormat) -> dict[str, list[Example]]:
    """Returns the examples of each raw split, and warns of any that cannot be used.

    No image is decoded, so a truncated file goes unnoticed.
    """
    jobs = [
        (name, piece, record_format) for name, split in splits.items() for piece in split.pieces
    ]
    by_split: dict[str, list[Example]] = {name: [] for name in splits}
    problems = []
    for (name, *_), (examples, piece_problems) in zip(
        jobs, parallel_map(_survey_piece, jobs), strict=True
    ):
        by_split[name] += examples
        problems += piece_problems
    advice = "Repair or remove them, or train with --config.data.skip_bad=True."
    remark("Examples that cannot be used", problems, advice)
    return by_split


def _survey_piece(job: tuple[str, Piece, RecordFormat]) -> tuple[list[Example], list[str]]:
    """Returns a piece's usable examples, and a message for each unusable one."""
    _, piece, record_format = job
    examples = []
    problems = []
    for record in piece.records():
        try:
            size = record.checked_size(upright_size(record.image, record.name), record_format)
            content = record.content or content_hash(record.encoded())
            examples.append(Example(record.name, record.texts, content, size))
        except InputError as error:
            problems.append(f"{error}{record.skip_reason}")
    return examples, problems


def summarise(
    source: Source, splits: Mapping[str, Sequence[Example]], record_format: RecordFormat
) -> Summary:
    """Returns a data set's statistics, and prints a note about each kind of oddity."""
    all_examples = [example for examples in splits.values() for example in examples]
    texts = [text for example in all_examples for text in example.texts]
    _warn_of_shared_images(splits)
    if record_format.labelled:
        _warn_of_odd_characters(splits, ignored="\n" if record_format.whole_images else "")
        advice = (
            "They mean no text. If they are only unlabelled, set data.no_text=False and "
            "data.skip_bad=True."
        )
        empty = [example.name for example in all_examples if not example.texts[0]]
        remark("Images with empty labels", empty, advice)
    return {
        "layout": source.layout,
        "encoding": source.encoding or None,
        "splits": {name: len(examples) for name, examples in splits.items()},
        "labels": len(texts),
        "alphabet": "".join(sorted(set().union(*texts))),
        "label_lengths": _spread([len(text) for text in texts]),
        "widths": _spread([example.size[0] for example in all_examples]),
        "heights": _spread([example.size[1] for example in all_examples]),
    }


def describe(summary: Summary) -> str:
    """Formats a summary as text for the user."""

    def spread(key: str) -> str:
        return "{min} to {max} (median {median})".format_map(summary[key]) if summary[key] else "0"

    alphabet = summary["alphabet"]
    counts = summary["splits"].items()
    ellipsis = "..." if len(alphabet) > 200 else ""
    encoding = f", in {summary['encoding']}" if summary["encoding"] else ""
    return (
        f"Layout: {summary['layout']}{encoding}"
        f"\nImages: {', '.join(f'{count} {name}' for name, count in counts if count) or 'none'}"
        f"\nSizes: {spread('widths')} pixels wide, {spread('heights')} high"
        f"\nLabels: {summary['labels']}, of {spread('label_lengths')} characters"
        f"\nAlphabet of {len(alphabet)}: {one_line(alphabet[:200])}{ellipsis}"
    )


def _spread(numbers: Sequence[int]) -> dict[str, int] | None:
    if not numbers:
        return None
    return {"min": min(numbers), "median": statistics.median_low(numbers), "max": max(numbers)}


def _warn_of_shared_images(splits: Mapping[str, Sequence[Example]]) -> None:
    """Warns of images whose content appears in more than one split."""
    first_seen: dict[str, tuple[str, str]] = {}
    repeats: dict[str, None] = {}
    for split, examples in splits.items():
        for example in examples:
            earlier_split, name = first_seen.setdefault(example.content, (split, example.name))
            if earlier_split != split:
                repeats[f"{example.name} ({split}) is {name} ({earlier_split})"] = None
    remark("Images that are in two splits", list(repeats), "They flatter the scores.")


def _warn_of_odd_characters(splits: Mapping[str, Sequence[Example]], ignored: str) -> None:
    """Warns of characters that the training split lacks, and of invisible characters."""

    def characters(examples: Sequence[Example]) -> dict[str, str]:
        """Maps each character in the labels to the name of the first image that has it."""
        return {
            character: example.name
            for example in reversed(examples)
            for text in example.texts
            for character in text
            if character not in ignored
        }

    def listed(image_of: dict[str, str]) -> list[str]:
        return [f"{character!r} ({image_of[character]})" for character in sorted(image_of)]

    used = {split: characters(examples) for split, examples in splits.items()}
    if used.get("train"):
        for split, in_split in used.items():
            new = {
                character: name
                for character, name in in_split.items()
                if character not in used["train"]
            }
            advice = "Training teaches the model none of them."
            remark(f"Characters in {split} but not in train", listed(new), advice)
    all_characters = {
        character: name for in_split in used.values() for character, name in in_split.items()
    }
    invisible = {
        character: name
        for character, name in all_characters.items()
        if unicodedata.category(character)[0] == "C"
    }
    remark("Line breaks or invisible characters", listed(invisible), "They count as characters.")
