"""ResNets (He et al. 2016), layer for layer as timm has them, and under timm's names."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike

from cond_attention.layers.shapes import FeatureMap


class ResNet(nn.Module):
    """Batch norm always uses its stored statistics, so that a frozen encoder is really frozen."""

    depths: Sequence[int]
    bottleneck: bool = False
    variant_d: bool = False  # A stem of three 3x3 convolutions, and pooling in the shortcuts.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: FeatureMap, train: bool) -> FeatureMap:
        if self.variant_d:
            x = nn.relu(self._unit(x, 32, 3, 2, "conv1_0", "conv1_1"))
            x = nn.relu(self._unit(x, 32, 3, 1, "conv1_3", "conv1_4"))
            x = nn.relu(self._unit(x, 64, 3, 1, "conv1_6", "bn1"))
        else:
            x = nn.relu(self._unit(x, 64, 7, 2, "conv1", "bn1"))
        x = nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))
        for layer, depth in enumerate(self.depths):
            for block in range(depth):
                stride = 2 if layer and not block else 1
                x = self._block(x, 64 * 2**layer, stride, f"layer{layer + 1}_{block}")
        return x

    def _block(self, x: FeatureMap, width: int, stride: int, name: str) -> FeatureMap:
        basic = [(width, 3, stride), (width, 3, 1)]
        units = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if self.bottleneck else basic
        y = x
        for i, unit in enumerate(units, start=1):
            y = self._unit(y if i == 1 else nn.relu(y), *unit, f"{name}_conv{i}", f"{name}_bn{i}")
        if x.shape != y.shape:
            first = 0
            if self.variant_d:
                window = (stride, stride)
                x = nn.avg_pool(x, window, window, "SAME", count_include_pad=False)
                stride, first = 1, 1
            names = (f"{name}_downsample_{index}" for index in (first, first + 1))
            x = self._unit(x, y.shape[-1], 1, stride, *names)
        return nn.relu(x + y)

    def _unit(
        self, x: FeatureMap, width: int, size: int, stride: int, conv: str, norm: str
    ) -> FeatureMap:
        layer = functools.partial(nn.Conv, use_bias=False, dtype=self.dtype, name=conv)
        x = layer(width, (size, size), stride, padding=size // 2)(x)
        return nn.BatchNorm(use_running_average=True, dtype=self.dtype, name=norm)(x)
