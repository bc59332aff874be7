"""ResNets (He et al. 2016), with the same layers and layer names as in timm."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike

from cond_attention.layers.pooling import overlapping_max_pool
from cond_attention.layers.shapes import FeatureMap


class ResNet(nn.Module):
    """A ResNet without its classifier, which returns the last feature map.

    Batch norm always uses its stored statistics, so that a frozen encoder is really frozen.
    """

    depths: Sequence[int]  # The number of residual blocks in each stage.
    bottleneck: bool = False
    variant_d: bool = False  # A stem of three 3x3 convolutions, and pooling in the shortcuts.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: FeatureMap, train: bool) -> FeatureMap:
        if self.variant_d:
            x = nn.relu(self._conv_norm(x, 32, 3, 2, "conv1_0", "conv1_1"))
            x = nn.relu(self._conv_norm(x, 32, 3, 1, "conv1_3", "conv1_4"))
            x = nn.relu(self._conv_norm(x, 64, 3, 1, "conv1_6", "bn1"))
        else:
            x = nn.relu(self._conv_norm(x, 64, 7, 2, "conv1", "bn1"))
        x = overlapping_max_pool(x)
        for stage, depth in enumerate(self.depths):
            for block in range(depth):
                stride = 2 if stage > 0 and block == 0 else 1
                x = self._block(x, 64 * 2**stage, stride, f"layer{stage + 1}_{block}")
        return x

    def _block(self, x: FeatureMap, width: int, stride: int, name: str) -> FeatureMap:
        """Applies one residual block, with a projection on the shortcut if the shape changes."""
        # Each convolution is given as (channels, kernel size, stride).
        if self.bottleneck:
            convs = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        else:
            convs = [(width, 3, stride), (width, 3, 1)]
        y = x
        for i, conv in enumerate(convs, start=1):
            if i > 1:
                y = nn.relu(y)
            y = self._conv_norm(y, *conv, f"{name}_conv{i}", f"{name}_bn{i}")
        if x.shape != y.shape:
            conv_index = 0
            if self.variant_d:
                window = (stride, stride)
                x = nn.avg_pool(x, window, window, "SAME", count_include_pad=False)
                stride = 1
                conv_index = 1  # In timm, the pooling layer takes index 0 of the shortcut.
            names = (f"{name}_downsample_{index}" for index in (conv_index, conv_index + 1))
            x = self._conv_norm(x, y.shape[-1], 1, stride, *names)
        return nn.relu(x + y)

    def _conv_norm(
        self, x: FeatureMap, width: int, size: int, stride: int, conv_name: str, norm_name: str
    ) -> FeatureMap:
        layer = functools.partial(nn.Conv, use_bias=False, dtype=self.dtype, name=conv_name)
        x = layer(width, (size, size), stride, padding=size // 2)(x)
        return nn.BatchNorm(use_running_average=True, dtype=self.dtype, name=norm_name)(x)
