"""The soft attention of Xu et al. 2015, for both the reader and the captioner."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

Local = Float[Array, "batch places channels"]
Weights = Float[Array, "batch n places"]
Hidden = Float[Array, "batch n width"]


class AdditiveAttention(nn.Module):
    width: int
    dtype: DTypeLike

    def setup(self) -> None:
        self.key = nn.Dense(self.width, dtype=self.dtype)
        self.query = nn.Dense(self.width, use_bias=False, dtype=self.dtype)
        self.score = nn.Dense(1, use_bias=False, dtype=self.dtype)
        self.gate = nn.Dense(1, dtype=self.dtype)

    def keys(self, local: Local) -> Float[Array, "batch places width"]:
        return self.key(local)

    def weights(self, keys: Float[Array, "batch places width"], h: Hidden) -> Weights:
        """The tanh is around the sum. Otherwise h would cancel in the softmax."""
        scores = self.score(jnp.tanh(keys[:, None] + self.query(h)[:, :, None]))
        return nn.softmax(scores[..., 0].astype(jnp.float32))

    def glimpse(self, local: Local, weights: Weights, h: Hidden) -> Hidden:
        return nn.sigmoid(self.gate(h)) * (weights.astype(local.dtype) @ local)
