"""A small Transformer decoder (Vaswani et al. 2017) that attends to the image's feature map.

Training computes all the words at once, in `teacher_force`. Decoding takes one word at a time, in
`step`, and keeps the keys and values of the earlier words in a cache.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PyTree

from cond_attention.captioning.models.decoder import (
    Aux,
    Decoder,
    Features,
    Outputs,
    StepResult,
    image_map,
)
from cond_attention.errors import InputError
from cond_attention.layers.attention import with_positions
from cond_attention.layers.matmul import Dense
from cond_attention.layers.shapes import FeatureMap
from cond_attention.settings.rules import Count, Share

Activations = Float[Array, "batch captions time hidden"]  # In decoding, `time` is 1.
Maps = Float[Array, "batch captions time height width"]


class Cache(NamedTuple):
    """The keys and values of the words so far, for one layer's self-attention."""

    keys_and_values: Float[Array, "batch captions max_length 2*hidden"]
    time: Int[Array, "batch captions"]  # The index at which the next word is written.


class DecoderLayer(nn.Module):
    """A pre-norm Transformer layer: causal self-attention, attention to the image, and an MLP."""

    hidden: int
    heads: int
    dropout: float
    dtype: DTypeLike

    def setup(self) -> None:
        def dense(width: int) -> nn.Dense:
            return Dense(width, dtype=self.dtype)

        self.norms = [nn.LayerNorm(dtype=self.dtype) for _ in range(3)]
        self.word_query, self.image_query = dense(self.hidden), dense(self.hidden)
        self.word_keys, self.image_keys = dense(2 * self.hidden), dense(2 * self.hidden)
        self.word_output, self.image_output = dense(self.hidden), dense(self.hidden)
        self.expand, self.contract = dense(4 * self.hidden), dense(self.hidden)
        self.drop = nn.Dropout(self.dropout)

    def __call__(
        self, x: Activations, image: FeatureMap, cache: Cache | None, train: bool
    ) -> tuple[Activations, Maps, Cache | None]:
        """Returns the new activations, the heads' mean attention to the image, and the cache.

        `image` has this layer's keys and values, from `image_keys`.
        """
        normed = self.norms[0](x)
        context = self.word_keys(normed)
        visible: Bool[Array, "..."] = jnp.tri(x.shape[2], dtype=bool)
        if cache:
            times = jnp.arange(cache.keys_and_values.shape[2])
            now = cache.time[..., None]
            context = jnp.where((times == now)[..., None], context, cache.keys_and_values)
            visible = (times <= now)[:, :, None, None]
            cache = Cache(context, cache.time + 1)
        attended, _ = self._attend(self.word_query(normed), context, visible)
        x += self.drop(self.word_output(attended), not train)

        # The words of all of an image's captions attend together, so its features are not copied.
        batch, height, width, _ = image.shape
        queries = self.image_query(self.norms[1](x)).reshape(batch, -1, self.hidden)
        attended, weights = self._attend(queries, image.reshape(batch, height * width, -1))
        x += self.drop(self.image_output(attended.reshape(x.shape)), not train)

        x += self.drop(self.contract(nn.gelu(self.expand(self.norms[2](x)))), not train)
        return x, weights.reshape(*x.shape[:3], height, width), cache

    def _attend(
        self,
        queries: Float[Array, "*batch queries hidden"],
        keys_and_values: Float[Array, "*batch keys 2*hidden"],
        visible: Bool[Array, "..."] | None = None,
    ) -> tuple[Float[Array, "*batch queries hidden"], Float[Array, "*batch queries keys"]]:
        """Returns the result of multi-head attention, and its weights averaged over the heads."""
        query, key, value = (
            x.reshape(*x.shape[:-1], self.heads, -1)
            for x in (queries, *jnp.split(keys_and_values, 2, axis=-1))
        )
        scores = jnp.einsum("...qhc,...khc->...hqk", query, key, preferred_element_type=jnp.float32)
        weights = nn.softmax(scores * query.shape[-1] ** -0.5, where=visible)
        attended = jnp.einsum("...hqk,...khc->...qhc", weights.astype(value.dtype), value)
        return attended.reshape(queries.shape), weights.mean(axis=-3)


class TransformerCaptioner(Decoder):
    """A small Transformer decoder (Vaswani et al. 2017) that attends to the image's feature map.

    Each layer has causal self-attention over the words, cross-attention to the spatial positions,
    and an MLP. Training computes all the words in parallel. Decoding takes one word at a time, and
    caches the earlier words' keys and values.

    The attention maps, returned as "places", are the last layer's attention to the image, averaged
    over the heads.
    """

    hidden: Count = 512  # Width of the word embedding and of every layer.
    layers: Count = 3  # Number of decoder layers.
    heads: Count = 8  # Attention heads in each layer. They must divide `hidden`.
    positions: bool = True  # Add a sinusoidal encoding of each spatial position to the map.
    dropout: Share = 0.1  # Dropout on the embeddings and on the output of each sublayer.
    max_length: int = 0  # Words that the cache holds in decoding; 0 fits the longest caption.
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        if self.hidden % self.heads:
            raise InputError(
                f"model.heads ({self.heads}) must divide model.hidden ({self.hidden})."
            )
        self.embedding = nn.Embed(
            self.num_classes, self.hidden, embedding_init=nn.initializers.normal(1.0)
        )
        self.projection = Dense(self.hidden, dtype=self.dtype)
        self.image_norm = nn.LayerNorm(dtype=self.dtype)
        self.blocks = [
            DecoderLayer(self.hidden, self.heads, self.dropout, self.dtype)
            for _ in range(self.layers)
        ]
        self.output_norm = nn.LayerNorm(dtype=self.dtype)
        self.classifier = Dense(self.num_classes, dtype=self.dtype)
        self.drop = nn.Dropout(self.dropout)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = self.image_norm(self.projection(nn.standardize(image_map(features))))
        image = with_positions(image) if self.positions else image
        batch = len(image)
        empty = jnp.zeros((batch, self.max_length, 2 * self.hidden), self.dtype)
        caches = [Cache(empty, jnp.zeros(batch, int)) for _ in self.blocks]
        return [block.image_keys(image) for block in self.blocks], caches

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words)

    def teacher_force(
        self, memory: PyTree, state: PyTree, embeddings: PyTree, train: bool
    ) -> tuple[Outputs, Aux]:
        times = jnp.arange(embeddings.shape[2])
        x = self.drop(embeddings + _time_encoding(times, self.hidden), not train)
        for block, image in zip(self.blocks, memory, strict=True):
            x, maps, _ = block(x, image, None, train)
        return x, Aux({"places": maps})

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        x = self.drop(embedding + _time_encoding(state[0].time, self.hidden), not train)
        x = x[:, :, None]  # The layers take a time axis.
        caches = []
        for block, image, cache in zip(self.blocks, memory, state, strict=True):
            x, maps, cache = block(x, image, cache, train)
            caches.append(cache)
        return caches, x[:, :, 0], Aux({"places": maps[:, :, 0]})

    def readout(self, output: Outputs, train: bool) -> Outputs:
        return self.classifier(self.output_norm(output))


def _time_encoding(times: Int[Array, "*any"], width: int) -> Float[Array, "*any width"]:
    """Returns a sinusoidal encoding of each word's index, with short periods for short captions."""
    channels = np.arange(width)
    frequencies = 100.0 ** -(channels // 2 * 2 / width)
    return jnp.sin(times[..., None] * frequencies + np.pi / 2 * (channels % 2))
