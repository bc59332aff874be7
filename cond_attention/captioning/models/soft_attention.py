"""Xu et al. 2015: Show, Attend and Tell, with soft attention."""

import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from cond_attention.models.attention import doubly_stochastic
from cond_attention.models.baselines.additive import AdditiveAttention, Weights
from cond_attention.models.baselines.captioner import Baseline
from cond_attention.models.decoder import Aux, Features, Mask, Words
from cond_attention.models.lstm import LSTM


class SoftAttention(Baseline):
    attention_width: int = 512
    project: bool = False
    doubly_stochastic: float = 1.0

    def setup(self) -> None:
        super().setup()
        self.projection = self.dense(self.hidden)
        self.initial = self.dense(2 * self.hidden)
        self.attention = AdditiveAttention(self.attention_width, self.dtype)
        self.lstm = LSTM(self.lstm_dropout, self.dtype)
        self.output = self.dense(self.word_width)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        layer = self.projection(self.map(features)) if self.project else self.map(features)
        keys = self.attention.keys(layer.reshape(len(layer), -1, layer.shape[-1]))
        c, h = jnp.split(jnp.tanh(self.initial(self.vector(features, train))).astype(float), 2, -1)
        return {"layer": layer, "keys": keys}, (c, h)

    def step(
        self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool
    ) -> tuple[PyTree, Float[Array, "batch captions outputs"], Aux]:
        batch, height, width, channels = memory["layer"].shape
        weights = self.attention.weights(memory["keys"], state[1])
        used, aux = self.choose(memory, weights, train)
        z = self.attention.glimpse(memory["layer"].reshape(batch, -1, channels), used, state[1])
        state, h = self.lstm(state, jnp.concatenate([embedding, z], axis=-1), train)
        aux["attention"] = {"places": weights.reshape(batch, -1, height, width)}
        return state, jnp.concatenate([embedding, h, z], axis=-1), aux

    def choose(self, memory: PyTree, weights: Weights, train: bool) -> tuple[Weights, Aux]:
        return weights, {}

    def readout(
        self, output: Float[Array, "*any outputs"], train: bool
    ) -> Float[Array, "*any classes"]:
        word, rest = jnp.split(output, [self.word_width], axis=-1)
        return super().readout(jnp.tanh(word + self.output(self.drop(rest, not train))), train)

    def losses(
        self, memory: PyTree, aux: Aux, words: Words, mask: Mask
    ) -> dict[str, Float[Array, ""]]:
        term = doubly_stochastic(aux["attention"]["places"], mask, self.axis_name)
        return {"doubly_stochastic": self.doubly_stochastic * term}
