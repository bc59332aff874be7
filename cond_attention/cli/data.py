"""`cond-attention data`: summarises a data set without training anything."""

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

# A label's density is its length divided by its image's aspect ratio. Denser labels than this could
# not be written in the image, so they are taken to be captions.
_MAX_TEXT_DENSITY = 10


class _OpenedData(NamedTuple):
    """A data set as one config reads it."""

    config_name: str
    task: Task
    source: Source
    splits: dict[str, Split]
    notes: list[str]  # The warnings that opening the data gave.


def run(args: Namespace) -> None:
    sheet = ContactSheet(args.sheet) if args.sheet else None
    opened = _open(args, args.config) if args.config else _open_with_guessed_config(args)
    name, task, source, splits, notes = opened
    with held_notes() as survey_notes:
        task.fill_data_settings(
            next((split for split in splits.values() if split.size), splits["train"])
        )
        summary = summarise(source, survey(splits, task.record_format), task.record_format)
    data = task.config.data
    oddities = notes + survey_notes
    if sheet:
        sheet.draw(splits, task.record_format.crop, (data.width, data.height))
    if args.json:
        say(json.dumps({"config": name} | summary | {"oddities": oddities}))
        return
    say(f"As --config={name} takes it, at {data.height}x{data.width} pixels:\n{describe(summary)}")
    say("\n- ".join(["Oddities:", *oddities]) if oddities else "Oddities: none")
    if sheet:
        say(f"Contact sheet: {sheet.path}")


def _open(args: Namespace, name: str) -> _OpenedData:
    """Opens the data set with the config of this name."""
    config = get_config(name)
    override(config, args.overrides | {"data.path": args.path})
    task = task_for(config)
    task.check()
    with held_notes() as notes:
        source = task.source()
        splits = in_memory({split: source.open(split) for split in SPLITS})
        return _OpenedData(name, task, source, splits, notes)


def _open_with_guessed_config(args: Namespace) -> _OpenedData:
    """Opens the data set with the config `reader` or `captioner`, whichever suits it.

    The reader is chosen unless only the captioner can open the data, or the labels are too long to
    be text in their images.
    """
    try:
        opened = _open(args, "reader")
    except InputError as reader_error:
        try:
            return _open(args, "captioner")
        except InputError as captioner_error:
            # If only the captioner recognised the data, its error is the more useful one.
            captioner_found_data = not isinstance(captioner_error, NoDataError)
            if isinstance(reader_error, NoDataError) and captioner_found_data:
                raise captioner_error from None
            raise reader_error from None
    densities = []
    for record in (record for split in opened.splits.values() for record in spaced(split, 10)):
        with contextlib.suppress(InputError):
            width, height = record.checked_size(
                upright_size(record.image, ""), opened.task.record_format
            )
            densities.append(len(record.texts[0]) * height / max(width, 1))
    if statistics.median(densities or [0]) > _MAX_TEXT_DENSITY:
        return _open(args, "captioner")
    return opened
