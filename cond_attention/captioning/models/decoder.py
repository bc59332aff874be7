"""What every captioner's decoder is: a start, one step, and a readout.

Training scans the step over a caption's words, and beam search loops over the same step. `captions`
below is an image's captions in training and its beams in search. The memory has no such axis, so an
image's features are never copied.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.decoding.words import EOS, Mask, Words, for_each_caption
from cond_attention.errors import InputError
from cond_attention.layers.lstm import uniform
from cond_attention.layers.shapes import FeatureMap, Scalars, Vectors
from cond_attention.runtime import devices

Features = Float[Array, "batch *places channels"]
Outputs = Float[Array, "*any outputs"]
WordErrors = Float[Array, "batch captions time"]  # Each word's cross entropy.


class Aux(NamedTuple):
    """What a step tells besides its output. Arrays start with (batch, captions)."""

    attention: Mapping[str, Array] = {}  # Maps of (height, width), or a mask named "channels".
    extras: PyTree = None  # For the model's own `losses`.


StepResult = tuple[PyTree, Outputs, Aux]  # The first is the next state.


class Unrolled(NamedTuple):
    """All the steps over a batch's captions. Arrays of steps start with (batch, captions, time)."""

    outputs: Outputs
    attention: Mapping[str, Array]
    extras: PyTree
    memory: PyTree
    words: Words
    mask: Mask


def from_float16(features: Features) -> Features:
    """A cache holds them in float16, in which no model computes."""
    return features.astype(jnp.float32) if features.dtype == jnp.float16 else features


def as_aux(aux: Aux | dict[str, Any]) -> Aux:
    """A user's captioner returns a dict, as docs/your-model.md describes."""
    return aux if isinstance(aux, Aux) else Aux(aux.get("attention", {}), aux)


class Decoder(nn.Module):
    """The base class of a captioner. It defines `start`, `embed`, `step` and `readout`."""

    revision = 1  # A model raises its own when a change makes its old results stale.

    num_classes: int

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        """The memory and the first state, with arrays of shape (batch, ...)."""
        raise NotImplementedError

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        raise NotImplementedError

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        """The state and the embedding have arrays of shape (batch, captions, ...)."""
        raise NotImplementedError

    def readout(self, output: Outputs, train: bool) -> Float[Array, "*any classes"]:
        raise NotImplementedError

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        """Terms to add to the cross entropy in training."""
        return {}

    @nn.nowrap
    def fit(self, features: Iterator[np.ndarray], captions: Sequence[Sequence[Any]]) -> PyTree:
        """Collections that are computed once, from the training images' features and words."""
        return {}

    def __call__(self, features: Features, words: Words, mask: Mask, train: bool) -> Unrolled:
        """Its `outputs` are the logits for each of `words`, given the words before it."""
        unrolled = self.unroll(features, words, mask, train)
        if self.is_initializing() and train:  # They may have variables of their own.
            self.losses(unrolled, jnp.zeros(words.shape))
        return unrolled._replace(outputs=self.readout(unrolled.outputs, train))

    def unroll(self, features: Features, words: Words, mask: Mask, train: bool) -> Unrolled:
        memory, state = self.start(from_float16(features), train)
        previous = jnp.pad(words[..., :-1], [(0, 0), (0, 0), (1, 0)], constant_values=EOS)

        def body(decoder: Decoder, state: PyTree, embedding: PyTree) -> tuple[PyTree, PyTree]:
            state, output, aux = decoder.step(memory, state, embedding, train)
            return state, (output, as_aux(aux))

        state = for_each_caption(state, words.shape[1])
        _, (outputs, aux) = scan_over_time(body)(self, state, self.embed(previous))
        for name, maps in aux.attention.items():  # Found now, not when the run is drawn.
            if maps.ndim != (4 if name == "channels" else 5):
                raise InputError(f"A step's attention {name!r} must be (batch, n, height, width).")
        return Unrolled(outputs, aux.attention, aux.extras, memory, words, mask)


def word_embedding(classes: int, width: int, deviation: float) -> nn.Embed:
    """Beside an image of unit scale, an LSTM hardly hears a word that starts much smaller."""
    first = nn.initializers.normal(deviation) if deviation else uniform
    return nn.Embed(classes, width, embedding_init=first)


def image_vector(features: Features, standardise: bool) -> Vectors:
    pooled = features.astype(jnp.float32)
    pooled = pooled.mean(axis=(1, 2)) if pooled.ndim == 4 else pooled
    return nn.standardize(pooled) if standardise else pooled


def image_map(features: Features) -> FeatureMap:
    if features.ndim != 4:
        raise InputError("This model attends to places; set encoder.output=map.")
    return features


def scan_over_time(body: Any, reverse: bool = False) -> Any:
    """An accelerator's time here goes on launches, most of which would store something for later.

    So there the gradient recomputes all but the products, and three steps share each store.
    """
    lean = devices.accelerated()
    return nn.scan(
        nn.remat(body, prevent_cse=False, policy=_is_kept) if lean else body,
        variable_broadcast="params",
        split_rngs={"params": False, "dropout": True},
        in_axes=2,
        out_axes=2,
        reverse=reverse,
        unroll=3 if lean else 1,
    )


def _is_kept(primitive: Any, *inputs: Any, **_: Any) -> bool:
    """Products, and weight matrices in the compute type, which are then cast once for all steps."""
    weights = primitive.name == "convert_element_type" and inputs[0].ndim == 2
    return weights or primitive.name == "dot_general"
