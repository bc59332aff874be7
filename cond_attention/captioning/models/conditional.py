"""The conditional attention captioner of He et al. 2019, section 3.3."""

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
    image_vector,
    scan_over_time,
    word_embedding,
)
from cond_attention.decoding.words import Mask, Words, for_each_caption
from cond_attention.layers.attention import ConditionalAttention, with_positions
from cond_attention.layers.compatibility import Compatibility, chosen_compatibility
from cond_attention.layers.losses import doubly_stochastic, masked_mean
from cond_attention.layers.lstm import LSTM, InitialState, LSTMState, Units, uniform, zero_state
from cond_attention.layers.matmul import Dense
from cond_attention.layers.pooling import max_pool
from cond_attention.layers.projection import SlowProjection
from cond_attention.layers.shapes import FeatureMap, Scalars, Vectors
from cond_attention.settings.rules import Count, Share


class ConditionalCaptioner(Decoder):
    """The captioner of He et al. 2019: two LSTMs, with conditional attention over a feature map.

    At each step, an attention LSTM computes a query, which the paper calls the conditional global
    feature. The query weighs the feature map's spatial positions. A language LSTM takes the
    attended features, and a two-layer head predicts the next word. The attention LSTM's initial
    state comes from the image's global feature G. The attention maps are returned as "places".

    The defaults are the paper's. They compute G from the max-pooled, flattened feature map, which
    is VGG's pool5. With `normalise`, G and any projection of the feature map come from a
    `SlowProjection`, which learns at a tenth of the learning rate and has batch norm.
    """

    hidden: Count = 512  # Width of the word embedding and the LSTMs.
    project: bool = False  # Standardise and project the map; the image vector gives G.
    normalise: bool = False  # Image projections learn slowly, with batch norm and no dropout.
    feed_word: bool = False  # The language LSTM and the head get the word, as in the authors' code.
    head_ratio: Count = 2  # Width of the head's hidden layer, as a multiple of `hidden`.
    scaled: bool = False  # Divide attention scores by the square root of the number of channels.
    compatibility: Compatibility = ""  # dot, scaled, additive, cosine; if empty, see `scaled`.
    positions: bool = False  # Add a sinusoidal encoding of each spatial position to the map.
    lstm_dropout: Share = 0.3  # Dropout on each LSTM's input, output and hidden state.
    dropout: Share = 0.5  # Dropout in the dense layers.
    doubly_stochastic: float = 1.0  # Weight of the doubly stochastic attention penalty, eq. 3.9.
    bidirectional: bool = False  # Add a training-only head that predicts words from later ones.
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        def dense(width: int) -> nn.Dense:
            return Dense(width, kernel_init=uniform, dtype=self.dtype)

        self.embedding = word_embedding(self.num_classes, self.hidden, self.normalise)
        # With `normalise`, these two replace `projection` and `summary`.
        self.steady = [SlowProjection(self.hidden, self.dtype, self.axis_name) for _ in range(2)]
        self.projection = Dense(self.hidden, dtype=self.dtype)
        self.summary = Dense(self.hidden, dtype=self.dtype)
        self.initial_c = InitialState(self.dropout, self.dtype)
        self.initial_h = InitialState(self.dropout, self.dtype)
        self.attention = ConditionalAttention(chosen_compatibility(self.compatibility, self.scaled))
        self.attention_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.language_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.head = dense(self.head_ratio * self.hidden)
        self.classifier = dense(self.num_classes)
        self.backward_lstm = LSTM(self.lstm_dropout, self.dtype)
        self.backward_classifier = dense(self.num_classes)
        self.drop = nn.Dropout(self.dropout)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        local = image_map(features).astype(self.dtype)
        if self.project:  # This suits encoders that have far more channels than the LSTM has units.
            pooled = image_vector(features, standardise=True)
            local = nn.standardize(local)
            local = self.steady[0](local, train) if self.normalise else self.projection(local)
        else:  # On VGG's last feature map, this pooling gives its layer pool5.
            pooled = max_pool(local, 2).reshape(len(local), -1)
        local = with_positions(local) if self.positions else local
        if self.normalise:
            global_feature = nn.relu(self.steady[1](pooled, train))  # The paper's G.
        else:
            global_feature = nn.relu(self.summary(self.drop(pooled, not train)))
        c = self.initial_c(global_feature, train)
        h = self.initial_h(global_feature, train)
        glimpse, _ = self._attend(local, h)
        return (local, global_feature), (LSTMState(c, h), zero_state(*h.shape), glimpse)

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        return self._advance(memory, state, embedding, lambda glimpse: glimpse, train)

    def _advance(
        self,
        memory: PyTree,
        state: PyTree,
        word: Array,
        transform: Callable[..., Array],
        train: bool,
    ) -> StepResult:
        """Runs one step, applying `transform` to the attended features before they are used."""
        local, *_ = memory
        attention_state, language_state, glimpse = state  # The glimpse is the paper's g.
        inputs = jnp.concatenate([glimpse, language_state.h, word], axis=-1)
        attention_state, query = self.attention_lstm(attention_state, inputs, train)  # Eq. 3.6
        glimpse, weights = self._attend(local, query)  # Eq. 3.2 to 3.4
        glimpse = transform(glimpse).astype(glimpse.dtype)
        word_if_fed = [word] if self.feed_word else []
        inputs = jnp.concatenate([glimpse, query, *word_if_fed], -1)
        language_state, h = self.language_lstm(language_state, inputs, train)
        aux = Aux({"places": weights}, conditional_global_feature=query)
        output = jnp.concatenate([glimpse, h, *word_if_fed], -1)
        return (attention_state, language_state, glimpse), output, aux

    def readout(self, output: Outputs, train: bool) -> Outputs:
        hidden = jnp.tanh(self.head(self.drop(output, not train)))
        return self.classifier(self.drop(hidden, not train))  # Eq. 3.7

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        """Returns the attention penalty of eq. 3.9, and the backward head's loss if it is on."""
        _, global_feature, *_ = unrolled.memory
        words, mask = unrolled.words, unrolled.mask
        term = doubly_stochastic(unrolled.attention["places"], mask, self.axis_name)
        terms = {"doubly_stochastic": self.doubly_stochastic * term}
        if self.bidirectional:
            logits = self.backward(global_feature, words, mask, train=True).astype(jnp.float32)
            errors = optax.softmax_cross_entropy_with_integer_labels(logits, words)
            terms["backward"] = masked_mean(errors, mask, self.axis_name)
        return terms

    def backward(self, global_feature: Vectors, words: Words, mask: Mask, train: bool) -> Outputs:
        """Returns each word's logits given the image and the words after it, for training only."""
        image = for_each_caption(global_feature.astype(jnp.float32), words.shape[1])

        def body(module: ConditionalCaptioner, state: LSTMState, inputs: PyTree) -> PyTree:
            word, is_real = inputs
            updated, _ = module.backward_lstm(state, jnp.concatenate([image, word], axis=-1), train)
            # Padding leaves the state unchanged.
            updated = jax.tree.map(lambda new, old: jnp.where(is_real, new, old), updated, state)
            return updated, state.h  # The output is the state from before this word was read.

        inputs = self.embedding(words), mask[..., None]
        _, outputs = scan_over_time(body, reverse=True)(self, zero_state(*image.shape), inputs)
        return self.backward_classifier(self.drop(outputs, not train))

    def _attend(
        self, local: FeatureMap, query: Units
    ) -> tuple[Units, Float[Array, "batch *n h w"]]:
        """Returns the attended features, and the attention weights in the feature map's shape."""
        batch, height, width, channels = local.shape
        glimpse, weights = self.attention(local.reshape(batch, -1, channels), query)
        return glimpse, weights.reshape(*query.shape[:-1], height, width)
