"""Implements `cond_attention.train`, which trains a model and then scores its best checkpoint."""

import contextlib
import itertools
import os
from collections.abc import Iterator

from ml_collections import ConfigDict
from PIL import Image

from cond_attention.engine.evaluation import score
from cond_attention.engine.run import fit
from cond_attention.engine.task import Task
from cond_attention.errors import InputError
from cond_attention.inference.model import Model, load
from cond_attention.inference.prediction import predictions
from cond_attention.runtime import devices, hosts
from cond_attention.runtime.console import format_scores, say
from cond_attention.storage import buckets
from cond_attention.storage.files import Location, PathLike, location, write_json
from cond_attention.storage.workdir import PICTURES, SCORES_FILE, Workdir
from cond_attention.tasks import get_config, task_for_run

_NUM_PICTURES = 12


def train(config: ConfigDict | PathLike, workdir: PathLike) -> Model:
    """Trains, or resumes the run in `workdir`, and returns the best model on validation data.

    `config` may also be a config's name or file, as for `get_config`. To train on several hosts,
    call `jax.distributed.initialize`, and then call this function with the same config in every
    process.
    """
    if isinstance(config, str | os.PathLike):
        config = get_config(config)
    say(devices.describe())
    with hosts.fail_together():
        run = Workdir(location(workdir))
        task = task_for_run(config, run)
        with run.locked():
            fit(task, run)
            model = load(run.path)
            split = task.last_split
            scores = score(model.predictor, task.scorer, task.prepared[split]).scores
            say(f"Best checkpoint, {split}: {format_scores(scores)}")
            if hosts.is_leader():
                write_json(run.path / SCORES_FILE, {"split": split} | scores)
                _draw_attention(model, task, run.path / PICTURES)
            return model


def _draw_attention(model: Model, task: Task, folder: Location) -> None:
    """Saves pictures of the model's attention on the first images of the task's last split."""

    def pictures() -> Iterator[Image.Image]:
        for record in itertools.islice(task.raw[task.last_split].records(), _NUM_PICTURES):
            with contextlib.suppress(InputError):  # A bad image that data.skip_bad skipped.
                yield record.picture(task.record_format.crop)

    with_attention = [
        prediction
        for prediction in predictions(model.predictor, pictures())
        if prediction.attention
    ]
    with buckets.scratch(folder) as local:
        for index, prediction in enumerate(with_attention):
            prediction.draw(local / f"{index:02}.png")
        buckets.upload(local, folder)
    say(f"Attention pictures: {folder}" if with_attention else "No attention to draw.")
