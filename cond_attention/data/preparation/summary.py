"""What a data set holds, and what is odd about it: for `cond-attention data` and every run."""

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
    name: str
    texts: Sequence[str]
    content: str  # The hash of its file.
    size: Size


def in_memory(splits: Mapping[str, Split]) -> dict[str, Split]:
    """For several passes over labels that are slow to parse, as SVHN's are."""
    pieces = [piece for split in splits.values() for piece in split.pieces]
    listed = zip(pieces, parallel_map(_records, pieces), strict=True)
    kept = iter(
        [x._replace(records=functools.partial(iter, own)) if own else x for x, own in listed]
    )
    return {name: x._replace(pieces=[next(kept) for _ in x.pieces]) for name, x in splits.items()}


def _records(piece: Piece) -> list[Record]:
    """None, if they hold their images."""
    return list(itertools.takewhile(lambda x: isinstance(x.image, str), piece.records()))


def survey(splits: Mapping[str, Split], record_format: RecordFormat) -> dict[str, list[Example]]:
    """Of raw data. It decodes no image, and so misses one that is cut short."""
    jobs = [
        (name, piece, record_format) for name, split in splits.items() for piece in split.pieces
    ]
    found: dict[str, list[Example]] = {name: [] for name in splits}
    problems = []
    for (name, *_), (examples, bad) in zip(jobs, parallel_map(_survey, jobs), strict=True):
        found[name] += examples
        problems += bad
    advice = "Repair or remove them, or train with --config.data.skip_bad=True."
    remark("Examples that cannot be used", problems, advice)
    return found


def _survey(job: tuple[str, Piece, RecordFormat]) -> tuple[list[Example], list[str]]:
    (_, piece, record_format), examples, problems = job, [], []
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
    """Notes the oddities, and returns the rest."""
    every = [example for examples in splits.values() for example in examples]
    texts = [text for example in every for text in example.texts]
    _name_repeats(splits)
    if record_format.labelled:
        _name_characters(splits)
        advice = "They mean no text. If they are only unlabelled, set data.skip_bad=True."
        remark("Images with empty labels", [x.name for x in every if not x.texts[0]], advice)
    return {
        "layout": source.layout,
        "encoding": source.encoding or None,
        "splits": {name: len(examples) for name, examples in splits.items()},
        "labels": len(texts),
        "alphabet": "".join(sorted(set().union(*texts))),
        "label_lengths": _spread([len(text) for text in texts]),
        "widths": _spread([example.size[0] for example in every]),
        "heights": _spread([example.size[1] for example in every]),
    }


def describe(summary: Summary) -> str:
    def spread(key: str) -> str:
        return "{min} to {max} (median {median})".format_map(summary[key]) if summary[key] else "0"

    alphabet, counts = summary["alphabet"], summary["splits"].items()
    encoding = f", in {summary['encoding']}" if summary["encoding"] else ""
    return (
        f"Layout: {summary['layout']}{encoding}"
        f"\nImages: {', '.join(f'{count} {name}' for name, count in counts if count) or 'none'}"
        f"\nSizes: {spread('widths')} pixels wide, {spread('heights')} high"
        f"\nLabels: {summary['labels']}, of {spread('label_lengths')} characters"
        f"\nAlphabet of {len(alphabet)}: {one_line(alphabet[:200])}{'...' * (len(alphabet) > 200)}"
    )


def _spread(numbers: Sequence[int]) -> dict[str, int] | None:
    if not numbers:
        return None
    return {"min": min(numbers), "median": statistics.median_low(numbers), "max": max(numbers)}


def _name_repeats(splits: Mapping[str, Sequence[Example]]) -> None:
    first: dict[str, tuple[str, str]] = {}
    repeats: dict[str, None] = {}
    for split, examples in splits.items():
        for example in examples:
            earlier, name = first.setdefault(example.content, (split, example.name))
            if earlier != split:
                repeats[f"{example.name} ({split}) is {name} ({earlier})"] = None
    remark("Images that are in two splits", list(repeats), "They flatter the scores.")


def _name_characters(splits: Mapping[str, Sequence[Example]]) -> None:
    def characters(examples: Sequence[Example]) -> dict[str, str]:
        return {c: x.name for x in reversed(examples) for text in x.texts for c in text}

    def listed(found: dict[str, str]) -> list[str]:
        return [f"{character!r} ({found[character]})" for character in sorted(found)]

    used = {split: characters(examples) for split, examples in splits.items()}
    for split, found in used.items() if used.get("train") else ():
        new = {c: name for c, name in found.items() if c not in used["train"]}
        remark(f"Characters in {split} but not in train", listed(new), "None can be learnt.")
    every = {c: name for found in used.values() for c, name in found.items()}
    hidden = {c: name for c, name in every.items() if unicodedata.category(c)[0] == "C"}
    remark("Line breaks or invisible characters", listed(hidden), "They count as characters.")
