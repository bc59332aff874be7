"""The pre-norm Transformer block that the vision transformers and SigLIP's text tower share."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.materialise import materialised
from cond_attention.layers.matmul import Dense, matmul, rounds_inputs

Tokens = Float[Array, "batch tokens width"]
normal_init = nn.initializers.normal(0.02)


class Transformer(nn.Module):
    """A base class whose methods build layers inside the subclass's compact `__call__`."""

    width: int
    heads: int
    depth: int = 12
    dino: bool = False  # Whether to use DINOv2's class token, LayerScale and exact GELU.
    dtype: DTypeLike = jnp.float32

    def _blocks(self, x: Tokens) -> Tokens:
        """Applies all the blocks, and the final layer norm."""
        for index in range(self.depth):
            x = self._block(x, f"block{index}")
        return self._norm(x, "norm")

    def _block(self, x: Tokens, name: str) -> Tokens:
        y = self._norm(x, f"{name}_norm1")
        y = self._attend(*(self._dense(y, f"{name}_{letter}") for letter in "qkv"))
        x += self._layer_scale(self._dense(y, f"{name}_out"), f"{name}_scale1")
        return x + self._layer_scale(
            self._mlp(self._norm(x, f"{name}_norm2"), name), f"{name}_scale2"
        )

    def _attend(self, q: Tokens, k: Tokens, v: Tokens) -> Tokens:
        """Applies multi-head attention to queries, keys and values that are already projected."""
        q, k, v = (x.reshape(*x.shape[:2], self.heads, -1) for x in (q, k, v))
        if rounds_inputs(q):
            # On a CPU it is faster to normalise the result than the much larger weights.
            q, k, v = (x.swapaxes(1, 2) for x in (q * q.shape[-1] ** -0.5, k, v))
            scores = matmul(q, k.mT)
            weights = jnp.exp(scores - scores.max(axis=-1, keepdims=True))
            attended = materialised(matmul(weights, v) / weights.sum(axis=-1, keepdims=True))
            attended = attended.swapaxes(1, 2)
        else:
            attended = nn.dot_product_attention(q, k, v, force_fp32_for_softmax=True)
        return attended.reshape(len(q), -1, self.width)

    def _mlp(self, x: Tokens, name: str) -> Tokens:
        x = nn.gelu(self._dense(x, f"{name}_mlp_fc1", 4), approximate=not self.dino)
        return self._dense(x, f"{name}_mlp_fc2")

    def _dense(self, x: Tokens, name: str, expansion: int = 1) -> Tokens:
        return Dense(expansion * self.width, dtype=self.dtype, name=name)(x)

    def _norm(self, x: Tokens, name: str) -> Tokens:
        return nn.LayerNorm(1e-6, use_fast_variance=False, name=name)(x)

    def _layer_scale(self, x: Tokens, name: str) -> Tokens:
        """Multiplies each channel by a learnt scale in DINOv2, and does nothing otherwise."""
        return x * self.param(name, nn.initializers.ones, (self.width,)) if self.dino else x
