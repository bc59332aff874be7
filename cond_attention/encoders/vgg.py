"""VGG-16 (Simonyan and Zisserman 2015), with the same layer names as in timm."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike

from cond_attention.errors import InputError
from cond_attention.layers.convolution import convolve
from cond_attention.layers.pooling import max_pool
from cond_attention.layers.shapes import FeatureMap, Images, Vectors

_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # (channels, convolutions)


class VGG16(nn.Module):
    output: str = "map"  # "vector" gives the layer fc7 instead of the feature map conv5_3.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Images, train: bool) -> FeatureMap | Vectors:
        index = 0  # timm's layer numbers also count the ReLU and pooling layers.
        for width, depth in _BLOCKS:
            for _ in range(depth):
                name = f"features_{index}"
                x = nn.relu(convolve(x, width, 3, 1, True, dtype=self.dtype, name=name))
                index += 2
            before_pooling = x
            # PyTorch's pooling drops an odd last row or column.
            x = max_pool(x[:, : x.shape[1] // 2 * 2, : x.shape[2] // 2 * 2], 2)
            index += 1
        if self.output != "vector":
            return before_pooling
        if x.shape[1:3] != (7, 7):
            raise InputError("VGG-16's fc7 needs a 224x224 view; set data.height and data.width.")
        for name, size in (("pre_logits_fc1", (7, 7)), ("pre_logits_fc2", (1, 1))):
            x = nn.Conv(4096, size, padding="VALID", dtype=self.dtype, name=name)(x)
            # This is a ReLU. With nn.relu, XLA fuses the two layers on a CPU, which makes VGG ten
            # times slower.
            x = jnp.where(x < 0, 0, x)
        return x[:, 0, 0]
