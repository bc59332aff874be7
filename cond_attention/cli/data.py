"""`cond-attention data`."""

import contextlib
import json
import statistics
from argparse import Namespace
from typing import NamedTuple

from cond_attention.data.pixels.images import upright_size
from cond_attention.data.preparation.summary import describe, in_memory, summarise, survey
from cond_attention.data.records import SPLITS, Source, Split
from cond_attention.data.sources import NoDataError
from cond_attention.engine.task import Task
from cond_attention.errors import InputError
from cond_attention.runtime.console import held_notes, say
from cond_attention.settings.overrides import override
from cond_attention.tasks import get_config, task_for
from cond_attention.views.contact_sheet import ContactSheet, spaced

_DENSEST = 10  # Characters for each height's worth of a picture's width. More describe the picture.


class Opened(NamedTuple):
    name: str
    task: Task
    source: Source
    splits: dict[str, Split]
    notes: list[str]


def run(args: Namespace) -> None:
    sheet = ContactSheet(args.sheet) if args.sheet else None
    name, task, source, splits, notes = _open(args, args.config) if args.config else _guess(args)
    with held_notes() as more:
        task.measure(next((split for split in splits.values() if split.size), splits["train"]))
        summary = summarise(source, survey(splits, task.record_format), task.record_format)
    data, oddities = task.config.data, notes + more
    if sheet:
        sheet.draw(splits, task.record_format.crop, (data.width, data.height))
    if args.json:
        say(json.dumps({"config": name} | summary | {"oddities": oddities}))
        return
    say(f"As --config={name} takes it, at {data.height}x{data.width} pixels:\n{describe(summary)}")
    say("\n- ".join(["Oddities:", *oddities]) if oddities else "Oddities: none")
    if sheet:
        say(f"Contact sheet: {sheet.path}")


def _open(args: Namespace, name: str) -> Opened:
    override(config := get_config(name), args.overrides | {"data.path": args.path})
    (task := task_for(config)).check()
    with held_notes() as notes:
        source = task.source()
        return Opened(name, task, source, in_memory({x: source.open(x) for x in SPLITS}), notes)


def _guess(args: Namespace) -> Opened:
    """Text to read, unless only a captioner can open it, or its labels would not fit its images."""
    try:
        opened = _open(args, "reader")
    except InputError as refusal:
        try:
            return _open(args, "captioner")
        except InputError as other:
            own = isinstance(refusal, NoDataError) and not isinstance(other, NoDataError)
            raise (other if own else refusal) from None
    densities = []
    for record in (record for split in opened.splits.values() for record in spaced(split, 10)):
        with contextlib.suppress(InputError):
            width, height = record.checked_size(
                upright_size(record.image, ""), opened.task.record_format
            )
            densities.append(len(record.texts[0]) * height / max(width, 1))
    return _open(args, "captioner") if statistics.median(densities or [0]) > _DENSEST else opened
