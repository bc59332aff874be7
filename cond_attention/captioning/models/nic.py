"""Vinyals et al. 2015 (NIC), and NeuralTalk2: the image is the LSTM's first input only."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from cond_attention.models.baselines.captioner import Baseline
from cond_attention.models.decoder import Aux, Features
from cond_attention.models.lstm import LSTM


class NIC(Baseline):
    squash: bool = True

    def setup(self) -> None:
        super().setup()
        self.projection = self.dense(self.word_width)
        # With the usual bias of 1, an untrained cell keeps 4% of the image after ten words.
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash, forget_bias=3.0)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = self.projection(self.vector(features, train))
        if self.standardise:  # At a high rate the projection grows until it saturates the gates.
            image = nn.standardize(image.astype(jnp.float32))
        zeros = jnp.zeros((len(features), self.hidden))
        state, _ = self.lstm((zeros, zeros), image, train)
        return None, state

    def step(
        self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool
    ) -> tuple[PyTree, Float[Array, "batch captions outputs"], Aux]:
        return *self.lstm(state, embedding, train), {}
