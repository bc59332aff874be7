"""The caption generator of Karpathy and Fei-Fei 2015 (Deep VS)."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from cond_attention.captioning.models.baseline import Baseline
from cond_attention.captioning.models.decoder import Aux, Features, StepResult
from cond_attention.layers.matmul import Dense


def _identity_recurrence(
    key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike
) -> Float[Array, "..."]:
    """Initialises the RNN's kernel: randomly for the word, and as the identity for the state.

    Without the identity (Le et al. 2015), the RNN forgets the image within a few words.
    """
    inputs, hidden = shape
    word_kernel = nn.initializers.lecun_normal()(key, (inputs - hidden, hidden), dtype)
    return jnp.concatenate([word_kernel, jnp.eye(hidden, dtype=dtype)])


class DeepVS(Baseline):
    """The caption generator of Karpathy and Fei-Fei 2015 (Deep VS): a plain RNN with a ReLU.

    The image's feature vector is projected and added as a bias in the first step only, so the RNN
    must remember it. The model has no attention.
    """

    def setup(self) -> None:
        super().setup()
        self.projection = self.image_projection(self.hidden)
        self.recurrence = Dense(self.hidden, kernel_init=_identity_recurrence, dtype=self.dtype)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = self.projected(self.vector(features, train), train).astype(jnp.float32)
        return None, (jnp.zeros_like(image), image)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        h, image = state
        inputs = jnp.concatenate([self.drop(embedding, not train), h], axis=-1)
        h = nn.relu(self.recurrence(inputs) + image)
        return (h, jnp.zeros_like(image)), h, Aux()  # Later steps get zeros in place of the image.
