"""The multimodal recurrent neural network (m-RNN) of Mao et al. 2015."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int, PyTree

from cond_attention.captioning.models.baseline import Baseline
from cond_attention.captioning.models.decoder import Aux, Features, StepResult


class MultimodalRNN(Baseline):
    """The m-RNN of Mao et al. 2015, in which the image enters after the recurrent layer.

    A ReLU RNN reads only the words. At every step, a multimodal layer combines the RNN's state, the
    word's embedding and the image's feature vector, and the next word is predicted from the result.
    The model has no attention.
    """

    def setup(self) -> None:
        super().setup()
        self.second_embedding = self.dense(self.hidden)
        self.recurrence = self.dense(self.hidden, bias=False)
        self.projection = self.image_projection(2 * self.hidden)
        self.multimodal = self.dense(2 * self.hidden, bias=False)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = self.projected(self.vector(features, train), train)
        return image, jnp.zeros((len(features), self.hidden))

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.second_embedding(self.embedding(words)).astype(jnp.float32)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        state = nn.relu(self.recurrence(state) + embedding)
        combined = self.multimodal(jnp.concatenate([embedding, state], axis=-1)) + memory[:, None]
        return state, 1.7159 * jnp.tanh(2 / 3 * combined), Aux()  # LeCun's scaled tanh.
