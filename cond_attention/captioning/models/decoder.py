"""What every captioner's decoder is: a start, one step, and a readout.

Training scans the step over a caption's words, and beam search loops over the same step. `captions`
below is an image's captions in training and its beams in search. The memory has no such axis, so an
image's features are never copied.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.decoding.words import EOS, Mask, Words, for_each_caption
from cond_attention.errors import InputError
from cond_attention.layers.endings import up_to_end
from cond_attention.layers.lstm import uniform
from cond_attention.layers.scanning import scan_steps
from cond_attention.layers.shapes import FeatureMap, Scalars, Vectors, check_shape
from cond_attention.runtime import devices

Features = Float[Array, "batch *places channels"]
Outputs = Float[Array, "*any outputs"]
WordErrors = Float[Array, "batch captions time"]  # Each word's cross entropy.


class Aux(NamedTuple):
    """What a step tells besides its output. Arrays start with (batch, captions)."""

    attention: Mapping[str, Array] = {}  # Maps of (height, width), or a mask named "channels".
    extras: PyTree = None  # For the model's own `losses`.
    conditional_global_feature: Array | None = None  # The query of conditional attention.


StepResult = tuple[PyTree, Outputs, Aux]  # The first is the next state.


class Unrolled(NamedTuple):
    """All the steps over a batch's captions. Arrays of steps start with (batch, captions, time)."""

    logits: Float[Array, "batch captions time classes"] | None  # Only `__call__` computes these.
    attention: Mapping[str, Array]
    conditional_global_feature: Float[Array, "batch captions time hidden"] | None
    outputs: Outputs  # What the steps give to the readout.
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

    def teacher_force(
        self, memory: PyTree, state: PyTree, embeddings: PyTree, train: bool
    ) -> tuple[Outputs, Aux | dict[str, Any]]:
        """Returns what `step` would at every time, given each time's previous word.

        The embeddings and the results have arrays of shape (batch, captions, time, ...). This
        scans `step`. A model that can compute all times at once, as a Transformer can, overrides
        it, and then uses `step` only for decoding.
        """

        def body(decoder: Decoder, state: PyTree, embedding: PyTree) -> tuple[PyTree, PyTree]:
            state, output, aux = decoder.step(memory, state, embedding, train)
            return state, (output, as_aux(aux))

        return scan_over_time(body)(self, state, embeddings)[1]

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        """Terms to add to the cross entropy in training."""
        return {}

    @nn.nowrap
    def fit(self, features: Iterator[np.ndarray], captions: Sequence[Sequence[Any]]) -> PyTree:
        """Collections that are computed once, from the training images' features and words."""
        return {}

    def __call__(
        self, features: Features, words: Words, mask: Mask | None = None, train: bool = False
    ) -> Unrolled:
        """Returns the `logits` for each of the words, given the image and the words before it.

        The mask marks the real words. By default those are the words up to the first EOS.
        """
        name = type(self).__name__
        shapes = "(batch, height, width, channels)", "(batch, channels)"
        check_shape(name, "features", features, *shapes)
        check_shape(name, "words", words, f"({len(features)}, captions, time)")
        mask = up_to_end(words, EOS) if mask is None else mask
        unrolled = self.unroll(features, words, mask, train)
        if self.is_initializing() and train:  # The loss terms may have variables of their own.
            self.losses(unrolled, jnp.zeros(words.shape))
        return unrolled._replace(logits=self.readout(unrolled.outputs, train))

    def unroll(self, features: Features, words: Words, mask: Mask, train: bool) -> Unrolled:
        """Runs everything but the readout, which training applies only to the real words."""
        memory, state = self.start(from_float16(features), train)
        state = for_each_caption(state, words.shape[1])
        previous = jnp.pad(words[..., :-1], [(0, 0), (0, 0), (1, 0)], constant_values=EOS)
        outputs, aux = self.teacher_force(memory, state, self.embed(previous), train)
        attention, extras, query = as_aux(aux)
        for name, maps in attention.items():  # Drawing would find this only after training.
            if maps.ndim != (4 if name == "channels" else 5):
                raise InputError(f"A step's attention {name!r} must be (batch, n, height, width).")
        return Unrolled(None, attention, query, outputs, extras, memory, words, mask)


def with_max_length(decoder: Decoder, max_words: int) -> Decoder:
    """Makes a field `max_length`, if there is one, fit a caption's words and its end."""
    if not hasattr(decoder, "max_length"):
        return decoder
    return decoder.clone(max_length=decoder.max_length or max_words + 1)


def word_embedding(
    classes: int,
    width: int,
    beside_normalised_image: bool = False,
    init: Callable[..., Array] = uniform,
) -> nn.Embed:
    """Returns the embedding layer. Next to a normalised image it starts at a similar scale."""
    init = nn.initializers.normal(0.3) if beside_normalised_image else init
    return nn.Embed(classes, width, embedding_init=init)


def image_vector(features: Features, standardise: bool) -> Vectors:
    pooled = features.astype(jnp.float32)
    pooled = pooled.mean(axis=(1, 2)) if pooled.ndim == 4 else pooled
    return nn.standardize(pooled) if standardise else pooled


def image_map(features: Features) -> FeatureMap:
    if features.ndim != 4:
        raise InputError(
            "This model attends to spatial positions, so it takes features of shape (batch, "
            f"height, width, channels), but got {features.shape}. In a config, set "
            "encoder.output=map."
        )
    return features


def scan_over_time(body: Any, reverse: bool = False) -> Any:
    """An accelerator's time here goes on launches, most of which would store something for later.

    So there the gradient recomputes all but the products, and three steps share each store.
    """
    lean = devices.accelerated()
    return scan_steps(
        nn.remat(body, prevent_cse=False, policy=_is_kept) if lean else body,
        in_axes=2,
        out_axes=2,
        reverse=reverse,
        unroll=3 if lean else 1,
    )


def _is_kept(primitive: Any, *inputs: Any, **_: Any) -> bool:
    """Products, and weight matrices in the compute type, which are then cast once for all steps."""
    weights = primitive.name == "convert_element_type" and inputs[0].ndim == 2
    return weights or primitive.name == "dot_general"
