"""The soft attention of Xu et al. 2015, for both the reader and the captioner."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.matmul import Dense

Local = Float[Array, "batch positions channels"]
Weights = Float[Array, "batch n positions"]
Hidden = Float[Array, "batch n width"]


class AdditiveAttention(nn.Module):
    """Gated additive attention over spatial positions, for `n` hidden states per image.

    It has separate methods so that a decoder can compute the keys once, outside its loop.
    """

    width: int  # Width of the scoring network.
    dtype: DTypeLike

    def setup(self) -> None:
        self.key = Dense(self.width, dtype=self.dtype)
        self.query = Dense(self.width, use_bias=False, dtype=self.dtype)
        self.score = nn.Dense(1, use_bias=False, dtype=self.dtype)
        self.gate = nn.Dense(1, dtype=self.dtype)

    def keys(self, local: Local) -> Float[Array, "batch positions width"]:
        """Projects the local features into the scoring network's space."""
        return self.key(local)

    def weights(self, keys: Float[Array, "batch positions width"], h: Hidden) -> Weights:
        """Returns the attention weights over the spatial positions, for each hidden state `h`.

        The tanh is applied to the sum of key and query. Otherwise the query would add the same
        amount to every score, and cancel in the softmax.
        """
        scores = self.score(jnp.tanh(keys[:, None] + self.query(h)[:, :, None]))
        return nn.softmax(scores[..., 0].astype(jnp.float32))

    def glimpse(self, local: Local, weights: Weights, h: Hidden) -> Hidden:
        """Returns the weighted sum of the local features, scaled by a gate that depends on `h`."""
        return nn.sigmoid(self.gate(h)) * (weights.astype(local.dtype) @ local)
