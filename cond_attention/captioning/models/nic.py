"""The Neural Image Caption model (NIC) of Vinyals et al. 2015, which NeuralTalk2 also uses."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import PyTree

from cond_attention.captioning.models.baseline import LSTMBaseline
from cond_attention.captioning.models.decoder import Aux, Features, StepResult
from cond_attention.layers.lstm import LSTM, zero_state


class NIC(LSTMBaseline):
    """The Neural Image Caption model of Vinyals et al. 2015: an LSTM that sees the image once.

    The image's feature vector is projected to the width of a word embedding, and is the LSTM's
    first input. Every later input is a word. The model has no attention.
    """

    squash: bool = True  # Output o * tanh(c), as in NeuralTalk2; False is the paper's o * c.

    def setup(self) -> None:
        super().setup()
        self.projection = self.image_projection(self.word_width)
        # With the usual forget bias of 1, an untrained cell keeps 4% of the image after ten words.
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash, forget_bias=3.0)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = self.projected(self.vector(features, train), train)
        if self.standardise and not self.normalise:
            # At a high learning rate, the projection would grow until it saturated the gates.
            image = nn.standardize(image.astype(jnp.float32))
        state, _ = self.lstm(zero_state(len(features), self.hidden), image, train)
        return None, state

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        return *self.lstm(state, embedding, train), Aux()
