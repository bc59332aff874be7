"""The PyTorch side of the cases that run a model.

Each function matches the one of the same name in `ours`, and gets the settings, weights and inputs
from it. This module never imports JAX.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from experiments.benchmark import torch_models
from experiments.benchmark.side import Answers, Side

_GPU = torch.cuda.is_available()
_DEVICE = "cuda" if _GPU else "cpu"
_BFLOAT16 = _GPU and torch.cuda.is_bf16_supported(including_emulation=False)
_autocast = functools.partial(torch.autocast, _DEVICE, torch.bfloat16, enabled=_BFLOAT16)
_side = functools.partial(Side, device_memory=torch.cuda.max_memory_allocated if _GPU else int)
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False  # On a GPU, only the compared outputs use float32.

Given = dict[str, Any]  # The config, parameters and batch that our side passes to the peer.


def _on_device(array: np.ndarray) -> Tensor:
    return torch.tensor(array, device=_DEVICE)


def _synchronised(count: int) -> int:
    """Waits for the GPU to finish its queued work, and returns `count`."""
    if _GPU:
        torch.cuda.synchronize()
    return count


def _flops_per_image(run: Callable[[], int]) -> float:
    with FlopCounterMode(display=False) as counter:
        count = run()
    return counter.get_total_flops() / count


def matmul(given: np.ndarray) -> Side:
    matrix = _on_device(given).to(torch.bfloat16 if _BFLOAT16 else torch.float32)
    return Side({"PyTorch": lambda: _synchronised(2 * len(matrix @ matrix) ** 3)})


def _training_side(
    model: nn.Module, loss: Callable[[Any], Tensor], given: Given, answers: Callable[[], Answers]
) -> Side:
    """Returns a side that trains the model with Adam: eagerly, and on a GPU also compiled.

    `loss` takes the model or a compiled version of it, and returns the batch's loss. `answers` runs
    a forward and a backward pass, and returns the logits.
    """
    settings = given["config"]["optimizer"]
    batch_size = len(given["batch"]["inputs"])
    torch_models.load(model, given["params"])
    params = [p for p in model.parameters() if p.requires_grad]
    groups: list[Given] = [
        {"params": [p for p in params if p.ndim > 1]},
        {"params": [p for p in params if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.Adam(
        groups,
        settings["learning_rate"],
        weight_decay=settings["l2"] or settings["weight_decay"],
        decoupled_weight_decay=not settings["l2"],
        fused=True,
    )

    def steps(forward: Any) -> int:
        for _ in range(given["steps"]):
            if _GPU:
                torch.compiler.cudagraph_mark_step_begin()
            optimizer.zero_grad()
            with _autocast():
                value = loss(forward)
            value.backward()
            if settings["clip_norm"]:
                nn.utils.clip_grad_norm_(params, settings["clip_norm"], foreach=True)
            optimizer.step()
        return _synchronised(batch_size * given["steps"])

    def initial_answers() -> Answers:
        """Returns the logits and gradients at the initial weights, without dropout."""
        torch_models.load(model, given["params"])
        model.zero_grad()
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.eval()
        return answers() | torch_models.gradients(model, list(given["params"]))

    runs = {"PyTorch": lambda: steps(model)}
    if _GPU:
        runs["torch.compile"] = functools.partial(steps, torch.compile(model))
        runs["CUDA graphs"] = functools.partial(steps, torch.compile(model, mode="reduce-overhead"))
    return _side(runs, initial_answers, flops=lambda: _flops_per_image(runs["PyTorch"]))


def _augment(pixels: UInt8[Tensor, "batch h w 3"], config: Given) -> Float[Tensor, "batch 3 h w"]:
    """Augments and standardises a whole batch, with the same parameter ranges as our side."""
    augment = config["augment"]
    batch, stored_side, *_ = pixels.shape
    side = stored_side - 2 * config["data"]["trim"]
    angle, shear, *rest = torch.rand(6, batch, device=_DEVICE) * 2 - 1
    angle = angle * math.radians(augment["rotate"])
    shear = shear * augment["shear"]
    rotation = torch.stack([angle.cos(), shear - angle.sin(), angle.sin(), angle.cos()], 1)
    zoom, shift = torch.stack(rest, 1).view(batch, 2, 2, 1).unbind(1)
    linear = rotation.view(batch, 2, 2) * (1 + augment["zoom"] * zoom) * side / stored_side
    with torch.autocast(_DEVICE, enabled=False):
        affine = torch.cat([linear, shift * (1 - side / stored_side)], 2)
        grid = functional.affine_grid(affine, [batch, 3, side, side], align_corners=False)
    x = functional.grid_sample(
        pixels.permute(0, 3, 1, 2).float(), grid, "bilinear", "border", False
    )
    std, mean = torch.std_mean(x, (1, 2, 3), keepdim=True)
    x = (x - mean) / std.clamp(min=1)
    if augment["colours"]:
        order = torch.rand(batch, 3, device=_DEVICE).argsort()
        x = x[torch.arange(batch)[:, None], order] * torch.randn_like(mean).sign()
    return x.contiguous(memory_format=torch.channels_last)


def reading(given: Given) -> Side:
    config = given["config"]
    views = _on_device(given["views"]).permute(0, 3, 1, 2)
    pixels, labels = (_on_device(given["batch"][key]) for key in ("inputs", "labels"))
    model: Any = torch_models.Reader(config["model"], views.shape[-1], labels.shape[1], 11)
    model.to(_DEVICE, memory_format=torch.channels_last)

    def loss(logits: Tensor) -> Tensor:
        return functional.cross_entropy(logits.mT, labels[: len(logits)].long())

    def answers() -> Answers:
        logits = model(views)
        loss(logits).backward()
        return {"logits": logits.numpy(force=True)}

    return _training_side(
        model, lambda forward: loss(forward(_augment(pixels, config))), given, answers
    )


def _captioner(given: Given) -> tuple[torch_models.Captioner, Tensor]:
    """Returns the PyTorch captioner and the batch's features, both on the device."""
    features = _on_device(given["batch"]["inputs"])
    classes = len(given["params"]["classifier/bias"])
    model = torch_models.Captioner(given["config"]["model"], features.shape[1:], classes)
    return model.to(_DEVICE), features


def captioning(given: Given) -> Side:
    model, features = _captioner(given)
    words = _on_device(given["batch"]["words"]).flatten(0, 1).long()
    words = words[:, : int((words >= 0).sum(1).max())]  # Drop the steps that are all padding.
    mask = words >= 0
    words = words.clamp(min=0)

    def loss(logits: Tensor, penalty: Tensor) -> Tensor:
        return functional.cross_entropy(logits, words[mask]) + penalty

    def answers() -> Answers:
        logits, penalty = model(features.float(), words, mask)
        loss(logits, penalty).backward()
        return {"logits": logits[::50].numpy(force=True)}

    return _training_side(
        model, lambda forward: loss(*forward(features.float(), words, mask)), given, answers
    )


def beam_search(given: Given) -> Side:
    model, features = _captioner(given)
    torch_models.load(model.eval(), given["params"])
    beam_size = given["config"]["decode"]["beam_size"]
    max_words = given["config"]["data"]["max_words"]

    def search(count: int) -> int:
        with _autocast():
            return len(model.search(features[:count].float(), beam_size, max_words).cpu())

    return _side(
        {"PyTorch": lambda: search(len(features)), "one image at a time": lambda: search(1)},
        lambda: {"words": model.search(features.float(), beam_size, max_words).cpu().numpy()},
        flops=lambda: _flops_per_image(lambda: search(len(features))),
    )
