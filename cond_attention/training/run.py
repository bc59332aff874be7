"""A whole run: check, prepare, train, score the best checkpoint and draw its attention."""

import contextlib
import functools
import json
import os

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from cond_attention.errors import InputError
from cond_attention.inference.evaluation import score
from cond_attention.inference.loading import load
from cond_attention.inference.predictor import Predictor
from cond_attention.models.registry import model_class
from cond_attention.runtime import devices
from cond_attention.runtime.console import say, table
from cond_attention.settings.checks import check_config
from cond_attention.settings.loading import completed, flatten
from cond_attention.storage.files import absolute, write_atomically
from cond_attention.storage.spec import read_spec
from cond_attention.storage.trees import from_named
from cond_attention.storage.workdir import Workdir
from cond_attention.training.loop import run_steps
from cond_attention.training.optimizer import learning_rate, make_optimizer
from cond_attention.training.reading import Reading, initial_variables, reading_loss
from cond_attention.training.step import State, on_all_devices, replica_step
from cond_attention.training.warm_start import warm_start

_PICTURES = 12


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> Predictor:
    """Trains, or resumes the run in `workdir`, and returns the best model on validation data."""
    say(devices.describe())
    config = completed(config.to_dict())
    check_config(config)
    model_class(config)
    devices.check_batch_size(config.train.batch_size)
    if config.data.path:
        config.data.path = str(absolute(config.data.path))

    run = Workdir(absolute(workdir))
    with run.locked():
        if stored := run.stored_spec():  # Says no before the data is prepared, where it can.
            settled = {k: v for k, v in flatten(config).items() if not k.startswith("data.")}
            run.refuse_changes(flatten(stored.config), settled)
        elif config.init_from:
            read_spec(absolute(config.init_from))
        task = Reading(config)
        _fit(task, run)
        _report(task, run)
        return load(run.path)


def _fit(task: Reading, run: Workdir) -> None:
    config = task.spec.config
    optimizer = make_optimizer(config.optimizer, config.train.steps)
    state = _starting_state(task, run, optimizer)
    steps = range(int(state.step), config.train.steps)
    objective = functools.partial(reading_loss, task.spec)
    train_step = on_all_devices(replica_step(objective, optimizer, config.seed))
    rate = learning_rate(config.optimizer, config.train.steps)
    if steps:
        with contextlib.closing(task.batches(steps)) as batches:
            run_steps(state, train_step, batches, task.validate, rate, run, config.train)


def _starting_state(task: Reading, run: Workdir, optimizer: optax.GradientTransformation) -> State:
    config = task.spec.config

    def fresh() -> State:
        variables = initial_variables(task.spec, jax.random.key(config.seed))
        return State(jax.numpy.int32(0), variables, optimizer.init(variables["params"]))

    shapes = jax.eval_shape(fresh)
    size = sum(np.prod(x.shape, dtype=int) for x in jax.tree.leaves(shapes.variables["params"]))
    say(f"Model: {config.model.name}, {size:,} parameters. Workdir: {run.path}")
    checkpoint = run.resume_point()
    if checkpoint and checkpoint.step > config.train.steps:
        raise InputError(
            f"{run.path} is at step {checkpoint.step}, past train.steps ({config.train.steps}); "
            "raise train.steps or choose another --workdir."
        )
    run.claim(task.spec)
    if checkpoint:
        say(f"Resuming from step {checkpoint.step}")
        state = from_named(checkpoint.arrays, like=shapes)
    else:
        state = jax.jit(fresh)()
        if config.init_from:
            state = state._replace(variables=warm_start(state.variables, config.init_from))
    return jax.device_put(state, devices.replicated())


def _report(task: Reading, run: Workdir) -> None:
    model = task.predictor(load(run.path).variables)
    split = "test" if "test" in task.prepared else "validation"
    scores = score(model, task.prepared[split]).scores
    write_atomically(run.path / "scores.json", json.dumps({"split": split} | scores) + "\n")
    say(f"Best checkpoint, {split}: {table(scores)}")
    predictions = [p for p in model.predict(task.pictures(split, _PICTURES)) if p.attention]
    for index, prediction in enumerate(predictions):
        prediction.draw(run.path / "attention" / f"{index:02}.png")
    say(f"Attention pictures: {run.path / 'attention'}" if predictions else "No attention to draw.")
