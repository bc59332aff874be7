"""A reader's augmentation in PyTorch, for a whole batch and with the same ranges as ours."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional

Views = Float[Tensor, "batch channels height width"]


def augment(pixels: UInt8[Tensor, "batch h w 3"], trim: int, settings: Mapping[str, Any]) -> Views:
    """Returns a warped, standardised, degraded and recoloured view of each image."""
    x = _standardise(_warp(pixels.permute(0, 3, 1, 2).float(), trim, settings))
    if settings["wear"]:
        x = _degrade(x, settings["wear"])
    if settings["colours"]:
        order = torch.rand(len(x), 3, device=x.device).argsort()
        sign = torch.randn(len(x), 1, 1, 1, device=x.device).sign()
        x = x[torch.arange(len(x))[:, None], order] * sign
    return x.contiguous(memory_format=torch.channels_last)


def _standardise(x: Views) -> Views:
    std, mean = torch.std_mean(x, (1, 2, 3), keepdim=True)
    return (x - mean) / std.clamp(min=1)


def _warp(x: Views, trim: int, settings: Mapping[str, Any]) -> Views:
    batch, _, stored_height, stored_width = x.shape
    height, width = stored_height - 2 * trim, stored_width - 2 * trim
    angle, shear, *rest = torch.rand(6, batch, device=x.device) * 2 - 1
    angle = angle * math.radians(settings["rotate"])
    shear = shear * settings["shear"]
    rotation = torch.stack([angle.cos(), shear - angle.sin(), angle.sin(), angle.cos()], 1)
    zoom, shift = torch.stack(rest, 1).view(batch, 2, 2, 1).unbind(1)
    linear = rotation.view(batch, 2, 2) * (1 + settings["zoom"] * zoom) * width / stored_width
    affine = torch.cat([linear, shift * (1 - width / stored_width)], 2)
    grid = functional.affine_grid(affine, [batch, 3, height, width], align_corners=False)
    if settings["wear"]:
        bend = _smooth_noise(grid.permute(0, 3, 1, 2), 28).permute(0, 2, 3, 1)
        grid = grid + 5 * settings["wear"] / width * bend
    return functional.grid_sample(x, grid, "bilinear", "border", False)


def _degrade(x: Views, wear: float) -> Views:
    blur, ghost, light, stain, grain = wear * torch.rand(5, len(x), 1, 1, 1, device=x.device) ** 2
    blurred = functional.interpolate(functional.avg_pool2d(x, 2), x.shape[2:], mode="bilinear")
    x = x + blur * (blurred - x)
    x = x + 0.4 * ghost * x.flip(2).roll((x.shape[2] // 3, x.shape[3] // 3), (2, 3))
    x = x * (0.6 * light * _smooth_noise(x[:, :1], 24)).exp()
    x = x + 0.8 * stain * _smooth_noise(x, 12) + 0.2 * grain * torch.randn_like(x)
    return _standardise(255 * x)


def _smooth_noise(like: Views, spacing: int) -> Views:
    batch, channels, height, width = like.shape
    shape = batch, channels, height // spacing + 2, width // spacing + 2
    knots = torch.randn(shape, device=like.device)
    return functional.interpolate(knots, (height, width), mode="bilinear")
