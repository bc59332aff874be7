"""Vinyals et al. 2015 (NIC), and NeuralTalk2: the image is the LSTM's first input only."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import PyTree

from cond_attention.captioning.models.baseline import LSTMBaseline
from cond_attention.captioning.models.decoder import Aux, Features, StepResult
from cond_attention.layers.lstm import LSTM, zero_state


class NIC(LSTMBaseline):
    squash: bool = True  # h = o * tanh(c), as in NeuralTalk2; False is the paper's o * c.

    def setup(self) -> None:
        super().setup()
        self.projection = self.dense(self.word_width)
        # With the usual bias of 1, an untrained cell keeps 4% of the image after ten words.
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash, forget_bias=3.0)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = self.projection(self.vector(features, train))
        if self.standardise:  # At a high rate the projection grows until it saturates the gates.
            image = nn.standardize(image.astype(jnp.float32))
        state, _ = self.lstm(zero_state(len(features), self.hidden), image, train)
        return None, state

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        return *self.lstm(state, embedding, train), Aux()
