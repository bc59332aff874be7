"""Our side of the input cases, which time the training input pipeline on prepared images."""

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
# `coco_decode` makes this many passes over the photos in one call, so that starting the workers
# takes only a small part of the time.
_PASSES = 8


def _config(name: str, batch_size: int) -> Any:
    """Returns a built-in config, and moves prepared data and caches to a temporary folder."""
    logging.getLogger("absl").setLevel(logging.ERROR)
    os.environ["TFDS_DATA_DIR"] = os.environ["XDG_CACHE_HOME"] = _folder.name
    config = cond_attention.get_config(name)
    config.train.batch_size = batch_size
    return config


def _batch_reader(task: Task, load: Any) -> Callable[[], int]:
    """Returns a function that loads the batches of `_STAGE`, and returns the number of images."""

    def run() -> int:
        with (
            # With an accelerator, the pipeline uses all the cores.
            mock.patch.object(devices, "accelerated", lambda: True),
            contextlib.closing(
                training_batches(task.usable, load, task.config, _STAGE.steps, 4)
            ) as batches,
        ):
            return sum(len(batch["inputs"]) for batch in batches)

    return run


def svhn(count: int, batch_size: int) -> Side:
    """Returns our side of `svhn_input`, on `count` synthetic house numbers."""
    config = _config("svhn_att2", batch_size)
    config.data.rendered = count
    task = Reading(config)
    task.prepare()
    load = task.functions(task.predictor(task.spec), _STAGE).load
    return Side({"ours": _batch_reader(task, load)})


def _prepare_coco(count: int, batch_size: int) -> tuple[Captioning, dict[str, Any]]:
    """Prepares `coco_cond` on photos of COCO's size. Returns the task and the peer's settings."""
    folder = Path(_folder.name)
    rows = ["file,text,split"]
    for index, photo in zip(range(count + 1), itertools.cycle(stand_ins.photos(32))):
        (folder / f"{index}.jpg").write_bytes(photo)
        rows += [f"{index}.jpg,{'a word ' * 5},{'train' if index else 'validation'}"] * 5
    (folder / "labels.csv").write_text("\n".join(rows))
    config = _config("coco_cond", batch_size)
    config.data.update(path=str(folder), test_share=0.0)
    task = Captioning(config)
    task.prepare()
    files = [str(folder / name) for name in task.prepared["train"].names]
    given = {"files": files, "side": config.data.height, "batch_size": batch_size}
    return task, given | {"cores": cores(), "passes": _PASSES}


def coco(count: int, batch_size: int) -> Side:
    """Returns our side of `coco_input`, which reads training batches from the cache of pixels."""
    task, given = _prepare_coco(count, batch_size)
    load = task.functions(task.predictor(task.spec), _STAGE).load
    return Side(
        {"ours": _batch_reader(task, load)},
        lambda: {"pixels": 1.0 * load(0, [0, 1])["inputs"]},
        given,
    )


def coco_decode(count: int, batch_size: int) -> Side:
    """Returns our side of `coco_decode`, which decodes and resizes the photos."""
    task, given = _prepare_coco(count, batch_size)
    examples = task.prepared["train"]
    return Side(
        {"ours": lambda: sum(map(len, examples.pixel_batches([*range(count)] * _PASSES)))},
        lambda: {"pixels": 1.0 * next(examples.pixel_batches([0, 1]))},
        given,
    )
