"""Xu et al. 2015: Show, Attend and Tell, with soft attention."""

import jax.numpy as jnp
from jaxtyping import PyTree

from cond_attention.captioning.models.baseline import LSTMBaseline
from cond_attention.captioning.models.decoder import (
    Aux,
    Features,
    Outputs,
    StepResult,
    Unrolled,
    WordErrors,
)
from cond_attention.layers.additive import AdditiveAttention, Weights
from cond_attention.layers.losses import doubly_stochastic
from cond_attention.layers.lstm import LSTM, LSTMState
from cond_attention.layers.projection import SlowProjection
from cond_attention.layers.shapes import Scalars
from cond_attention.settings.rules import Count


class SoftAttention(LSTMBaseline):
    attention_width: Count = 512  # Width of the scoring network.
    project: bool = False  # Project the map to `hidden` channels.
    normalise: bool = False  # Project slowly, with batch norm and no dropout; the first state too.
    doubly_stochastic: float = 1.0  # The weight of the term that asks for one look at each place.

    def setup(self) -> None:
        super().setup()
        self.projection = self.dense(self.hidden)
        self.initial = self.dense(2 * self.hidden)
        self.steady = [SlowProjection(n * self.hidden, self.dtype, self.axis_name) for n in (1, 2)]
        self.attention = AdditiveAttention(self.attention_width, self.dtype)
        self.lstm = LSTM(self.lstm_dropout, self.dtype)
        self.output = self.dense(self.word_width)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        layer = self.map(features)
        if self.project:
            layer = self.steady[0](layer, train) if self.normalise else self.projection(layer)
        keys = self.attention.keys(layer.reshape(len(layer), -1, layer.shape[-1]))
        if self.normalise:
            first = self.steady[1](self.vector(features, False), train)
        else:
            first = self.initial(self.vector(features, train))
        c, h = jnp.split(jnp.tanh(first).astype(float), 2, -1)
        return {"layer": layer, "keys": keys}, LSTMState(c, h)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        batch, height, width, channels = memory["layer"].shape
        weights = self.attention.weights(memory["keys"], state.h)
        used, extras = self.choose(memory, weights, train)
        z = self.attention.glimpse(memory["layer"].reshape(batch, -1, channels), used, state.h)
        state, h = self.lstm(state, jnp.concatenate([embedding, z], axis=-1), train)
        aux = Aux({"places": weights.reshape(batch, -1, height, width)}, extras)
        return state, jnp.concatenate([embedding, h, z], axis=-1), aux

    def choose(self, memory: PyTree, weights: Weights, train: bool) -> tuple[Weights, PyTree]:
        return weights, None

    def readout(self, output: Outputs, train: bool) -> Outputs:
        word, rest = jnp.split(output, [self.word_width], axis=-1)
        return super().readout(jnp.tanh(word + self.output(self.drop(rest, not train))), train)

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        term = doubly_stochastic(unrolled.attention["places"], unrolled.mask, self.axis_name)
        return {"doubly_stochastic": self.doubly_stochastic * term}
