"""Traces a train step of a model at the paper's size, in bfloat16, from array shapes alone."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import PyTree

import cond_attention
from cond_attention.engine.parallel import stage_step, steps_per_call
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import SeedAndRate, State
from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec
from cond_attention.tasks import task_for


class PaperStep(NamedTuple):
    """A train step that is ready to compile."""

    lowered: Any  # The result of JAX's `lower`.
    steps: int  # The number of train steps in one call of the program.
    params: PyTree  # The shapes and dtypes of the parameters.


def paper_step(name: str, batch_size: int, frozen: bool = False) -> PaperStep:
    """Lowers the train step of the built-in config `name`.

    A captioner gets a vocabulary of 10,000 words, and five captions for each image. With `frozen`,
    its encoder is not trained, and its inputs are cached features instead of pixels.
    """
    config = cond_attention.get_config(name)
    config.dtype = "bfloat16"
    config.train.batch_size = batch_size
    reading = config.task == "reading"
    task = task_for(config)
    vocabulary = list(map(str, range(10 if reading else 10_000)))
    model: Any = task.predictor(Spec(config, vocabulary))
    variables = jax.eval_shape(model.initial_variables, jax.random.key(0))
    inputs = jax.ShapeDtypeStruct((batch_size, config.data.height, config.data.width, 3), np.uint8)
    if frozen:
        inputs = jax.eval_shape(model._stored_features, variables, inputs)
    targets = {"labels": (batch_size, 5)} if reading else {"words": (batch_size, 5, 21)}
    batch = {key: jax.ShapeDtypeStruct(shape, np.int32) for key, shape in targets.items()}

    stage = Stage(steps=range(config.train.steps), rates={"encoder": float(not frozen)})
    params = variables["params"]
    steps = steps_per_call(config.train)
    train: Any
    train, init_optimizer = stage_step(
        functools.partial(task.loss, model), config, stage, params, steps
    )
    state = State(jax.numpy.int32(0), variables, jax.eval_shape(init_optimizer, params))
    controls = SeedAndRate(np.uint32(0), np.float32(0)), np.True_
    step_arguments = batch | {"inputs": inputs}, controls

    def replicated_shapes(tree: PyTree, *leading: int) -> PyTree:
        """Returns the tree's shapes, replicated over the devices and with extra leading axes."""
        sharding = NamedSharding(devices.mesh(), PartitionSpec())
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype, sharding=sharding), tree
        )

    lowered = train.compiled.lower(
        replicated_shapes(state), *replicated_shapes(step_arguments, train.steps)
    )
    return PaperStep(lowered, train.steps, params)
