"""A paper-size train step in bfloat16, traced from shapes alone."""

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
    lowered: Any
    steps: int  # In one call.
    params: PyTree


def paper_step(name: str, size: int, frozen: bool = False) -> PaperStep:
    """A captioner has 10,000 words and five captions an image. If frozen, it is given features."""
    config = cond_attention.get_config(name)
    config.dtype, config.train.batch_size, reading = "bfloat16", size, config.task == "reading"
    task = task_for(config)
    vocabulary = list(map(str, range(10 if reading else 10_000)))
    model: Any = task.predictor(Spec(config, vocabulary))
    variables = jax.eval_shape(model.initial_variables, jax.random.key(0))
    inputs = jax.ShapeDtypeStruct((size, config.data.height, config.data.width, 3), np.uint8)
    if frozen:
        inputs = jax.eval_shape(model._stored_features, variables, inputs)
    targets = {"labels": (size, 5)} if reading else {"words": (size, 5, 21)}
    batch = {key: jax.ShapeDtypeStruct(shape, np.int32) for key, shape in targets.items()}

    stage = Stage(steps=range(config.train.steps), rates={"encoder": float(not frozen)})
    params, steps = variables["params"], steps_per_call(config.train)
    train: Any
    train, start = stage_step(functools.partial(task.loss, model), config, stage, params, steps)
    state = State(jax.numpy.int32(0), variables, jax.eval_shape(start, params))
    slot = batch | {"inputs": inputs}, (SeedAndRate(np.uint32(0), np.float32(0)), np.True_)

    def placed(tree: PyTree, *leading: int) -> PyTree:
        sharding = NamedSharding(devices.mesh(), PartitionSpec())
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype, sharding=sharding), tree
        )

    lowered = train.compiled.lower(placed(state), *placed(slot, train.steps))
    return PaperStep(lowered, train.steps, params)
