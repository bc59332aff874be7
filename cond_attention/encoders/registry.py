"""The encoders that `encoder.name` can choose."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from cond_attention.encoders.resnet import ResNet
from cond_attention.encoders.vgg import VGG16
from cond_attention.encoders.vit import DINOV2_NAMES, SIGLIP_NAMES, ViT
from cond_attention.encoders.weights import Names
from cond_attention.errors import IMPORT, InputError, suggest
from cond_attention.layers.shapes import FeatureMap, Images
from cond_attention.settings.models import construct


class Tiny(nn.Module):
    """Four strided convolutions, to train from scratch on simple pictures."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Images, train: bool) -> FeatureMap:
        for index, (width, stride) in enumerate([(16, 2), (32, 2), (48, 2), (64, 1)]):
            x = nn.Conv(width, (3, 3), stride, padding=1, dtype=self.dtype, name=f"conv{index}")(x)
            x = nn.relu(nn.LayerNorm(dtype=self.dtype, name=f"norm{index}")(x))
        return x


class Encoder(NamedTuple):
    module: type[nn.Module]
    weights: str = ""  # A hub name, with or without "@REVISION", or a path.
    fields: Mapping[str, Any] = {}
    names: Names = ()
    statistics: Mapping[str, Any] = {}  # Config keys, if its input is not scaled as for ImageNet.
    headed: bool = False  # It has more layers if its output is a vector.


def _resnet(weights: str, depths: Sequence[int], **fields: bool) -> Encoder:
    return Encoder(ResNet, f"timm/{weights}", {"depths": depths} | fields)


_BUILT_IN = {
    "vgg16": Encoder(VGG16, "timm/vgg16.tv_in1k", headed=True),
    "resnet18": _resnet("resnet18.a1_in1k", (2, 2, 2, 2)),
    "resnet34": _resnet("resnet34.a1_in1k", (3, 4, 6, 3)),
    "resnet50": _resnet("resnet50.a1_in1k", (3, 4, 6, 3), bottleneck=True),
    "resnet152": _resnet("resnet152.a1_in1k", (3, 8, 36, 3), bottleneck=True),
    "resnet200d": _resnet("resnet200d.ra2_in1k", (3, 24, 36, 3), bottleneck=True, variant_d=True),
    "siglip2": Encoder(
        ViT,
        "google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        {"width": 768, "heads": 12, "patch": 16, "grid": 14},
        SIGLIP_NAMES,
        {"encoder.mean": (0.5, 0.5, 0.5), "encoder.std": (0.5, 0.5, 0.5)},
        headed=True,
    ),
    "dinov2": Encoder(
        ViT,
        "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
        {"width": 384, "heads": 6, "patch": 14, "grid": 37, "dino": True},
        DINOV2_NAMES,
    ),
    "tiny": Encoder(Tiny),
}
ENCODERS = dict(_BUILT_IN)


def register_encoder(name: str, weights: str | os.PathLike[str] = "") -> Callable[[Any], Any]:
    """Class decorator that lets `config.encoder.name = name` choose a Flax module.

    The module maps `(images, train)` to `(batch, height, width, channels)`. `weights` is a hub name
    or a path; without any it starts from random ones. See docs/your-model.md.
    """
    if not isinstance(name, str):
        raise InputError('register_encoder needs a name, as in @register_encoder("mine").')

    def register(module: Any) -> Any:
        ENCODERS[name] = Encoder(module, os.fspath(weights))
        return module

    return register


def is_built_in(settings: ConfigDict) -> bool:
    return find_encoder(settings.name) is _BUILT_IN.get(settings.name)


def build_encoder(settings: ConfigDict, **offered: Any) -> nn.Module:
    module, _, fields, *_ = find_encoder(settings.name)
    vector = {"vector": settings.output == "vector"} if is_built_in(settings) else {}
    return construct(module, {**fields, **vector, **offered})


def weights_source(settings: ConfigDict) -> str:
    """A hub name, a path, or "random", which for our own encoders is never a default."""
    if not (settings.weights or find_encoder(settings.name).weights) and is_built_in(settings):
        raise InputError(f"{settings.name} has no published weights; set encoder.weights=random.")
    return settings.weights or find_encoder(settings.name).weights or "random"


def find_encoder(name: str) -> Encoder:
    if name not in ENCODERS:
        nearest = suggest(name, ENCODERS)
        raise InputError(f"encoder.name: there is no encoder {name!r}; {nearest} {IMPORT}")
    return ENCODERS[name]
