"""Jia et al. 2015 (emb-gLSTM): the guidance is the image in a CCA space shared with text."""

from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from cond_attention.captioning.models.baseline import LSTMBaseline
from cond_attention.captioning.models.cca import cca, tf_idf
from cond_attention.captioning.models.decoder import Aux, Features, StepResult, image_vector
from cond_attention.layers.lstm import LSTM, zero_state
from cond_attention.settings.rules import Count


class EmbGLSTM(LSTMBaseline):
    dimensions: Count = 200  # Size of the CCA space.
    squash: bool = False  # h = o * tanh(c); False is the paper's o * c.

    def setup(self) -> None:
        super().setup()
        self.projection = self.dense(self.word_width)
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash)

    @nn.nowrap
    def fit(self, features: Iterator[np.ndarray], captions: Sequence[Sequence[Any]]) -> PyTree:
        images = (
            np.asarray(image_vector(jnp.asarray(x), self.standardise), float) for x in features
        )
        text = tf_idf(captions, range(2, min(self.num_classes, 3002)))
        mean, directions, correlations = cca(images, text, self.dimensions)
        return {"cca": {"mean": np.float32(mean), "map": np.float32(directions * correlations**4)}}

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        x = image_vector(features, self.standardise)
        if self.is_initializing():
            self.put_variable("cca", "mean", jnp.zeros(width := x.shape[-1]))
            self.put_variable("cca", "map", jnp.zeros((width, min(self.dimensions, width))))
        g = (x - self.get_variable("cca", "mean")) @ self.get_variable("cca", "map")
        g *= jax.lax.rsqrt((g**2).mean(axis=-1, keepdims=True) + 1e-12)
        inputs = jnp.concatenate([self.projection(self.vector(features, train)), g], axis=-1)
        state, _ = self.lstm(zero_state(len(x), self.hidden), inputs, train)
        return g, state

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        g = jnp.repeat(memory[:, None], embedding.shape[1], axis=1)
        return *self.lstm(state, jnp.concatenate([embedding, g], axis=-1), train), Aux()
