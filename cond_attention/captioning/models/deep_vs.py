"""Karpathy and Fei-Fei 2015 (Deep VS): a ReLU RNN, with the image as a bias of its first step."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from cond_attention.captioning.models.baseline import Baseline
from cond_attention.captioning.models.decoder import Aux, Features, StepResult


def _keeping(key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    """The identity on h (Le et al. 2015), or the image is lost within a few words."""
    inputs, hidden = shape
    words = nn.initializers.lecun_normal()(key, (inputs - hidden, hidden), dtype)
    return jnp.concatenate([words, jnp.eye(hidden, dtype=dtype)])


class DeepVS(Baseline):
    def setup(self) -> None:
        super().setup()
        self.projection = self.dense(self.hidden)
        self.recurrence = nn.Dense(self.hidden, kernel_init=_keeping, dtype=self.dtype)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = self.projection(self.vector(features, train)).astype(jnp.float32)
        return None, (jnp.zeros_like(image), image)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        h, image = state
        inputs = jnp.concatenate([self.drop(embedding, not train), h], axis=-1)
        h = nn.relu(self.recurrence(inputs) + image)
        return (h, jnp.zeros_like(image)), h, Aux()
