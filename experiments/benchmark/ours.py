"""Our side of the cases that run a model, through the code that training and `eval` use.

This module does not import tfds or Grain, so these cases run without them.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import PyTree

import cond_attention
from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.loss import captioning_loss
from cond_attention.engine.parallel import stage_step, steps_per_call
from cond_attention.engine.predictor import Predictor
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import Keys, State
from cond_attention.reading.reader import Reader
from cond_attention.reading.training.loss import reading_loss
from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part, to_named
from experiments.benchmark import inputs
from experiments.benchmark.side import Answers, Side, worst_difference

# How many calls are queued before waiting for the result. Training also queues calls.
_QUEUED_CALLS = 10 if devices.accelerated() else 1
_DROPOUT_KEYS = ("cnn_dropout", "decoder_dropout", "dropout", "lstm_dropout")


def _device_memory() -> int:
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)


def machine() -> tuple[str, bool]:
    """Returns a description of the devices and JAX's version, and whether JAX is accelerated."""
    return f"{devices.describe()}; JAX {jax.__version__}", devices.accelerated()


def bfloat16_differences() -> dict[str, float]:
    """Returns the relative difference between bfloat16 and float32 in the logits and the gradient.

    The attention scores are scaled. On synthetic features the paper's unscaled attention saturates,
    which magnifies any rounding error.
    """
    cases: Any = {
        "reader": functools.partial(reading, "svhn_att2:small"),
        "captioner": functools.partial(captioning, scaled=True),
    }
    differences = {}
    for name, case in cases.items():
        half, full = (case(4, dtype).answers() for dtype in ("bfloat16", "float32"))
        for kind in ("logits", "gradient"):
            actual, expected = (
                np.concatenate([answers[key].ravel() for key in answers if kind in key])
                for answers in (half, full)
            )
            differences[f"{name} {kind}"] = worst_difference({kind: actual}, {kind: expected})
    return differences


def matmul() -> Side:
    """Returns a side that squares a large matrix. Its run counts FLOPs instead of images."""
    rows = 8192 if devices.accelerated() else 2048
    given = np.random.default_rng(0).random((rows, rows), np.float32)
    matrix = jax.numpy.asarray(given, devices.compute_dtype("auto"))
    square = jax.jit(lambda x: x @ x)
    return Side({"JAX": lambda: 2 * len(square(matrix).block_until_ready()) ** 3}, given=given)


def _initial_variables(model: Predictor) -> PyTree:
    return jax.device_get(jax.jit(model.initial_variables)(jax.random.key(0)))


def _without_dropout(model: Any, dtype: str) -> Any:
    """Returns the model in `dtype` and without dropout, so that its outputs can be compared."""
    config = copy.deepcopy(model.config)
    config.model.update({key: 0.0 for key in _DROPOUT_KEYS if key in config.model})
    config.dtype = dtype
    return type(model)(model.spec._replace(config=config))


def _logits_and_gradients(
    loss: Callable[..., tuple[jax.Array, jax.Array]], *arguments: PyTree
) -> Answers:
    """Returns the logits and gradients, for a function that returns a loss and the logits."""
    with jax.default_matmul_precision("highest"):
        grads, logits = jax.jit(jax.grad(loss, has_aux=True))(*arguments)
    return to_named({"logits": logits.astype("float32"), "gradient": grads})


def _training_run(
    objective: Any, model: Predictor, variables: PyTree, batch: PyTree
) -> Callable[[], int]:
    """Returns a function that runs some train steps, and returns the number of images in them.

    The function also copies its batches to the device, which the peer does not have to do.
    """
    config = model.config
    stage = Stage(steps=range(config.train.steps))
    params = variables["params"]
    steps = steps_per_call(config.train)
    train, init_optimizer = stage_step(
        functools.partial(objective, model), config, stage, params, steps
    )
    state = State(np.int32(0), variables, init_optimizer(params))  # type: ignore[arg-type]
    state = train.place(state)

    def run() -> int:
        nonlocal state
        for _ in range(_QUEUED_CALLS):
            state, _ = train(state, [batch] * train.steps)
        jax.block_until_ready(state)
        return _QUEUED_CALLS * train.steps * len(batch["inputs"])

    return run


def reading(name: str, batch_size: int, dtype: str = "float32") -> Side:
    """Returns a side that trains the reader of the built-in config `name`.

    `dtype` applies only to the compared outputs. The timed step uses the backend's default.
    """
    model = Reader(Spec(cond_attention.get_config(name), list("0123456789")))
    model.config.train.batch_size = batch_size
    variables = _initial_variables(model)
    rng = np.random.default_rng(0)
    labels = rng.integers(11, size=(batch_size, 5), dtype=np.int32)
    batch = {
        "inputs": rng.integers(256, size=(batch_size, 64, 64, 3), dtype=np.uint8),
        "labels": labels,
    }
    # The outputs are compared on these inputs, which skip the random augmentation.
    views = rng.normal(size=(4, *model.blank_input().shape[1:])).astype(np.float32)

    def loss(params: PyTree) -> tuple[jax.Array, jax.Array]:
        apply = functools.partial(
            _without_dropout(model, dtype).module.apply, mutable="batch_stats"
        )
        (logits, *_), _ = apply(variables | {"params": params}, views, True)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[:4]).mean(), logits

    return Side(
        {"JAX": _training_run(reading_loss, model, variables, batch)},
        lambda: _logits_and_gradients(loss, variables["params"]),
        _given_to_peer(model, variables, batch) | {"views": views},
        device_memory=_device_memory,
    )


def _given_to_peer(model: Predictor, variables: PyTree, batch: PyTree) -> dict[str, Any]:
    """Returns what the peer needs to build the same model, and run as many steps on this batch."""
    params = to_named(variables["params"])
    steps = _QUEUED_CALLS * steps_per_call(model.config.train)
    return {"config": model.config.to_dict(), "params": params, "batch": batch, "steps": steps}


def _captioner(batch_size: int) -> tuple[Captioner, PyTree, PyTree]:
    """Returns the `coco_cond` model, its decoder's variables, and a batch of features and words."""
    vocabulary = list(map(str, range(inputs.VOCABULARY)))
    model = Captioner(Spec(cond_attention.get_config("coco_cond"), vocabulary))
    batch = {"inputs": inputs.features(batch_size), "words": inputs.words(batch_size)}
    return model, {"params": {"decoder": _initial_variables(model)["params"]["decoder"]}}, batch


def captioning(batch_size: int, dtype: str = "float32", scaled: bool = False) -> Side:
    """Returns a side that trains a captioner on cached features. `dtype` is as in `reading`."""
    model, variables, batch = _captioner(batch_size)
    model.config.model.scaled = scaled
    deterministic = _without_dropout(model, dtype)
    mask = batch["words"] >= 0
    keys = Keys(jax.random.split(jax.random.key(0), batch_size), {})

    def loss(params: PyTree, batch: PyTree) -> tuple[jax.Array, jax.Array]:
        # The loss needs the named replica axis, which a vmap of size 1 provides.
        value, _ = jax.vmap(
            lambda: captioning_loss(deterministic, {"params": {"decoder": params}}, batch, keys),
            axis_size=1,
            axis_name=devices.AXIS,
        )()
        words = batch["words"].clip(0)
        logits, *_ = deterministic.decoder.apply(
            {"params": params}, batch["inputs"], words, mask, False
        )
        return value[0], logits[mask][::50]

    return Side(
        {"JAX": _training_run(captioning_loss, model, variables, batch)},
        lambda: _logits_and_gradients(loss, variables["params"]["decoder"], batch),
        _given_to_peer(model, get_part(variables, "decoder"), batch),
        device_memory=_device_memory,
    )


def beam_search(batch_size: int) -> Side:
    """Returns a side that decodes captions of the maximum length from cached features."""
    model, variables, batch = _captioner(batch_size)
    classifier = variables["params"]["decoder"]["classifier"]
    # A very low bias for EOS keeps every caption from ending early.
    classifier["bias"] = np.where(np.arange(inputs.VOCABULARY) == 0, -1e4, classifier["bias"])
    deterministic = _without_dropout(model, "float32")
    model.variables = deterministic.variables = devices.replicate(variables)

    def answers() -> Answers:
        with jax.default_matmul_precision("highest"):
            return {
                "words": np.stack(
                    [decoded.ids[:-1] for decoded in deterministic.run(batch["inputs"])]
                )
            }

    return Side(
        {"JAX": lambda: len(model.run(batch["inputs"], pad_to=batch_size))},
        answers,
        _given_to_peer(model, get_part(variables, "decoder"), batch),
        device_memory=_device_memory,
    )
