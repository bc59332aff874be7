"""The peer of the case `siglip_encode`: SigLIP 2's image tower in Hugging Face Transformers."""

import copy
import re
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from experiments.benchmark.side import Answers, Side
from experiments.benchmark.torch_variants import DEVICE, Compiler, Given, on_device, peer_side


def encoding(given: Given) -> Side:
    # The default sizes are SigLIP 2's. Our feature map does not need the pooling head.
    config = transformers.SiglipVisionConfig.from_dict({"vision_use_head": False})
    model: Any = transformers.SiglipVisionModel(config)
    _load(model.eval().to(DEVICE), given)
    pixels = on_device(given["batch"]["inputs"])
    settings = given["config"]["encoder"]
    mean, std = torch.tensor([settings["mean"], settings["std"]], device=DEVICE)

    @torch.no_grad()
    def encode(encoder: Any, pixels: Tensor, dtype: torch.dtype) -> Tensor:
        images = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2).to(dtype)
        return encoder(images).last_hidden_state.half().cpu()

    def build(compiler: Compiler, dtype: torch.dtype) -> Callable[[], int]:
        # Converting the weights once is faster than autocast, which converts them in every call.
        encoder = compiler(model if dtype == torch.float32 else copy.deepcopy(model).to(dtype))
        return lambda: len(encode(encoder, pixels, dtype))

    def answers() -> Answers:
        features = encode(model, on_device(given["compared"]), torch.float32)
        return {"features": features.unflatten(1, (14, 14)).float().numpy()}

    return peer_side(build, answers)


@torch.no_grad()
def _load(model: nn.Module, given: Given) -> None:
    """Copies our weights into the model, matching them by the names that our loader would."""
    ours = {
        re.sub("kernel$|scale$", "weight", name).replace("/", "_"): (name, array)
        for name, array in given["params"].items()
    }
    for key, parameter in model.named_parameters():
        key = key.replace(".", "_")
        for pattern, replacement in given["names"]:
            key = re.sub(pattern, replacement, key)
        name, array = ours[key]
        if name.endswith("kernel"):  # Flax's kernels are (..., in, out); PyTorch's (out, in, ...).
            array = array.transpose(-1, -2, *range(array.ndim - 2))
        parameter.copy_(torch.tensor(array))
