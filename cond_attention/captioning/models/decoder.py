"""The base class of every captioner's decoder, and the helpers that the decoders share.

Training scans a decoder's step over a caption's words, and beam search loops over the same step.
The axis `captions` holds an image's captions in training, and its beams in search. A decoder's
memory, which is what it computes once from the image, has no such axis, so an image's features are
never copied.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.errors import ScopeParamShapeError
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.decoding.words import EOS, Mask, Words, for_each_caption
from cond_attention.errors import InputError
from cond_attention.layers.endings import up_to_end
from cond_attention.layers.lstm import uniform
from cond_attention.layers.scanning import scan_steps
from cond_attention.layers.shapes import FeatureMap, Scalars, Vectors, check_shape
from cond_attention.runtime import devices

# A feature map, a vector for each image, or both. Both are given as a sequence of tokens, in which
# the vector comes before a square map's positions.
Features = Float[Array, "batch *positions channels"]
FEATURE_SHAPES = (
    "(batch, height, width, channels)",
    "(batch, channels)",
    "(batch, tokens, channels)",
)
Outputs = Float[Array, "*any outputs"]
WordErrors = Float[Array, "batch captions time"]  # Each word's cross entropy.


class Aux(NamedTuple):
    """The auxiliary outputs of one step. Their arrays have the shape (batch, captions, ...)."""

    attention: Mapping[str, Array] = {}  # Maps of (height, width), or a mask named "channels".
    extras: PyTree = None  # Anything else that the model's `losses` needs.
    conditional_global_feature: Array | None = None  # The query of conditional attention.


StepResult = tuple[PyTree, PyTree, Aux]  # The next state, the output and the auxiliary outputs.


class Unrolled(NamedTuple):
    """The result of running a decoder over all the words of a batch's captions.

    Except in `memory`, the arrays have the shape (batch, captions, time, ...).
    """

    logits: Float[Array, "batch captions time classes"] | None  # Only `__call__` computes these.
    attention: Mapping[str, Array]
    conditional_global_feature: Float[Array, "batch captions time hidden"] | None
    outputs: Outputs  # The steps' outputs, which `readout` turns into logits.
    extras: PyTree  # The steps' `Aux.extras`.
    memory: PyTree  # The memory that `start` returned.
    words: Words
    mask: Mask  # True for real words, and false for padding.


def from_float16(features: Features) -> Features:
    """Casts cached float16 features to float32, because no model computes in float16."""
    return features.astype(jnp.float32) if features.dtype == jnp.float16 else features


def as_aux(aux: Aux | dict[str, Any]) -> Aux:
    """Converts the dict that a user's captioner returns (see docs/your-model.md) to an `Aux`."""
    return aux if isinstance(aux, Aux) else Aux(aux.get("attention", {}), aux)


class Decoder(nn.Module):
    """The base class of captioners, which predict each word from an image and the words before it.

    A decoder takes an encoder's features and the word ids of one or more captions for each image.
    Calling it returns the words' logits under teacher forcing, and `beam_search` writes captions
    with it. Class 0 (EOS) ends a caption, and class 1 is the unknown word.

    A subclass defines `start`, `embed`, `step` and `readout`. It may also override `teacher_force`,
    `losses` and `fit`. docs/your-model.md has an example.
    """

    revision = 1  # A subclass increases this when a change makes its stored table results stale.

    num_classes: int

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        """Returns the memory and the initial state, both with arrays of shape (batch, ...).

        The memory is whatever the steps need from the image. It stays the same at every step.
        """
        raise NotImplementedError

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        """Returns the embeddings that `step` takes, for word ids of any shape."""
        raise NotImplementedError

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        """Takes the previous word's embedding, and returns the next state, an output and an `Aux`.

        The state and the embedding have arrays of shape (batch, captions, ...).
        """
        raise NotImplementedError

    def readout(self, output: Outputs, train: bool) -> Float[Array, "*any classes"]:
        """Returns the logits for outputs of `step`, which may have any leading axes."""
        raise NotImplementedError

    def teacher_force(
        self, memory: PyTree, state: PyTree, embeddings: PyTree, train: bool
    ) -> tuple[Outputs, Aux | dict[str, Any]]:
        """Returns the output and the `Aux` of every step, given each step's previous word.

        The embeddings and the results have arrays of shape (batch, captions, time, ...). The
        default scans `step`. A model that can compute all the steps at once, such as a Transformer,
        overrides this method, and then uses `step` only for decoding.
        """

        def body(decoder: Decoder, state: PyTree, embedding: PyTree) -> tuple[PyTree, PyTree]:
            state, output, aux = decoder.step(memory, state, embedding, train)
            return state, (output, as_aux(aux))

        return scan_over_time(body)(self, state, embeddings)[1]

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        """Returns named loss terms, which training adds to the cross entropy."""
        return {}

    @nn.nowrap
    def fit(self, features: Iterator[np.ndarray], captions: Sequence[Sequence[Any]]) -> PyTree:
        """Returns variable collections that are fitted to the training data once, before training.

        `features` yields batches of the images' features. `captions` has the word ids of each
        image's captions, in the same order.
        """
        return {}

    def __call__(
        self, features: Features, words: Words, mask: Mask | None = None, train: bool = False
    ) -> Unrolled:
        """Returns the `logits` for each of the words, given the image and the words before it.

        The mask marks the real words. By default those are the words up to the first EOS.
        """
        name = type(self).__name__
        check_shape(name, "features", features, *FEATURE_SHAPES)
        check_shape(name, "words", words, f"({len(features)}, captions, time)")
        mask = up_to_end(words, EOS) if mask is None else mask
        try:
            unrolled = self.unroll(features, words, mask, train)
        except ScopeParamShapeError as error:
            if self.is_initializing():
                raise
            raise InputError(
                f"These variables do not fit {name} on features of shape {features.shape}. They "
                "need the (batch, height, width, channels) that they were initialised with, and a "
                "module with the same fields."
            ) from error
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
        # Without this check, a wrong shape would fail only when the maps are drawn, after training.
        for name, maps in attention.items():
            if maps.ndim != (4 if name == "channels" else 5):
                raise InputError(f"A step's attention {name!r} must be (batch, n, height, width).")
        return Unrolled(None, attention, query, outputs, extras, memory, words, mask)


def with_max_length(decoder: Decoder, max_words: int) -> Decoder:
    """Returns the decoder with an unset `max_length` field sized for `max_words` and the EOS."""
    if not hasattr(decoder, "max_length"):
        return decoder
    return decoder.clone(max_length=decoder.max_length or max_words + 1)


def word_embedding(
    classes: int,
    width: int,
    beside_normalised_image: bool = False,
    init: Callable[..., Array] = uniform,
) -> nn.Embed:
    """Returns the word embedding layer.

    If the image's features are normalised, the embeddings are initialised at a similar scale.
    """
    init = nn.initializers.normal(0.3) if beside_normalised_image else init
    return nn.Embed(classes, width, embedding_init=init)


def image_vector(features: Features, standardise: bool) -> Vectors:
    """Returns one float32 vector for each image: the encoder's own, or else the map's mean."""
    pooled = (features[:, 0] if features.ndim == 3 else features).astype(jnp.float32)
    pooled = pooled.mean(axis=(1, 2)) if pooled.ndim == 4 else pooled
    return nn.standardize(pooled) if standardise else pooled


def image_map(features: Features) -> FeatureMap:
    """Returns the spatial feature map, or raises an error if the features have none."""
    if (
        features.ndim == 3
        and (side := math.isqrt(features.shape[1] - 1)) ** 2 + 1 == features.shape[1]
    ):
        return features[:, 1:].reshape(len(features), side, side, -1)
    if features.ndim != 4:
        raise InputError(
            "This model attends to spatial positions, so it takes features of shape (batch, "
            f"height, width, channels), but got {features.shape}. In a config, set "
            "encoder.output=map."
        )
    return features


def scan_over_time(body: Any, reverse: bool = False) -> Any:
    """Returns a function that scans `body` over the time axis of (batch, captions, time, ...).

    On an accelerator, this loop's time goes on kernel launches, most of which would only store
    activations for the backward pass. The backward pass there recomputes everything except the
    matrix multiplications, and the loop is unrolled so that three steps share each store.
    """
    accelerated = devices.accelerated()
    return scan_steps(
        nn.remat(body, prevent_cse=False, policy=_is_saved_for_backward) if accelerated else body,
        in_axes=2,
        out_axes=2,
        reverse=reverse,
        unroll=3 if accelerated else 1,
    )


def _is_saved_for_backward(primitive: Any, *inputs: Any, **_: Any) -> bool:
    """Returns whether an operation's result is saved for the backward pass, or else recomputed.

    Matrix multiplications are saved. So are casts of weight matrices to the compute dtype, which
    then happen once for all the steps.
    """
    is_weight_cast = primitive.name == "convert_element_type" and inputs[0].ndim == 2
    return is_weight_cast or primitive.name == "dot_general"
