"""Our side of the cases that run a model, through the code that training and `eval` use.

Nothing here imports tfds or Grain.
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

_CALLS = 10 if devices.accelerated() else 1  # Queued before the clock waits, as in training.
_NO_DROPOUT = ("cnn_dropout", "decoder_dropout", "dropout", "lstm_dropout")


def _device_memory() -> int:
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)


def machine() -> tuple[str, bool]:
    return f"{devices.describe()}; JAX {jax.__version__}", devices.accelerated()


def bfloat16_differences() -> dict[str, float]:
    """Of the logits and of the whole gradient.

    The attention is scaled. On made-up features the paper's saturates, and magnifies any rounding.
    """
    cases: Any = {
        "reader": functools.partial(reading, "svhn_att2:small"),
        "captioner": functools.partial(captioning, scaled=True),
    }
    differences = {}
    for name, case in cases.items():
        half, full = (case(4, dtype).answers() for dtype in ("bfloat16", "float32"))
        for kind in ("logits", "gradient"):
            a, b = (np.concatenate([x[k].ravel() for k in x if kind in k]) for x in (half, full))
            differences[f"{name} {kind}"] = worst_difference({kind: a}, {kind: b})
    return differences


def matmul() -> Side:
    given = np.random.default_rng(0).random(
        (8192 if devices.accelerated() else 2048,) * 2, np.float32
    )
    x, square = jax.numpy.asarray(given, devices.compute_dtype("auto")), jax.jit(lambda x: x @ x)
    return Side({"JAX": lambda: 2 * len(square(x).block_until_ready()) ** 3}, given=given)


def _initialised(model: Predictor) -> PyTree:
    return jax.device_get(jax.jit(model.initial_variables)(jax.random.key(0)))


def _exact(model: Any, dtype: str) -> Any:
    """The same model without dropout, so that its answers can be compared."""
    config = copy.deepcopy(model.config)
    config.model.update({key: 0.0 for key in _NO_DROPOUT if key in config.model})
    config.dtype = dtype
    return type(model)(model.spec._replace(config=config))


def _answers(loss: Callable[..., tuple[jax.Array, jax.Array]], *arguments: PyTree) -> Answers:
    with jax.default_matmul_precision("highest"):
        grads, logits = jax.jit(jax.grad(loss, has_aux=True))(*arguments)
    return to_named({"logits": logits.astype("float32"), "gradient": grads})


def _steps(objective: Any, model: Predictor, variables: PyTree, batch: PyTree) -> Callable[[], int]:
    """Each call also copies its batches to the device, which the peer is spared."""
    config, stage = model.config, Stage(steps=range(model.config.train.steps))
    params, steps = variables["params"], steps_per_call(config.train)
    train, start = stage_step(functools.partial(objective, model), config, stage, params, steps)
    state = train.place(State(np.int32(0), variables, start(params)))  # type: ignore[arg-type]

    def run() -> int:
        nonlocal state
        for _ in range(_CALLS):
            state, _ = train(state, [batch] * train.steps)
        jax.block_until_ready(state)
        return _CALLS * train.steps * len(batch["inputs"])

    return run


def reading(name: str, size: int, dtype: str = "float32") -> Side:
    """`dtype` is that of the answers. The timed step has the backend's own."""
    model = Reader(Spec(cond_attention.get_config(name), list("0123456789")))
    model.config.train.batch_size = size
    variables, rng = _initialised(model), np.random.default_rng(0)
    labels = rng.integers(11, size=(size, 5), dtype=np.int32)
    batch = {"inputs": rng.integers(256, size=(size, 64, 64, 3), dtype=np.uint8), "labels": labels}
    views = rng.normal(size=(4, *model.blank_input().shape[1:])).astype(np.float32)

    def loss(params: PyTree) -> tuple[jax.Array, jax.Array]:
        apply = functools.partial(_exact(model, dtype).module.apply, mutable="batch_stats")
        (logits, *_), _ = apply(variables | {"params": params}, views, True)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[:4]).mean(), logits

    return Side(
        {"JAX": _steps(reading_loss, model, variables, batch)},
        lambda: _answers(loss, variables["params"]),
        _given(model, variables, batch) | {"views": views},
        device_memory=_device_memory,
    )


def _given(model: Predictor, variables: PyTree, batch: PyTree) -> dict[str, Any]:
    params = to_named(variables["params"])
    steps = _CALLS * steps_per_call(model.config.train)
    return {"config": model.config.to_dict(), "params": params, "batch": batch, "steps": steps}


def _captioner(size: int) -> tuple[Captioner, PyTree, PyTree]:
    vocabulary = list(map(str, range(inputs.VOCABULARY)))
    model = Captioner(Spec(cond_attention.get_config("coco_cond"), vocabulary))
    batch = {"inputs": inputs.features(size), "words": inputs.words(size)}
    return model, {"params": {"decoder": _initialised(model)["params"]["decoder"]}}, batch


def captioning(size: int, dtype: str = "float32", scaled: bool = False) -> Side:
    model, variables, batch = _captioner(size)
    model.config.model.scaled = scaled
    exact, mask = _exact(model, dtype), batch["words"] >= 0
    keys = Keys(jax.random.split(jax.random.key(0), size), {})

    def loss(params: PyTree, batch: PyTree) -> tuple[jax.Array, jax.Array]:
        value, _ = jax.vmap(
            lambda: captioning_loss(exact, {"params": {"decoder": params}}, batch, keys),
            axis_size=1,
            axis_name=devices.AXIS,
        )()
        words = batch["words"].clip(0)
        logits, *_ = exact.decoder.apply({"params": params}, batch["inputs"], words, mask, False)
        return value[0], logits[mask][::50]

    return Side(
        {"JAX": _steps(captioning_loss, model, variables, batch)},
        lambda: _answers(loss, variables["params"]["decoder"], batch),
        _given(model, get_part(variables, "decoder"), batch),
        device_memory=_device_memory,
    )


def beam_search(size: int) -> Side:
    model, variables, batch = _captioner(size)
    classifier = variables["params"]["decoder"]["classifier"]
    classifier["bias"] = np.where(
        np.arange(inputs.VOCABULARY) == 0, -1e4, classifier["bias"]
    )  # No caption ends early.
    exact = _exact(model, "float32")
    model.variables = exact.variables = devices.replicate(variables)

    def answers() -> Answers:
        with jax.default_matmul_precision("highest"):
            return {"words": np.stack([found.ids[:-1] for found in exact.run(batch["inputs"])])}

    return Side(
        {"JAX": lambda: len(model.run(batch["inputs"], pad_to=size))},
        answers,
        _given(model, get_part(variables, "decoder"), batch),
        device_memory=_device_memory,
    )
