"""Jia et al. 2015 (emb-gLSTM): the guidance is the image in a CCA space shared with text."""

from collections.abc import Iterator, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from cond_attention.models.baselines.captioner import Baseline
from cond_attention.models.baselines.cca import cca, tf_idf
from cond_attention.models.decoder import Aux, Features, image_vector
from cond_attention.models.lstm import LSTM


class EmbGLSTM(Baseline):
    dimensions: int = 200
    squash: bool = False

    def setup(self) -> None:
        super().setup()
        self.projection = self.dense(self.word_width)
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash)

    @nn.nowrap
    def fit(
        self, features: Iterator[np.ndarray], captions: Sequence[Sequence[Sequence[int]]]
    ) -> PyTree:
        images = (
            np.asarray(image_vector(jnp.asarray(x), self.standardise), float) for x in features
        )
        text = tf_idf(captions, range(2, min(self.num_classes, 3002)))
        mean, directions, correlations = cca(images, text, self.dimensions)
        return {"cca": {"mean": np.float32(mean), "map": np.float32(directions * correlations**4)}}

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        x = image_vector(features, self.standardise)
        if self.is_initializing():
            self.put_variable("cca", "mean", jnp.zeros(x.shape[-1]))
            self.put_variable(
                "cca", "map", jnp.zeros((x.shape[-1], self.dimensions))[:, : x.shape[-1]]
            )
        g = (x - self.get_variable("cca", "mean")) @ self.get_variable("cca", "map")
        g *= jax.lax.rsqrt((g**2).mean(axis=-1, keepdims=True) + 1e-12)
        zeros, image = (
            jnp.zeros((len(x), self.hidden)),
            self.projection(self.vector(features, train)),
        )
        state, _ = self.lstm((zeros, zeros), jnp.concatenate([image, g], axis=-1), train)
        return g, state

    def step(
        self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool
    ) -> tuple[PyTree, Float[Array, "batch captions outputs"], Aux]:
        g = jnp.repeat(memory[:, None], embedding.shape[1], axis=1)
        return *self.lstm(state, jnp.concatenate([embedding, g], axis=-1), train), {}
