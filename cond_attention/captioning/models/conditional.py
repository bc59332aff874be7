"""He et al. 2019, section 3.3: an attention LSTM makes the query, and a language LSTM the words."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.captioning.models.decoder import (
    Aux,
    Decoder,
    Features,
    Outputs,
    StepResult,
    Unrolled,
    WordErrors,
    image_map,
    scan_over_time,
    word_embedding,
)
from cond_attention.decoding.words import Mask, Words, for_each_caption
from cond_attention.layers.attention import ConditionalAttention, with_positions
from cond_attention.layers.compatibility import Compatibility, chosen_compatibility
from cond_attention.layers.losses import doubly_stochastic, masked_mean
from cond_attention.layers.lstm import LSTM, InitialState, LSTMState, Units, uniform, zero_state
from cond_attention.layers.pooling import max_pool
from cond_attention.layers.projection import SlowProjection
from cond_attention.layers.shapes import FeatureMap, Scalars, Vectors
from cond_attention.settings.rules import Count, Share


class ConditionalCaptioner(Decoder):
    """The defaults are the paper's."""

    hidden: Count = 512  # Width of the embedding and the LSTMs.
    project: bool = False  # Standardise and project the map; make G from its mean, not from pool5.
    normalise: bool = False  # Make G and any projection slowly, with batch norm and no dropout.
    feed_word: bool = False  # The language LSTM and the head get the word, as in the authors' code.
    head_ratio: Count = 2  # The head's width, over `hidden`.
    scaled: bool = False  # Divide attention scores by the square root of the channels.
    compatibility: Compatibility = ""  # dot, scaled, additive or cosine; empty follows `scaled`.
    positions: bool = False  # Add a sinusoidal code of each place to the map.
    lstm_dropout: Share = 0.3  # Dropout around the LSTMs.
    dropout: Share = 0.5  # Dropout in the dense layers.
    doubly_stochastic: float = 1.0  # The weight of eq. 3.9: look at each place once.
    bidirectional: bool = False  # Add a training-only head that predicts words from later ones.
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        def dense(width: int) -> nn.Dense:
            return nn.Dense(width, kernel_init=uniform, dtype=self.dtype)

        self.embedding = word_embedding(self.num_classes, self.hidden, self.normalise)
        self.steady = [SlowProjection(self.hidden, self.dtype, self.axis_name) for _ in range(2)]
        self.projection = nn.Dense(self.hidden, dtype=self.dtype)
        self.summary = nn.Dense(self.hidden, dtype=self.dtype)
        self.initial_c = InitialState(self.dropout, self.dtype)
        self.initial_h = InitialState(self.dropout, self.dtype)
        self.attention = ConditionalAttention(chosen_compatibility(self.compatibility, self.scaled))
        self.attention_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.language_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.head, self.classifier = dense(self.head_ratio * self.hidden), dense(self.num_classes)
        self.backward_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.backward_classifier = dense(self.num_classes)
        self.drop = nn.Dropout(self.dropout)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        local = image_map(features).astype(self.dtype)
        if self.project:  # For encoders whose map is far wider than the LSTM.
            pooled, local = nn.standardize(local.mean(axis=(1, 2))), nn.standardize(local)
            local = self.steady[0](local, train) if self.normalise else self.projection(local)
        else:  # VGG's pool5.
            pooled = max_pool(local, 2).reshape(len(local), -1)
        local = with_positions(local) if self.positions else local
        if self.normalise:
            summary = nn.relu(self.steady[1](pooled, train))  # G
        else:
            summary = nn.relu(self.summary(self.drop(pooled, not train)))
        c, h = self.initial_c(summary, train), self.initial_h(summary, train)
        glimpse, _ = self._attend(local, h)
        return (local, summary), (LSTMState(c, h), zero_state(*h.shape), glimpse)

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        return self._advance(memory, state, embedding, lambda g: g, train)

    def _advance(
        self, memory: PyTree, state: PyTree, word: Array, guide: Callable[..., Array], train: bool
    ) -> StepResult:
        """`guide` may change the attended features before they are used."""
        (local, _), (attending, language, g) = memory, state
        inputs = jnp.concatenate([g, language.h, word], axis=-1)
        attending, query = self.attention_lstm(attending, inputs, train)  # Eq. 3.6
        g, weights = self._attend(local, query)  # Eq. 3.2 to 3.4
        g = guide(g).astype(g.dtype)
        fed = [word] * self.feed_word
        language, h = self.language_lstm(language, jnp.concatenate([g, query, *fed], -1), train)
        aux = Aux({"places": weights}, conditional_global_feature=query)
        return (attending, language, g), jnp.concatenate([g, h, *fed], -1), aux

    def readout(self, output: Outputs, train: bool) -> Outputs:
        hidden = jnp.tanh(self.head(self.drop(output, not train)))
        return self.classifier(self.drop(hidden, not train))  # Eq. 3.7

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        (_, summary), words, mask = unrolled.memory, unrolled.words, unrolled.mask
        term = doubly_stochastic(unrolled.attention["places"], mask, self.axis_name)
        terms = {"doubly_stochastic": self.doubly_stochastic * term}
        if self.bidirectional:
            logits = self.backward(summary, words, mask, train=True).astype(jnp.float32)
            errors = optax.softmax_cross_entropy_with_integer_labels(logits, words)
            terms["backward"] = masked_mean(errors, mask, self.axis_name)
        return terms

    def backward(self, summary: Vectors, words: Words, mask: Mask, train: bool) -> Outputs:
        """A training-only head that predicts each word from the image and the words after it."""
        summary = for_each_caption(summary.astype(jnp.float32), words.shape[1])

        def body(module: ConditionalCaptioner, state: LSTMState, inputs: PyTree) -> PyTree:
            word, real = inputs
            read, _ = module.backward_lstm(state, jnp.concatenate([summary, word], axis=-1), train)
            # The output is the state from before this word was read. Padding is not read.
            return jax.tree.map(lambda new, old: jnp.where(real, new, old), read, state), state.h

        inputs = self.embedding(words), mask[..., None]
        _, after = scan_over_time(body, reverse=True)(self, zero_state(*summary.shape), inputs)
        return self.backward_classifier(self.drop(after, not train))

    def _attend(
        self, local: FeatureMap, query: Units
    ) -> tuple[Units, Float[Array, "batch *n h w"]]:
        batch, height, width, channels = local.shape
        glimpse, weights = self.attention(local.reshape(batch, -1, channels), query)
        return glimpse, weights.reshape(*query.shape[:-1], height, width)
