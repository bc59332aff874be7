"""Runs training from start to end: checks the config, prepares the data and trains each stage."""

import contextlib
import functools
import math

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.data.preparation.batches import training_batches
from cond_attention.engine.learning_rate import announce_learning_rate, choose_learning_rate
from cond_attention.engine.loop import run_steps
from cond_attention.engine.parallel import stage_step, steps_per_call
from cond_attention.engine.resuming import refuse_other_labels, refuse_other_settings
from cond_attention.engine.shared_stages import shared_stage
from cond_attention.engine.stages import Stage, fewest_steps, plan
from cond_attention.engine.step import State
from cond_attention.engine.task import Task
from cond_attention.errors import InputError
from cond_attention.runtime import devices, hosts
from cond_attention.runtime.console import say
from cond_attention.runtime.process import check_data_libraries
from cond_attention.settings.config import Config, flatten
from cond_attention.settings.fallback import fallback_values
from cond_attention.storage.checkpoints import Checkpoint
from cond_attention.storage.files import Location, location
from cond_attention.storage.models import model_spec
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import checksum, from_named, nest, to_named
from cond_attention.storage.workdir import Workdir

# The config keys that hold paths, which may differ between hosts.
_PER_HOST_KEYS = {"data.path", "data.corpus", "data.entities", "data.extra", "data.attributes"}
_PER_HOST_KEYS |= {"init_from", "encoder.weights"}
# The numerator of the default number of epochs for fine-tuning, which falls as the data grows:
# 400 images or fewer get 60 epochs, and 50,000 images get 2.
_TUNING_EPOCHS = 4000


def check_run(task: Task) -> None:
    """Checks the libraries, the config and the batch size, and that the hosts' settings agree.

    It also makes `data.path` absolute.
    """
    check_data_libraries()
    config = task.config
    task.check()
    devices.check_batch_size(config.train.batch_size)
    config.data.path = config.data.path and str(location(config.data.path))
    settings = flatten(config) | {"devices": jax.local_device_count()}
    first, *others = hosts.all_gather(settings, "the others' settings")
    differing = {
        key for other in others for key in first | other if first.get(key) != other.get(key)
    }
    differing -= _PER_HOST_KEYS
    if differing:
        raise InputError(f"The hosts differ in {', '.join(sorted(differing))}; start all alike.")


def fit(task: Task, run: Workdir, shared: Location | None = None) -> None:
    """Trains or resumes the run in a locked workdir, without scoring the test split.

    If `shared` is a folder, every stage but the last is stored there, for reuse by other runs that
    begin with the same stages.
    """
    config = task.config
    stored = run.stored_spec()
    if stored:
        refuse_other_settings(config, stored, task.free_keys, run.path)
    task.check_before_data(stored)
    starts = stored.stage_starts if stored else ()
    if config.train.steps:  # This reports too few steps before the data is prepared.
        plan(task.stages(), config.train.steps, starts)

    task.prepare(stored or _initial_model(config))
    config.train.steps = config.train.steps or _steps_for_data(task)
    stages = plan(task.stages(), config.train.steps, starts)
    task.spec = task.spec._replace(
        stage_starts=[stage.steps.start for stage in stages],
        recipe=(stored and stored.recipe) or config.recipe,
    )
    if stored:
        is_finished = config.train.steps in run.latest.steps()
        refuse_other_labels(task.spec, stored, is_finished, run.path)
    _train_stages(task, stages, run, shared)


def choose_settings(task: Task) -> None:
    """Adapts the keys of a new run that the user did not set to those that the user did set."""
    config = task.config
    initial_model = _initial_model(config)
    initial_config = initial_model and initial_model.config
    task.adapt_model(initial_config)
    if values := fallback_values(config, initial_config):
        say(f"The model is not the one that this config tunes, so it trains as {config.fallback}.")
        config.update_as_preset(values)
    choose_learning_rate(config)


def _initial_model(config: Config) -> Spec | None:
    """Returns the spec of the model that `init_from` names, if it names one."""
    return model_spec(config.init_from)[1] if config.init_from else None


def _steps_for_data(task: Task) -> int:
    """Returns the number of steps for a config that sets epochs, or neither epochs nor steps."""
    settings = task.config.train
    num_images = task.epoch_size
    epochs = settings.epochs or _TUNING_EPOCHS / max(num_images, 400) ** 0.7
    steps = max(math.ceil(epochs * num_images / settings.batch_size), fewest_steps(task.stages()))
    say(f"Steps: {steps:,}, for train.epochs={epochs:.4g}")
    return steps


def _train_stages(task: Task, stages: list[Stage], run: Workdir, shared: Location | None) -> None:
    """Restores or initialises the variables, and trains each stage that is not yet finished."""
    config = task.config
    model = task.predictor(task.spec)
    hosts.on_leader(task.scorer.check_metrics, "look for the scorers")
    checkpoint = run.resume_point()
    step = checkpoint.step if checkpoint else 0
    if step > config.train.steps:
        raise InputError(
            f"{run.path} is at step {step}, past train.steps ({config.train.steps}); "
            "raise train.steps or choose another --workdir."
        )
    if checkpoint:
        variables = nest(checkpoint.arrays)["variables"]
    else:
        key = jax.random.key(config.seed)
        variables = task.starting_variables(jax.jit(model.initial_variables)(key))
    hosts.check_same((step, checksum(to_named(variables))), "checkpoints or first weights")
    run.write_spec(task.spec)
    num_params = sum(x.size for x in jax.tree.leaves(variables["params"]))
    say(f"Model: {config.model.name}, {num_params:,} parameters. Workdir: {run.path}")
    announce_learning_rate(config.optimizer)
    if checkpoint:
        say(f"Resuming from step {step}")
    for stage_number, stage in enumerate(stages, start=1):
        if step < stage.steps.stop:
            resume_from = checkpoint if step > stage.steps.start else None
            train = functools.partial(_train_stage, task, stage, variables, resume_from, run)
            shared_folder = shared if stage_number < len(stages) else None
            if shared_folder:
                variables = shared_stage(shared_folder, task.spec, stages[:stage_number], train)
            else:
                variables = train()


def _train_stage(
    task: Task, stage: Stage, variables: PyTree, resume_from: Checkpoint | None, run: Workdir
) -> PyTree:
    """Trains one stage, and returns its final variables on the host.

    `resume_from` is a checkpoint from within this stage, if there is one. Only the variables carry
    over from the previous stage; the optimiser's state is initialised again.
    """
    config = task.config
    params = variables["params"]
    if stage.name:
        say(f"{stage.name} trains the {stage.trains} until step {stage.steps.stop}")
    model = task.training_predictor(variables, stage.model)
    functions = task.functions(model, stage)
    per_call = 1 if functions.complete_batch or functions.batches else steps_per_call(config.train)
    train, init_optimizer = stage_step(
        functions.objective, config, stage, params, per_call, functions.micro_batches
    )
    optimizer_state = jax.jit(init_optimizer)(params)
    state = State(np.int32(stage.steps.start), variables, optimizer_state)  # type: ignore[arg-type]
    state = from_named(resume_from.arrays, state) if resume_from else state
    steps = range(int(state.step), stage.steps.stop)
    unlogged = resume_from.info.get("unlogged", []) if resume_from else []
    if functions.batches:
        batches = functions.batches(steps)
    else:
        batches = training_batches(task.usable, functions.load, config, steps, 2 + 2 * per_call)
    with contextlib.closing(batches):
        variables = run_steps(state, train, batches, functions, stage, unlogged, run, task)
    return jax.device_get(variables)
