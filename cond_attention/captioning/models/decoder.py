"""What every captioner's decoder is: a start, one step, and a readout.

Training scans the step over a caption's words, and beam search loops over the same step. `captions`
below is an image's captions in training and its beams in search. The memory has no such axis, so an
image's features are never copied.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from cond_attention.errors import InputError
from cond_attention.runtime import devices

EOS = 0  # Ends a caption, and is also read as the word before the first.
UNK = 1

Aux = dict[str, Any]
Features = Float[Array, "batch *places channels"]
Words = Int[Array, "batch captions time"]
Mask = Bool[Array, "batch captions time"]


class Decoder(nn.Module):
    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        """The memory and the first state, with arrays of shape (batch, ...)."""
        raise NotImplementedError

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        raise NotImplementedError

    def step(
        self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool
    ) -> tuple[PyTree, Float[Array, "batch captions outputs"], Aux]:
        """The next state, the output, and any {"attention": {name: (batch, captions, ...)}}."""
        raise NotImplementedError

    def readout(
        self, output: Float[Array, "*any outputs"], train: bool
    ) -> Float[Array, "*any classes"]:
        raise NotImplementedError

    def losses(
        self, memory: PyTree, aux: Aux, words: Words, mask: Mask
    ) -> dict[str, Float[Array, ""]]:
        """Terms to add to the cross entropy in training."""
        return {}

    def reinforcement(
        self, aux: Aux, errors: Float[Array, "batch captions time"], mask: Mask
    ) -> dict[str, Float[Array, ""]]:
        """Further terms, which depend on each word's cross entropy."""
        return {}

    @nn.nowrap
    def fit(
        self, features: Iterator[np.ndarray], captions: Sequence[Sequence[Sequence[int]]]
    ) -> PyTree:
        """Collections that are computed once, from the training images' features and words."""
        return {}

    def __call__(
        self, features: Features, words: Words, mask: Mask, train: bool
    ) -> tuple[Float[Array, "batch captions time classes"], Aux]:
        """The logits for each of `words`, given the words before it."""
        outputs, aux = self.unroll(features, words, mask, train)
        return self.readout(outputs, train), aux

    def unroll(
        self, features: Features, words: Words, mask: Mask, train: bool
    ) -> tuple[Float[Array, "batch captions time outputs"], Aux]:
        memory, state = self.start(features, train)
        previous = jnp.pad(words[..., :-1], [(0, 0), (0, 0), (1, 0)], constant_values=EOS)

        def body(decoder: Decoder, state: PyTree, embedding: PyTree) -> tuple[PyTree, PyTree]:
            state, output, aux = decoder.step(memory, state, embedding, train)
            return state, (output, aux)

        state = for_each_caption(state, words.shape[1])
        _, (outputs, aux) = over_time(body)(self, state, self.embed(previous))
        if train:
            aux = aux | {"losses": self.losses(memory, aux, words, mask)}
        return outputs, aux


def image_vector(features: Features, standardise: bool) -> Float[Array, "batch channels"]:
    pooled = features.astype(jnp.float32)
    pooled = pooled.mean(axis=(1, 2)) if pooled.ndim == 4 else pooled
    return nn.standardize(pooled) if standardise else pooled


def image_map(features: Features) -> Float[Array, "batch height width channels"]:
    if features.ndim != 4:
        raise InputError("This model attends to places; set encoder.output=map.")
    return features


def masked_mean(
    values: Float[Array, "*any"], mask: Bool[Array, "*any"], axis_name: str | None
) -> Float[Array, ""]:
    """Averaged over the replicas, this is the mean of the whole batch, however padding falls."""
    return values.sum(where=mask) / mean_count(mask, axis_name)


def mean_count(mask: Bool[Array, "*any"], axis_name: str | None) -> Float[Array, ""]:
    return mask.sum() if axis_name is None else jax.lax.pmean(mask.sum(), axis_name)


def over_time(body: Any, reverse: bool = False) -> Any:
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


def for_each_caption(state: PyTree, count: int) -> PyTree:
    return jax.tree.map(lambda x: jnp.repeat(x[:, None], count, axis=1), state)
