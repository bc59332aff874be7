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
from cond_attention.encoders.weights import NameSubstitutions
from cond_attention.errors import IMPORT_ADVICE, InputError, suggest
from cond_attention.layers.shapes import FeatureMap, Images
from cond_attention.settings.models import construct


class Tiny(nn.Module):
    """A network of four convolutions, small enough to train from scratch on simple images."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Images, train: bool) -> FeatureMap:
        for index, (width, stride) in enumerate([(16, 2), (32, 2), (48, 2), (64, 1)]):
            x = nn.Conv(width, (3, 3), stride, padding=1, dtype=self.dtype, name=f"conv{index}")(x)
            x = nn.relu(nn.LayerNorm(dtype=self.dtype, name=f"norm{index}")(x))
        return x


class Encoder(NamedTuple):
    """A registry entry, which describes how to build an encoder and load its default weights."""

    module: type[nn.Module]
    weights: str = ""  # A hub name, with or without "@REVISION", or a path.
    fields: Mapping[str, Any] = {}  # Arguments for the module's constructor.
    names: NameSubstitutions = ()  # From the names in the weights file to the module's names.
    # Config values for the input's mean and standard deviation, where they are not ImageNet's.
    statistics: Mapping[str, Any] = {}
    has_vector_head: bool = False  # Whether the encoder has extra layers that compute its vector.


def _resnet(weights: str, depths: Sequence[int], **fields: bool) -> Encoder:
    return Encoder(ResNet, f"timm/{weights}", {"depths": depths} | fields)


_BUILT_IN = {
    "vgg16": Encoder(VGG16, "timm/vgg16.tv_in1k", has_vector_head=True),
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
        has_vector_head=True,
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
    """Returns a class decorator that lets `config.encoder.name = name` choose a Flax module.

    The module maps `(images, train)` to `(batch, height, width, channels)`. `weights` is a hub name
    or a path. If it is empty, the encoder starts from random weights. See docs/your-model.md.
    """
    if not isinstance(name, str):
        raise InputError('register_encoder needs a name, as in @register_encoder("mine").')

    def register(module: Any) -> Any:
        ENCODERS[name] = Encoder(module, os.fspath(weights))
        return module

    return register


def is_built_in(settings: ConfigDict) -> bool:
    """Returns whether the chosen encoder comes with this package, rather than from the user."""
    return find_encoder(settings.name) is _BUILT_IN.get(settings.name)


def build_encoder(settings: ConfigDict, **optional_fields: Any) -> nn.Module:
    """Builds the chosen encoder, passing only those `optional_fields` that its module declares."""
    encoder = find_encoder(settings.name)
    output_fields = {"output": settings.output} if is_built_in(settings) else {}
    return construct(encoder.module, {**encoder.fields, **output_fields, **optional_fields})


def weights_source(settings: ConfigDict) -> str:
    """Returns where the encoder's weights come from: a hub name, a path, or "random".

    A built-in encoder never defaults to "random"; the user must ask for that explicitly.
    """
    if not (settings.weights or find_encoder(settings.name).weights) and is_built_in(settings):
        raise InputError(f"{settings.name} has no published weights; set encoder.weights=random.")
    return settings.weights or find_encoder(settings.name).weights or "random"


def find_encoder(name: str) -> Encoder:
    if name not in ENCODERS:
        suggestion = suggest(name, ENCODERS)
        raise InputError(
            f"encoder.name: there is no encoder {name!r}; {suggestion} {IMPORT_ADVICE}"
        )
    return ENCODERS[name]
