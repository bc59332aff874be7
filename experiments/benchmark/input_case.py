"""The input cases: the batches that training reads, from images prepared as usual."""

import contextlib
import itertools
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import cond_attention
from cond_attention.captioning.task import Captioning
from cond_attention.data.preparation.batches import training_batches
from cond_attention.engine.stages import Stage
from cond_attention.engine.task import Task
from cond_attention.reading.task import Reading
from cond_attention.runtime import devices
from cond_attention.runtime.workers import cores
from experiments.benchmark.side import Side
from experiments.checks import stand_ins

_folder = tempfile.TemporaryDirectory()
_STAGE = Stage(steps=range(100))
_PASSES = 8  # Over the photos in a turn of decoding, so that starting the workers is a small part.


def _config(name: str, batch_size: int) -> Any:
    logging.getLogger("absl").setLevel(logging.ERROR)
    os.environ["TFDS_DATA_DIR"] = os.environ["XDG_CACHE_HOME"] = _folder.name
    config = cond_attention.get_config(name)
    config.train.batch_size = batch_size
    return config


def _reading(task: Task, load: Any) -> Callable[[], int]:
    def run() -> int:
        with (
            mock.patch.object(devices, "accelerated", lambda: True),  # The cores are free.
            contextlib.closing(
                training_batches(task.usable, load, task.config, _STAGE.steps, 4)
            ) as batches,
        ):
            return sum(len(batch["inputs"]) for batch in batches)

    return run


def svhn(count: int, batch_size: int) -> Side:
    config = _config("svhn_att2", batch_size)
    config.data.rendered = count
    (task := Reading(config)).prepare()
    return Side({"ours": _reading(task, task.functions(task.predictor(task.spec), _STAGE).load)})


def _coco(count: int, batch_size: int) -> tuple[Captioning, dict[str, Any]]:
    """`coco_cond` on photos of COCO's size, and what the peer needs to read the same."""
    folder, rows = Path(_folder.name), ["file,text,split"]
    for index, photo in zip(range(count + 1), itertools.cycle(stand_ins.photos(32))):
        (folder / f"{index}.jpg").write_bytes(photo)
        rows += [f"{index}.jpg,{'a word ' * 5},{'train' if index else 'validation'}"] * 5
    (folder / "labels.csv").write_text("\n".join(rows))
    config = _config("coco_cond", batch_size)
    config.data.update(path=str(folder), test_share=0.0)
    (task := Captioning(config)).prepare()
    files = [str(folder / name) for name in task.prepared["train"].names]
    given = {"files": files, "side": config.data.height, "batch_size": batch_size}
    return task, given | {"cores": cores(), "passes": _PASSES}


def coco(count: int, batch_size: int) -> Side:
    task, given = _coco(count, batch_size)
    load = task.functions(task.predictor(task.spec), _STAGE).load
    return Side(
        {"ours": _reading(task, load)}, lambda: {"pixels": 1.0 * load(0, [0, 1])["inputs"]}, given
    )


def coco_decode(count: int, batch_size: int) -> Side:
    task, given = _coco(count, batch_size)
    examples = task.prepared["train"]
    return Side(
        {"ours": lambda: sum(map(len, examples.pixel_batches([*range(count)] * _PASSES)))},
        lambda: {"pixels": 1.0 * next(examples.pixel_batches([0, 1]))},
        given,
    )
