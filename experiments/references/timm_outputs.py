"""Records what timm makes of a fixed image, for the encoders' tests. It needs timm and PyTorch.

python -m experiments.references.timm_outputs > tests/encoders/timm_outputs.json
"""

import json
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from cond_attention.encoders.registry import ENCODERS

IMAGE = np.sin(np.arange(224 * 224 * 3) ** 0.6).reshape(1, 224, 224, 3).astype(np.float32)
PUBLISHED = ("resnet18", "resnet50")  # The others get made-up weights, and need no download.
MADE_UP = ("vgg16", "resnet34", "resnet152", "resnet200d")


def made_up(name: str, shape: Sequence[int]) -> np.ndarray:
    """By its PyTorch name, with underscores for dots. It keeps the activations in range."""
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    values = np.resize(rng.uniform(-1, 1, 100_003).astype(np.float32), shape)
    if len(shape) > 1:
        return values * np.float32((6 / math.prod(shape[1:])) ** 0.5)
    return {"weight": 0.4 + values / 5, "var": 1 + values / 5}.get(
        name.rpartition("_")[2], values / 10
    )


def sample(features: np.ndarray) -> list[float]:
    """Sums of runs of its values, under fixed signs, so that every value and its place counts."""
    signed = features.ravel() * np.random.RandomState(0).choice([-1, 1], features.size)
    return [float(f"{x:.7g}") for x in signed.reshape(16, -1).sum(axis=1)]


def main() -> None:
    import timm
    import torch

    outputs = {}
    for name in (*PUBLISHED, *MADE_UP):
        source = ENCODERS[name].weights.removeprefix("timm/")
        model: Any = timm.create_model(source, pretrained=name in PUBLISHED).eval()
        for key, value in model.state_dict().items() if name in MADE_UP else ():
            if value.ndim:
                value.copy_(torch.tensor(made_up(key.replace(".", "_"), value.shape)))
        with torch.no_grad():
            last = model.forward_features(x := torch.tensor(IMAGE).permute(0, 3, 1, 2))
            local = model.features[:-1](x) if name == "vgg16" else last
            found = local.permute(0, 2, 3, 1), model.forward_head(last, pre_logits=True)
        outputs[name] = {"map": sample(found[0].numpy()), "vector": sample(found[1].numpy())}
    print(json.dumps({"timm": timm.__version__} | outputs))


if __name__ == "__main__":
    main()
