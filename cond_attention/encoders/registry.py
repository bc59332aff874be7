"""The encoders that a captioner can have."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from cond_attention.errors import InputError, suggest
from cond_attention.models.resnet import ResNet
from cond_attention.models.vgg import VGG16


class Tiny(nn.Module):
    """Four strided convolutions, to train from scratch on simple pictures."""

    pooled: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width 3"], train: bool
    ) -> Float[Array, "batch *places channels"]:
        for index, (width, stride) in enumerate([(16, 2), (32, 2), (48, 2), (64, 1)]):
            x = nn.Conv(width, (3, 3), stride, padding=1, dtype=self.dtype, name=f"conv{index}")(x)
            x = nn.relu(nn.LayerNorm(dtype=self.dtype, name=f"norm{index}")(x))
        return x.mean(axis=(1, 2)) if self.pooled else x


# Each with the hub name of its ImageNet weights.
_ENCODERS: dict[str, tuple[Callable[..., nn.Module], str]] = {
    "vgg16": (VGG16, "timm/vgg16.tv_in1k"),
    "resnet18": (functools.partial(ResNet, (2, 2, 2, 2), False), "timm/resnet18.a1_in1k"),
    "resnet34": (functools.partial(ResNet, (3, 4, 6, 3), False), "timm/resnet34.a1_in1k"),
    "resnet50": (functools.partial(ResNet, (3, 4, 6, 3), True), "timm/resnet50.a1_in1k"),
    "resnet152": (functools.partial(ResNet, (3, 8, 36, 3), True), "timm/resnet152.a1_in1k"),
    "resnet200d": (
        functools.partial(ResNet, (3, 24, 36, 3), True, True),
        "timm/resnet200d.ra2_in1k",
    ),
    "tiny": (Tiny, ""),
}


def build_encoder(settings: ConfigDict, dtype: DTypeLike) -> nn.Module:
    return _entry(settings.name)[0](pooled=settings.output == "vector", dtype=dtype)


def weights_source(settings: ConfigDict) -> str:
    """A hub name or a path; or "random", which is never a default."""
    published = _entry(settings.name)[1]
    if not (settings.weights or published):
        raise InputError(f"{settings.name} has no published weights; set encoder.weights=random.")
    return settings.weights or published


def _entry(name: str) -> tuple[Callable[..., nn.Module], str]:
    if name not in _ENCODERS:
        raise InputError(f"encoder.name: there is no encoder {name!r}; {suggest(name, _ENCODERS)}")
    return _ENCODERS[name]
