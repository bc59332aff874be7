"""Copies our weights into a PyTorch model, and its gradients back into our layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from experiments.benchmark.torch_models.layers import Cell


def _torch_parameters(model: nn.Module, name: str) -> list[tuple[Tensor, tuple[int, ...]]]:
    """Returns the PyTorch parameters that make up our array `name`.

    Each comes with the permutation of its axes that gives our layout.
    """
    *path, leaf = name.removesuffix("/bias").replace("/gates", "").split("/")
    if name.endswith("/bias"):
        path.append(leaf)
    layer: Any = model.get_submodule(".".join(path))
    if name.endswith("/bias"):
        bias = layer.bias_ih if isinstance(layer, Cell) else layer.bias
        return [(bias, tuple(range(bias.ndim)))]
    if isinstance(layer, Cell):
        return [(layer.weight_ih, (1, 0)), (layer.weight_hh, (1, 0))]
    axes = {nn.Conv2d: (2, 3, 1, 0), nn.Linear: (1, 0), nn.Embedding: (0, 1)}
    return [(layer.weight, axes.get(type(layer), (0,)))]


@torch.no_grad()
def load(model: nn.Module, params: Mapping[str, np.ndarray]) -> None:
    """Copies our named parameters into the PyTorch model."""
    for name, array in params.items():
        views = [tensor.permute(axes) for tensor, axes in _torch_parameters(model, name)]
        for view, part in zip(views, torch.tensor(array).split([*map(len, views)]), strict=True):
            view.copy_(part)


def gradients(model: nn.Module, names: list[str]) -> dict[str, np.ndarray]:
    """Returns the model's gradients, under our parameter names and in our layout."""

    def gradient(name: str) -> np.ndarray:
        parts: list[Any] = _torch_parameters(model, name)
        grads = [(p.grad if p.requires_grad else 0 * p).permute(axes) for p, axes in parts]
        return torch.cat(grads).cpu().numpy()

    return {f"gradient/{name}": gradient(name) for name in names}
