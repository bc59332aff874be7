"""One train step of each task. As a program it stores the results, on the devices that it has."""

import functools
import sys

import jax
import numpy as np
import optax
from helpers import configured, noise, tiny_config

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.loss import captioning_loss
from cond_attention.engine.parallel import Parallel
from cond_attention.engine.step import State, replica_step
from cond_attention.reading.reader import Reader
from cond_attention.reading.training.loss import reading_loss
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import to_named

PIXELS = np.stack([noise(16, 32, seed) // (seed + 1) for seed in range(8)])


def sgd(objective, model, variables, step=0):
    """With plain SGD at rate 1, the weights change by the gradient. Adam would hide its size."""
    optimizer, objective = optax.sgd(1.0), functools.partial(objective, model)
    one = replica_step(model.precision.applied(objective), optimizer, list(variables["params"]))
    state = State(np.int32(step), variables, optimizer.init(variables["params"]))
    return Parallel(one, model.config, np.ones(1, np.float32), 1), state


def take(objective, model, batch, step=0):
    variables = jax.device_get(jax.jit(model.initial_variables)(jax.random.key(0)))
    train, state = sgd(objective, model, variables, step)
    return to_named(train(train.place(state), [batch]))


def reading_step(step=0, **changes):
    model = Reader(Spec(tiny_config("", **{"data.max_length": 2} | changes), list("rgb")))
    batch = {"inputs": PIXELS, "labels": np.random.default_rng(0).integers(4, size=(8, 2))}
    return take(reading_loss, model, batch, step)


def captioning_step(**changes):
    sizes = {"data.height": 16, "data.width": 32, "data.trim": 2, "model.hidden": 8}
    terms = {"model.doubly_stochastic": 1, "model.bidirectional": True}
    model = Captioner(Spec(configured("demo_captions", sizes | terms | changes), list("abcde")))
    words = np.random.default_rng(0).integers(1, 5, size=(8, 2, 4))
    words[:4, :, 1:] = words[:4, 1] = -1  # The first replicas have far fewer words and captions.
    return take(captioning_loss, model, {"inputs": PIXELS, "words": words})


if __name__ == "__main__":
    way, file = sys.argv[1:]
    reading = reading_step(parallelism=way, **{"model.decoder_dropout": 0})
    tasks = {"reading": reading, "captioning": captioning_step(parallelism=way)}
    np.savez(file, **{f"{task} {k}": v for task, named in tasks.items() for k, v in named.items()})
