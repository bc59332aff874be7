"""The peer's side of each case. It gets our settings, weights and inputs, and never imports JAX."""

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
_HALF = _GPU and torch.cuda.is_bf16_supported(including_emulation=False)
_autocast = functools.partial(torch.autocast, _DEVICE, torch.bfloat16, enabled=_HALF)
_work = functools.partial(Side, device_memory=torch.cuda.max_memory_allocated if _GPU else int)
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False  # Only the comparison of answers runs in float32 there.

Given = dict[str, Any]


def _on_device(array: np.ndarray) -> Tensor:
    return torch.tensor(array, device=_DEVICE)


def _finished(count: int) -> int:
    if _GPU:
        torch.cuda.synchronize()
    return count


def _counted(run: Callable[[], int]) -> float:
    with FlopCounterMode(display=False) as counter:
        count = run()
    return counter.get_total_flops() / count


def matmul(given: np.ndarray) -> Side:
    x = _on_device(given).to(torch.bfloat16 if _HALF else torch.float32)
    return Side({"PyTorch": lambda: _finished(2 * len(x @ x) ** 3)})


def _training(
    model: nn.Module, loss: Callable[[Any], Tensor], given: Given, answers: Callable[[], Answers]
) -> Side:
    settings, size = given["config"]["optimizer"], len(given["batch"]["inputs"])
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
        return _finished(size * given["steps"])

    def fresh_answers() -> Answers:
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
    return _work(runs, fresh_answers, flops=lambda: _counted(runs["PyTorch"]))


def _views(pixels: UInt8[Tensor, "batch h w 3"], config: Given) -> Float[Tensor, "batch 3 h w"]:
    """Random views of a whole batch, with the ranges that ours have."""
    augment, (batch, stored, *_) = config["augment"], pixels.shape
    side = stored - 2 * config["data"]["trim"]
    angle, shear, *rest = torch.rand(6, batch, device=_DEVICE) * 2 - 1
    angle, shear = angle * math.radians(augment["rotate"]), shear * augment["shear"]
    turn = torch.stack([angle.cos(), shear - angle.sin(), angle.sin(), angle.cos()], 1)
    zoom, shift = torch.stack(rest, 1).view(batch, 2, 2, 1).unbind(1)
    linear = turn.view(batch, 2, 2) * (1 + augment["zoom"] * zoom) * side / stored
    with torch.autocast(_DEVICE, enabled=False):
        affine = torch.cat([linear, shift * (1 - side / stored)], 2)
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
    config, views = given["config"], _on_device(given["views"]).permute(0, 3, 1, 2)
    pixels, labels = (_on_device(given["batch"][key]) for key in ("inputs", "labels"))
    model: Any = torch_models.Reader(config["model"], views.shape[-1], labels.shape[1], 11)
    model.to(_DEVICE, memory_format=torch.channels_last)

    def loss(logits: Tensor) -> Tensor:
        return functional.cross_entropy(logits.mT, labels[: len(logits)].long())

    def answers() -> Answers:
        loss(logits := model(views)).backward()
        return {"logits": logits.numpy(force=True)}

    return _training(model, lambda forward: loss(forward(_views(pixels, config))), given, answers)


def _captioner(given: Given) -> tuple[torch_models.Captioner, Tensor]:
    features, classes = (
        _on_device(given["batch"]["inputs"]),
        len(given["params"]["classifier/bias"]),
    )
    model = torch_models.Captioner(given["config"]["model"], features.shape[1:], classes)
    return model.to(_DEVICE), features


def captioning(given: Given) -> Side:
    model, features = _captioner(given)
    words = _on_device(given["batch"]["words"]).flatten(0, 1).long()
    words = words[:, : int((words >= 0).sum(1).max())]
    mask, words = words >= 0, words.clamp(min=0)

    def loss(logits: Tensor, penalty: Tensor) -> Tensor:
        return functional.cross_entropy(logits, words[mask]) + penalty

    def answers() -> Answers:
        logits, penalty = model(features.float(), words, mask)
        loss(logits, penalty).backward()
        return {"logits": logits[::50].numpy(force=True)}

    return _training(model, lambda run: loss(*run(features.float(), words, mask)), given, answers)


def beam_search(given: Given) -> Side:
    model, features = _captioner(given)
    torch_models.load(model.eval(), given["params"])
    sizes = given["config"]["decode"]["beam_size"], given["config"]["data"]["max_words"]

    def search(count: int) -> int:
        with _autocast():
            return len(model.search(features[:count].float(), *sizes).cpu())

    return _work(
        {"PyTorch": lambda: search(len(features)), "one image at a time": lambda: search(1)},
        lambda: {"words": model.search(features.float(), *sizes).cpu().numpy()},
        flops=lambda: _counted(lambda: search(len(features))),
    )
