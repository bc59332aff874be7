"""The benchmark's cases that run a model, through the code that training and `eval` use.

This module does not import tfds or Grain, so the cases run without them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.benchmark import inputs
from cond_attention.captioning.captioner import ENCODER_BATCH_SIZE, Captioner
from cond_attention.captioning.loss import captioning_loss
from cond_attention.decoding.words import EOS
from cond_attention.engine.parallel import stage_step, steps_per_call
from cond_attention.engine.predictor import Predictor
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import State
from cond_attention.reading.reader import Reader
from cond_attention.reading.training.loss import reading_loss
from cond_attention.runtime import devices
from cond_attention.runtime.precision import training_dtype
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import nest
from cond_attention.tasks import get_config


class Workload(NamedTuple):
    """A model with its weights, a batch of synthetic inputs, and a function that processes them."""

    model: Any
    variables: PyTree
    batch: PyTree
    run: Callable[[], int]  # Waits for the devices to finish, and returns the number of images.
    steps: int = 1  # How many times one `run` processes the batch.


def reader_training(name: str, batch_size: int) -> Workload:
    """Trains the reader of the built-in config `name` on house numbers."""
    model = Reader(Spec(get_config(name), list("0123456789")))
    batch = {
        "inputs": inputs.pixels(batch_size, 64, 64),
        "labels": inputs.labels(batch_size, length=5, symbols=10),
    }
    return _training(reading_loss, model, _initial_variables(model), batch)


def reader_tuning(batch_size: int) -> Workload:
    """Fine-tunes the bundled reader `text` as the config `reader` does, on short words."""
    spec, weights = read_model("text")
    config = get_config("reader")
    config.data.update(height=32, width=128, max_length=10)
    config.train.steps = 1000
    batch = {
        "inputs": inputs.pixels(batch_size, config.data.height, config.data.width),
        "labels": inputs.labels(batch_size, config.data.max_length, len(spec.vocabulary)),
    }
    variables = nest({name: x for name, x in weights.items() if "/locator/" not in name})
    return _training(reading_loss, Reader(Spec(config, spec.vocabulary)), variables, batch)


def captioner_training(batch_size: int) -> Workload:
    """Trains the decoder of `coco_cond` on cached features."""
    model = _captioner("coco_cond")
    batch = {"inputs": inputs.features(batch_size), "words": inputs.words(batch_size)}
    return _training(captioning_loss, model, _initial_part(model, "decoder"), batch)


def beam_search(batch_size: int) -> Workload:
    """Decodes captions of the maximum length from cached features, with `coco_cond`."""
    model = _captioner("coco_cond")
    variables = _initial_part(model, "decoder")
    classifier = variables["params"]["decoder"]["classifier"]
    # A very low bias for EOS keeps every caption from ending early.
    classifier["bias"] = np.where(np.arange(inputs.VOCABULARY) == EOS, -1e4, classifier["bias"])
    model.variables = devices.replicate(variables)
    features = inputs.features(batch_size)
    return Workload(
        model, variables, {"inputs": features}, lambda: len(model.run(features, pad_to=batch_size))
    )


def siglip_encoding() -> Workload:
    """Encodes photos with SigLIP 2, as training does to fill its feature cache."""
    model = _captioner("captions")
    variables = _initial_part(model, "encoder")
    model.variables = devices.replicate(variables)
    batch_size = ENCODER_BATCH_SIZE * jax.local_device_count()
    pixels = inputs.pixels(batch_size, model.config.data.height, model.config.data.width)

    def run() -> int:
        return len(np.asarray(model.encoded(devices.pad_and_shard(pixels, batch_size))))

    return Workload(model, variables, {"inputs": pixels}, run)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "svhn_train": functools.partial(reader_training, "svhn_att2", 32),
    "svhn_train_512": functools.partial(reader_training, "svhn_att2", 512),
    "svhn_train_fast": functools.partial(reader_training, "svhn_att2:fast", 96),
    "svhn_train_small": functools.partial(reader_training, "svhn_att2:small", 32),
    "reader_tune": functools.partial(reader_tuning, 16),
    "caption_train": functools.partial(captioner_training, 32),
    "beam_search": functools.partial(beam_search, 32),
    "siglip_encode": siglip_encoding,
}


def _captioner(name: str) -> Captioner:
    """Returns the captioner of a built-in config, at the precision that it has in training."""
    spec = Spec(get_config(name), list(map(str, range(inputs.VOCABULARY))))
    return Captioner(spec.with_dtype(training_dtype("auto")))


def _initial_variables(model: Predictor) -> PyTree:
    return jax.device_get(jax.jit(model.initial_variables)(jax.random.key(0)))


def _initial_part(model: Captioner, part: str) -> PyTree:
    """Returns the initial variables of a captioner's "encoder" or "decoder" alone."""
    initialise = jax.jit(lambda key: model.initial_variables(key)["params"][part])
    return {"params": {part: jax.device_get(initialise(jax.random.key(0)))}}


def _training(objective: Any, model: Predictor, variables: PyTree, batch: PyTree) -> Workload:
    """Returns a workload that runs train steps, and copies each step's batch to the devices."""
    config = model.config
    config.train.batch_size = len(batch["inputs"])
    devices.check_batch_size(config.train.batch_size)
    # An accelerator is given several calls before the host waits for it, as in training.
    calls = 10 if devices.accelerated() else 1
    steps = steps_per_call(config.train)
    stage = Stage(steps=range(config.train.steps))
    params = variables["params"]
    train, init_optimizer = stage_step(
        functools.partial(objective, model), config, stage, params, steps
    )
    state = State(np.int32(0), variables, jax.jit(init_optimizer)(params))  # type: ignore[arg-type]
    state = train.place(state)

    def run() -> int:
        nonlocal state
        for _ in range(calls):
            state, _ = train(state, [batch] * steps)
        jax.block_until_ready(state)
        return calls * steps * config.train.batch_size

    return Workload(model, variables, batch, run, calls * steps)
