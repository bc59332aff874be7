"""Self-attention over a feature map, which gives each spatial position the context of its line."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike

from cond_attention.layers.local_attention import LocalAttention
from cond_attention.layers.matmul import Dense
from cond_attention.layers.shapes import FeatureMap

_HEAD_WIDTH = 48


class Mixer(nn.Module):
    """Applies Transformer blocks (Vaswani et al. 2017), each initialised to the identity."""

    blocks: int
    dtype: DTypeLike = jnp.float32
    reach: int = 0  # How many columns a position sees on each side; 0 means all of them.

    @nn.compact
    def __call__(self, layer: FeatureMap) -> FeatureMap:
        def dense(x: FeatureMap, width: int, name: str, last: bool = False) -> FeatureMap:
            """Applies a dense layer. A residual branch's last one has a bias and starts at 0."""
            init = nn.initializers.zeros if last else nn.initializers.lecun_normal()
            return Dense(width, use_bias=last, dtype=self.dtype, kernel_init=init, name=name)(x)

        batch, *_, channels = layer.shape
        x = layer.reshape(batch, -1, channels)
        heads = max(channels // _HEAD_WIDTH, 1)
        for block in range(1, self.blocks + 1):
            y = nn.RMSNorm(dtype=self.dtype, name=f"norm{block}_1")(x)
            query, key, value = (
                dense(y, heads * _HEAD_WIDTH, f"{role}{block}").reshape(
                    batch, -1, heads, _HEAD_WIDTH
                )
                for role in ("query", "key", "value")
            )
            if self.reach:
                attention = LocalAttention(layer.shape[1], self.reach, name=f"local{block}")
                y = attention(query, key, value)
            else:
                y = nn.dot_product_attention(query, key, value)
            x += dense(y.reshape(*x.shape[:2], -1), channels, f"out{block}", last=True)
            y = nn.RMSNorm(dtype=self.dtype, name=f"norm{block}_2")(x)
            y = nn.relu(dense(y, 2 * channels, f"up{block}"))
            x += dense(y, channels, f"down{block}", last=True)
        return nn.RMSNorm(dtype=self.dtype, name="norm")(x).reshape(layer.shape)
