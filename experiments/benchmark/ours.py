"""Our side of the cases that run a model: the package's workloads, and their outputs to compare."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree

from cond_attention.benchmark import workloads
from cond_attention.benchmark.workloads import WORKLOADS, Workload
from cond_attention.captioning.loss import captioning_loss
from cond_attention.encoders.vit import SIGLIP_NAMES
from cond_attention.engine.step import Keys
from cond_attention.layers import matmul as matmuls
from cond_attention.layers.endings import up_to_end
from cond_attention.runtime import devices
from cond_attention.runtime.precision import (
    training_precision,
)
from cond_attention.storage.trees import get_part, to_named
from experiments.benchmark.side import Answers, Side, worst_difference

_DROPOUT_KEYS = ("cnn_dropout", "decoder_dropout", "dropout", "lstm_dropout")
_COMPARED_IMAGES = 4  # A reader's or an encoder's outputs are compared on this many images.


def machine() -> tuple[str, bool]:
    """Returns a description of the devices and JAX's version, and whether JAX is accelerated."""
    description = f"{devices.describe()}; {training_precision()}; JAX {jax.__version__}"
    return description, devices.accelerated()


def bfloat16_differences() -> dict[str, float]:
    """Returns the relative difference between bfloat16 and float32 in each kind of output."""
    captioner = workloads.captioner_training(4)
    # On synthetic features the paper's unscaled attention saturates, which magnifies any rounding.
    captioner.model.config.model.scaled = True
    cases = {
        "reader": (reading, WORKLOADS["svhn_train_small"]()),
        "tuned reader": (reading, WORKLOADS["reader_tune"]()),
        "captioner": (captioning, captioner),
        "encoder": (encoding, WORKLOADS["siglip_encode"]()),
    }
    differences = {}
    for name, (build_side, workload) in cases.items():
        half, full = (build_side(workload, dtype).answers() for dtype in ("bfloat16", "float32"))
        for kind in dict.fromkeys(key.partition("/")[0] for key in full):
            actual, expected = (
                np.concatenate([answers[key].ravel() for key in full if key.startswith(kind)])
                for answers in (half, full)
            )
            differences[f"{name} {kind}"] = worst_difference({kind: actual}, {kind: expected})
    return differences


def matmul() -> Side:
    """Returns a side that squares a large matrix. Its run counts FLOPs instead of images."""
    rows = 8192 if devices.accelerated() else 2048
    given = np.random.default_rng(0).random((rows, rows), np.float32)
    precision = training_precision()
    matrix = jnp.asarray(given, precision.dtype)
    square = jax.jit(precision.applied(lambda x: matmuls.matmul(x, x)))
    return Side({"JAX": lambda: 2 * len(square(matrix).block_until_ready()) ** 3}, given=given)


def side(kind: str, name: str) -> Side:
    """Returns the side that the function `kind` of this module makes from the named workload."""
    builders = {builder.__name__: builder for builder in (reading, captioning, search, encoding)}
    return builders[kind](WORKLOADS[name]())


# In the next four functions, `dtype` applies only to the compared outputs. The timed work has the
# precision that training would have.


def reading(workload: Workload, dtype: str = "float32") -> Side:
    """Returns a side that trains a reader, and whose outputs are its logits and gradients."""
    model = _without_dropout(workload, dtype)
    labels = workload.batch["labels"][:_COMPARED_IMAGES]
    # The outputs are compared on these inputs, which skip the random augmentation.
    shape = len(labels), *model.blank_input().shape[1:]
    views = np.random.default_rng(0).normal(size=shape).astype(np.float32)

    def loss(params: PyTree) -> tuple[Array, Array]:
        variables = workload.variables | {"params": params}
        output, _ = model.module.apply(variables, views, True, mutable="batch_stats")
        errors = optax.softmax_cross_entropy_with_integer_labels(output.logits, labels)
        counted = up_to_end(labels, len(model.spec.vocabulary)) if output.stops else 1
        terms = output.losses(labels, errors).values() if output.losses else ()
        return (errors * counted).mean() + sum(map(jnp.mean, terms)), output.logits

    answers = functools.partial(_logits_and_gradients, model, loss, workload.variables["params"])
    return _side(workload, workload.variables, answers, views=views)


def captioning(workload: Workload, dtype: str = "float32") -> Side:
    """Returns a side that trains a captioner, and whose outputs are its logits and gradients."""
    model = _without_dropout(workload, dtype)
    decoder = get_part(workload.variables, "decoder")
    mask = workload.batch["words"] >= 0
    keys = Keys(jax.random.split(jax.random.key(0), len(mask)), {})

    def loss(params: PyTree, batch: PyTree) -> tuple[Array, Array]:
        # The loss needs the named replica axis, which a vmap of size 1 provides.
        value, _ = jax.vmap(
            lambda: captioning_loss(model, {"params": {"decoder": params}}, batch, keys),
            axis_size=1,
            axis_name=devices.AXIS,
        )()
        words = batch["words"].clip(0)
        logits, *_ = model.decoder.apply({"params": params}, batch["inputs"], words, mask, False)
        return value[0], logits[mask][::50]

    arguments = decoder["params"], workload.batch
    return _side(workload, decoder, lambda: _logits_and_gradients(model, loss, *arguments))


def search(workload: Workload, dtype: str = "float32") -> Side:
    """Returns a side that runs beam search, and whose outputs are the captions."""

    def answers() -> Answers:
        with jax.default_matmul_precision("highest"):
            captions = _without_dropout(workload, dtype).run(workload.batch["inputs"])
        return {"words": np.stack([caption.ids[:-1] for caption in captions])}

    return _side(workload, get_part(workload.variables, "decoder"), answers)


def encoding(workload: Workload, dtype: str = "float32") -> Side:
    """Returns a side that runs an encoder, and whose outputs are the features."""
    pixels = workload.batch["inputs"][:_COMPARED_IMAGES]

    def answers() -> Answers:
        with jax.default_matmul_precision("highest"):
            features = _without_dropout(workload, dtype).encoded(pixels)
        return {"features": np.asarray(features, np.float32)}

    encoder = get_part(workload.variables, "encoder")
    return _side(workload, encoder, answers, names=SIGLIP_NAMES, compared=pixels)


def _side(
    workload: Workload, variables: PyTree, answers: Callable[[], Answers], **for_peer: Any
) -> Side:
    """Returns a workload's side, with what the peer needs to build the same model and batch."""
    given = {
        "config": workload.model.config.to_dict(),
        "params": to_named(variables["params"]),
        "batch": workload.batch,
        "steps": workload.steps,
    }
    return Side({"JAX": workload.run}, answers, given | for_peer, device_memory=_device_memory)


def _device_memory() -> int:
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)


def _without_dropout(workload: Workload, dtype: str) -> Any:
    """Returns the model in `dtype` and without dropout, so that its outputs can be compared."""
    model = workload.model
    config = copy.deepcopy(model.config)
    config.model.update({key: 0.0 for key in _DROPOUT_KEYS if key in config.model})
    config.dtype = dtype
    return type(model)(model.spec._replace(config=config), model.variables)


def _logits_and_gradients(
    model: Any, loss: Callable[..., tuple[Array, Array]], *arguments: PyTree
) -> Answers:
    """Returns the logits and gradients, for a function that returns a loss and the logits."""
    with jax.default_matmul_precision("highest"):
        grads, logits = model.jit(jax.grad(loss, has_aux=True))(*arguments)
    return to_named({"logits": logits.astype("float32"), "gradient": grads})
