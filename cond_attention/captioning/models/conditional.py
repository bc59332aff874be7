"""He et al. 2019, section 3.3: an attention LSTM makes the query, and a language LSTM the words."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.models.attention import ConditionalAttention, doubly_stochastic, with_positions
from cond_attention.models.cnn import max_pool
from cond_attention.models.decoder import (
    Aux,
    Decoder,
    Features,
    Mask,
    Words,
    for_each_caption,
    image_map,
    masked_mean,
    over_time,
)
from cond_attention.models.lstm import LSTM, InitialState, State, uniform


class ConditionalCaptioner(Decoder):
    """The defaults are the paper's. docs/configs.md explains each field."""

    num_classes: int
    hidden: int = 512
    project: bool = False
    scaled: bool = False
    positions: bool = False
    lstm_dropout: float = 0.3
    dropout: float = 0.5
    doubly_stochastic: float = 1.0
    bidirectional: bool = False
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        def dense(width: int) -> nn.Dense:
            return nn.Dense(width, kernel_init=uniform, dtype=self.dtype)

        self.embedding = nn.Embed(self.num_classes, self.hidden, embedding_init=uniform)
        self.projection = nn.Dense(self.hidden, dtype=self.dtype)
        self.summary = nn.Dense(self.hidden, dtype=self.dtype)
        self.initial_c = InitialState(self.dropout, self.dtype)
        self.initial_h = InitialState(self.dropout, self.dtype)
        self.attention = ConditionalAttention(self.scaled)
        self.attention_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.language_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.head, self.classifier = dense(2 * self.hidden), dense(self.num_classes)
        self.backward_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.backward_classifier = dense(self.num_classes)
        self.drop = nn.Dropout(self.dropout)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        local = image_map(features).astype(self.dtype)
        if self.project:  # For encoders whose map is far wider than the LSTM.
            pooled, local = local.mean(axis=(1, 2)), self.projection(nn.standardize(local))
            pooled = nn.standardize(pooled)
        else:  # VGG's pool5.
            pooled = max_pool(local, 2).reshape(len(local), -1)
        local = with_positions(local) if self.positions else local
        summary = nn.relu(self.summary(self.drop(pooled, not train)))  # G
        c, h = self.initial_c(summary, train), self.initial_h(summary, train)
        glimpse, _ = self._attend(local, h)
        zeros = jnp.zeros_like(h)
        return (local, summary), ((c, h), (zeros, zeros), glimpse)

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words)

    def step(
        self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool
    ) -> tuple[PyTree, Float[Array, "batch captions outputs"], Aux]:
        return self._advance(memory, state, embedding, lambda g: g, train)

    def _advance(
        self,
        memory: PyTree,
        state: PyTree,
        embedding: Array,
        guide: Callable[[Array], Array],
        train: bool,
    ) -> tuple[PyTree, Float[Array, "batch captions outputs"], Aux]:
        """`guide` may change the attended features before they are used."""
        first, second, g = state
        inputs = jnp.concatenate([g, second[1], embedding], axis=-1)
        first, query = self.attention_lstm(first, inputs, train)  # Eq. 3.6
        g, weights = self._attend(memory[0], query)  # Eq. 3.2 to 3.4
        g = guide(g).astype(g.dtype)
        second, h = self.language_lstm(second, jnp.concatenate([g, query], axis=-1), train)
        output = jnp.concatenate([g, h], axis=-1)
        return (first, second, g), output, {"attention": {"places": weights}}

    def readout(
        self, output: Float[Array, "*any outputs"], train: bool
    ) -> Float[Array, "*any classes"]:
        hidden = jnp.tanh(self.head(self.drop(output, not train)))
        return self.classifier(self.drop(hidden, not train))  # Eq. 3.7

    def losses(
        self, memory: PyTree, aux: Aux, words: Words, mask: Mask
    ) -> dict[str, Float[Array, ""]]:
        term = doubly_stochastic(aux["attention"]["places"], mask, self.axis_name)
        terms = {"doubly_stochastic": self.doubly_stochastic * term}
        if self.bidirectional:
            logits = self.backward(memory[1], words, mask, train=True).astype(jnp.float32)
            errors = optax.softmax_cross_entropy_with_integer_labels(logits, words)
            terms["backward"] = masked_mean(errors, mask, self.axis_name)
        return terms

    def backward(
        self, summary: Float[Array, "batch hidden"], words: Words, mask: Mask, train: bool
    ) -> Float[Array, "batch captions time classes"]:
        """A training-only head that predicts each word from the image and the words after it."""
        summary = for_each_caption(summary.astype(jnp.float32), words.shape[1])

        def body(module: ConditionalCaptioner, state: State, inputs: PyTree) -> PyTree:
            word, real = inputs
            read, _ = module.backward_lstm(state, jnp.concatenate([summary, word], axis=-1), train)
            # The output is the state from before this word was read. Padding is not read.
            return tuple(
                jnp.where(real, new, old) for new, old in zip(read, state, strict=True)
            ), state[1]

        state = (jnp.zeros_like(summary),) * 2
        _, after = over_time(body, reverse=True)(
            self, state, (self.embedding(words), mask[..., None])
        )
        return self.backward_classifier(self.drop(after, not train))

    def _attend(
        self,
        local: Float[Array, "batch height width channels"],
        query: Float[Array, "batch *n hidden"],
    ) -> tuple[Float[Array, "batch *n channels"], Float[Array, "batch *n height width"]]:
        batch, height, width, channels = local.shape
        glimpse, weights = self.attention(local.reshape(batch, -1, channels), query)
        return glimpse, weights.reshape(*query.shape[:-1], height, width)
