"""The PyTorch side of the cases that run our own models.

Each function matches the one of the same name in `ours`, and gets the settings, weights and inputs
from it. This module never imports JAX.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.benchmark.side import Answers, Side
from experiments.benchmark.torch_models import weights
from experiments.benchmark.torch_models.augment import augment
from experiments.benchmark.torch_models.captioner import Captioner
from experiments.benchmark.torch_models.reader import Reader
from experiments.benchmark.torch_models.text_reader import TextReader
from experiments.benchmark.torch_variants import (
    DEVICE,
    GPU,
    Compiler,
    Given,
    autocast,
    dtypes,
    on_device,
    peer_side,
    synchronised,
    variant_name,
)


def matmul(given: np.ndarray) -> Side:
    def squaring(dtype: torch.dtype) -> Callable[[], int]:
        matrix = on_device(given).to(dtype)
        return lambda: synchronised(2 * len(matrix @ matrix) ** 3)

    return Side({variant_name("PyTorch", dtype): squaring(dtype) for dtype in dtypes()})


def reading(given: Given) -> Side:
    config = given["config"]
    settings = config["model"]
    views = on_device(given["views"]).permute(0, 3, 1, 2)
    pixels = on_device(given["batch"]["inputs"])
    labels = on_device(given["batch"]["labels"]).long()
    length = labels.shape[1]
    classes = len(given["params"]["classifier/bias"])
    model: Any
    if settings["ctc"]:
        model = TextReader(settings, views.shape[2:], length, classes)
    else:
        model = Reader(settings, views.shape[-1], length, classes)
        for layer in model.encoder.values():
            if isinstance(layer, nn.Conv2d):  # We do not train a bias before batch norm either.
                layer.get_parameter("bias").requires_grad_(False)
    model.to(DEVICE, memory_format=torch.channels_last)

    def loss_and_logits(forward: Any, images: Tensor) -> tuple[Tensor, Tensor]:
        targets = labels[: len(images)]
        if settings["ctc"]:
            logits, columns = forward(images)
            return _text_loss(logits, columns, targets), logits
        logits = forward(images)
        return functional.cross_entropy(logits.mT, targets), logits

    def loss(forward: Any) -> Tensor:
        with autocast(torch.float32):
            images = augment(pixels, config["data"]["trim"], config["augment"])
        return loss_and_logits(forward, images)[0]

    def answers() -> Answers:
        value, logits = loss_and_logits(model, views)
        value.backward()
        return {"logits": logits.numpy(force=True)}

    return _training_side(model, loss, given, answers)


def _text_loss(logits: Tensor, columns: Tensor, labels: Tensor) -> Tensor:
    """Returns the cross entropy up to each label's first blank, plus the columns' CTC loss."""
    blank = logits.shape[-1] - 1
    lengths = (labels != blank).sum(1)
    counted = torch.arange(labels.shape[1], device=DEVICE) <= lengths[:, None]
    errors = functional.cross_entropy(logits.mT, labels, reduction="none")
    log_p = columns.float().log_softmax(-1).transpose(0, 1)
    widths = torch.full_like(lengths, len(log_p))
    ctc = functional.ctc_loss(log_p, labels, widths, lengths, blank, reduction="none")
    return (errors * counted).mean() + ctc.mean() / labels.shape[1]


def captioning(given: Given) -> Side:
    model, features = _captioner(given)
    words = on_device(given["batch"]["words"]).flatten(0, 1).long()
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


def search(given: Given) -> Side:
    model, features = _captioner(given)
    weights.load(model.eval(), given["params"])
    beam_size = given["config"]["decode"]["beam_size"]
    max_words = given["config"]["data"]["max_words"]

    def decode(step: Any) -> Tensor:
        return model.search(features.float(), beam_size, max_words, step).cpu()

    def build(compiler: Compiler, dtype: torch.dtype) -> Callable[[], int]:
        step = compiler(model.search_step)
        return autocast(dtype)(lambda: len(decode(step)))

    # A CUDA graph overwrites its outputs, which the next step of the search still needs.
    return peer_side(build, lambda: {"words": decode(model.search_step).numpy()}, cuda_graphs=False)


def _captioner(given: Given) -> tuple[Captioner, Tensor]:
    """Returns the PyTorch captioner and the batch's features, both on the device."""
    features = on_device(given["batch"]["inputs"])
    classes = len(given["params"]["classifier/bias"])
    return Captioner(given["config"]["model"], features.shape[1:], classes).to(DEVICE), features


def _training_side(
    model: nn.Module, loss: Callable[[Any], Tensor], given: Given, answers: Callable[[], Answers]
) -> Side:
    """Returns a side that trains the model.

    `loss` takes the model or a compiled version of it, and returns the batch's loss. `answers` runs
    a forward and a backward pass, and returns the logits.
    """
    settings = given["config"]["optimizer"]
    weights.load(model, given["params"])
    params = [p for p in model.parameters() if p.requires_grad]
    optimizer = _optimizer(params, settings)

    def steps(forward: Any, dtype: torch.dtype) -> int:
        for _ in range(given["steps"]):
            if GPU:
                torch.compiler.cudagraph_mark_step_begin()
            optimizer.zero_grad()
            with autocast(dtype):
                value = loss(forward)
            value.backward()
            if settings["clip_norm"]:
                nn.utils.clip_grad_norm_(params, settings["clip_norm"], foreach=True)
            optimizer.step()
        return synchronised(len(given["batch"]["inputs"]) * given["steps"])

    def initial_answers() -> Answers:
        """Returns the logits and gradients at the initial weights, without dropout."""
        weights.load(model, given["params"])
        model.zero_grad()
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.eval()
        return answers() | weights.gradients(model, list(given["params"]))

    def build(compiler: Compiler, dtype: torch.dtype) -> Callable[[], int]:
        return functools.partial(steps, compiler(model), dtype)

    return peer_side(build, initial_answers)


def _optimizer(params: list[nn.Parameter], settings: Given) -> torch.optim.Optimizer:
    """Returns the fused SGD or Adam that matches our `config.optimizer`."""
    if settings.get("name") == "sgd":
        rate = settings["learning_rate"]
        return torch.optim.SGD(params, rate, settings["beta1"], nesterov=True, fused=True)
    groups: list[Given] = [
        {"params": [p for p in params if p.ndim > 1]},
        {"params": [p for p in params if p.ndim == 1], "weight_decay": 0},
    ]
    return torch.optim.Adam(
        groups,
        settings["learning_rate"],
        weight_decay=settings["l2"] or settings["weight_decay"],
        decoupled_weight_decay=not settings["l2"],
        fused=True,
    )
