"""A whole run: check, prepare, train each stage, score the best checkpoint, and draw."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.data.records import digest
from cond_attention.errors import InputError
from cond_attention.inference.evaluation import score
from cond_attention.inference.inputs import cached_inputs
from cond_attention.inference.loading import load
from cond_attention.inference.prediction import Prediction
from cond_attention.inference.predictor import Predictor
from cond_attention.models.registry import model_class
from cond_attention.runtime import devices, hosts
from cond_attention.runtime.console import note, say, table
from cond_attention.settings.checks import check_config
from cond_attention.settings.loading import completed, flatten
from cond_attention.settings.stages import Stage, plan, share_out, steps_for
from cond_attention.storage import buckets
from cond_attention.storage.checkpoints import Checkpoint
from cond_attention.storage.files import Location, location, write_atomically
from cond_attention.storage.models import find_model
from cond_attention.storage.spec import Spec, read_spec
from cond_attention.storage.trees import checksum, from_named, nest, to_named
from cond_attention.storage.workdir import Workdir
from cond_attention.training.captioning import Captioning
from cond_attention.training.locating import Locating
from cond_attention.training.loop import run_steps
from cond_attention.training.parallel import stage_step
from cond_attention.training.reading import Reading
from cond_attention.training.shared_stages import SharedStages
from cond_attention.training.step import State
from cond_attention.training.task import Task
from cond_attention.training.warm_start import warm_start

_PICTURES = 12


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> Predictor:
    """Trains, or resumes the run in `workdir`, and returns the best model on validation data.

    After `jax.distributed.initialize`, every process calls this with the same config.
    """
    say(devices.describe())
    with hosts.together():
        config, run = _checked(config), Workdir(location(workdir))
        with _fitted(config, run, SharedStages(None)) as task:
            return _report(task, run)


def _checked(config: ConfigDict) -> ConfigDict:
    config = completed(config.to_dict())  # Also a copy, which leaves the caller's as it is.
    check_config(config)
    model_class(config)
    devices.check_batch_size(config.train.batch_size)
    if config.data.path:
        config.data.path = str(location(config.data.path))
    settings = flatten(config) | {"devices": jax.local_device_count()}
    first, *others = hosts.exchange(settings, "the others' settings")
    differing = {
        key for other in others for key in first | other if first.get(key) != other.get(key)
    }
    if differing := differing - {"data.path", "init_from", "encoder.weights"}:
        raise InputError(f"The hosts differ in {', '.join(sorted(differing))}; start all alike.")
    return config


def fit(config: ConfigDict, run: Workdir, shared: SharedStages) -> Task:
    """Trains, and looks at no test score."""
    with _fitted(_checked(config), run, shared) as task:
        return task


@contextlib.contextmanager
def _fitted(config: ConfigDict, run: Workdir, shared: SharedStages) -> Iterator[Task]:
    with run.locked():
        if stored := run.stored_spec():  # Says no before the data is prepared, where it can.
            settled = {k: v for k, v in flatten(config).items() if not k.startswith("data.")}
            run.refuse_changes(flatten(stored.config), settled)
            _keep_starting_point(config, stored.config)
        elif config.init_from:
            read_spec(find_model(config.init_from))
        if config.train.steps:  # A mistake in them should not wait for the data either.
            _stages(config, stored)
        task = _task(config)
        if not config.train.steps:
            config.train.steps = steps_for(config, len(task.prepared["train"]))
            say(f"Steps: {config.train.steps:,}, for train.epochs={config.train.epochs:g}")
        stages = _stages(config, stored)
        task.spec = task.spec._replace(stage_starts=[stage.steps.start for stage in stages])
        if stored and stored.labels != task.spec.labels:
            if config.train.steps in run.latest.steps():
                raise InputError(
                    f"{run.path} holds a finished run on other labels; choose another --workdir, "
                    "or raise train.steps to train it further on these."
                )
            note("The labels have changed since this run last trained.")
        _train_stages(task, stages, run, shared)
        yield task


def _stages(config: ConfigDict, stored: Spec | None) -> list[Stage]:
    return plan(config, stored.stage_starts if stored else share_out(config))


def task_for(config: ConfigDict) -> Task:
    """Prepares the data, and trains nothing."""
    return _task(_checked(config))


def _task(config: ConfigDict) -> Task:
    if config.task == "captioning":
        return Captioning(config)
    return Locating(config) if config.locator.name else Reading(config)


def _keep_starting_point(config: ConfigDict, stored: ConfigDict) -> None:
    """These paths may have moved, but the record must go on naming what the run started from."""
    old, new = flatten(stored), flatten(config)
    for key in {"init_from", "encoder.weights"} & old.keys():
        if new[key] != old[key]:
            note(f"{key} only applies to a new --workdir; this run started from {old[key]!r}.")
            config.update_from_flattened_dict({key: old[key]})


def _train_stages(task: Task, stages: list[Stage], run: Workdir, shared: SharedStages) -> None:
    config, model = task.spec.config, task.predictor(task.spec)
    hosts.on_leader(model.announce_scores, "look for the scorers")
    checkpoint = run.resume_point()
    step = checkpoint.step if checkpoint else 0
    if step > config.train.steps:
        raise InputError(
            f"{run.path} is at step {step}, past train.steps ({config.train.steps}); "
            "raise train.steps or choose another --workdir."
        )
    variables = nest(checkpoint.arrays)["variables"] if checkpoint else _first_weights(task, model)
    hosts.agree((step, checksum(to_named(variables))), "checkpoints or first weights")
    run.claim(task.spec)
    size = sum(x.size for x in jax.tree.leaves(variables["params"]))
    say(f"Model: {config.model.name}, {size:,} parameters. Workdir: {run.path}")
    if checkpoint:
        say(f"Resuming from step {step}")
    for index, stage in enumerate(stages):
        if step < stage.steps.stop:
            begun = checkpoint if step > stage.steps.start else None
            work = functools.partial(_train_stage, task, stage, variables, begun, run)
            last = index == len(stages) - 1
            variables = work() if last else shared.once(task.spec, stages[: index + 1], work)


def _first_weights(task: Task, model: Predictor) -> PyTree:
    config = task.spec.config
    variables = jax.jit(model.initial_variables)(jax.random.key(config.seed))
    return task.fit_once(warm_start(variables, task.spec, task.with_pretrained))


def _train_stage(
    task: Task, stage: Stage, variables: PyTree, begun: Checkpoint | None, run: Workdir
) -> PyTree:
    """Only the weights carry over from the stage before; the optimiser starts anew."""
    config = task.spec.config
    if stage.name:
        groups = [group for group in variables["params"] if stage.rate_of(group)]
        trained = "reader" if stage.name == "read" else " and ".join(groups)
        say(f"{stage.name} trains the {trained} until step {stage.steps.stop}")
    model = task.predictor(task.spec.with_model(stage.model))
    model.variables = devices.replicate(variables, local=True)
    work = task.work(model, stage)
    train, start = stage_step(work.objective, config, stage, variables["params"])
    state = State(np.int32(stage.steps.start), variables, jax.jit(start)(variables["params"]))  # type: ignore[arg-type]
    state = from_named(begun.arrays, state) if begun else state
    steps = range(begun.step if begun else stage.steps.start, stage.steps.stop)

    # Scores are comparable only within one stage, on the same labels, decoded the same way.
    contest = digest([(stage.name, task.spec.labels, config.to_dict().get("decode"))])
    unlogged = begun.info.get("unlogged", []) if begun else []
    with contextlib.closing(task.batches(work.load, steps, train.steps)) as batches:
        variables = run_steps(
            state, train, batches, work, contest, stage, unlogged, run, config.train
        )
    return jax.device_get(variables)


def _report(task: Task, run: Workdir) -> Predictor:
    model = load(run.path)
    split = "test" if "test" in task.prepared else "validation"
    scores = score(model, task.prepared[split], cached_inputs(model, task.prepared[split])).scores
    say(f"Best checkpoint, {split}: {table(scores)}")
    if hosts.is_leader():
        write_atomically(run.path / "scores.json", json.dumps({"split": split} | scores) + "\n")
        _draw(model.predictions(task.pictures(split, _PICTURES)), run.path / "attention")
    return model


def _draw(predictions: list[Prediction], folder: Location) -> None:
    predictions = [prediction for prediction in predictions if prediction.attention]
    with buckets.scratch(folder) as local:
        for index, prediction in enumerate(predictions):
            prediction.draw(local / f"{index:02}.png")
        buckets.upload(local, folder)
    say(f"Attention pictures: {folder}" if predictions else "No attention to draw.")
