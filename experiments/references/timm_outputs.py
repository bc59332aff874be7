"""Records timm's features for a fixed image, for the encoders' tests. It needs timm and PyTorch.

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
PUBLISHED = ("resnet18", "resnet50")  # The encoders that run with their published weights.
MADE_UP = (
    "vgg16",
    "resnet34",
    "resnet152",
    "resnet200d",
)  # These get weights from `synthetic_weights`.


def synthetic_weights(name: str, shape: Sequence[int]) -> np.ndarray:
    """Returns pseudo-random values for a weight array, so that its encoder needs no download.

    `name` is the array's PyTorch name, with underscores for dots, and it seeds the values. They are
    scaled to keep the activations in range.
    """
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    values = np.resize(rng.uniform(-1, 1, 100_003).astype(np.float32), shape)
    if len(shape) > 1:
        return values * np.float32((6 / math.prod(shape[1:])) ** 0.5)
    suffix = name.rpartition("_")[2]
    return {"weight": 0.4 + values / 5, "var": 1 + values / 5}.get(suffix, values / 10)


def sample(features: np.ndarray) -> list[float]:
    """Summarises the features as 16 numbers, each the sum of a chunk of them.

    The values first get fixed random signs, so that every value and its position affect the result.
    """
    signed = features.ravel() * np.random.RandomState(0).choice([-1, 1], features.size)
    return [float(f"{x:.7g}") for x in signed.reshape(16, -1).sum(axis=1)]


def main() -> None:
    import timm
    import torch

    outputs = {}
    for name in (*PUBLISHED, *MADE_UP):
        source = ENCODERS[name].weights.removeprefix("timm/")
        model: Any = timm.create_model(source, pretrained=name in PUBLISHED).eval()
        if name in MADE_UP:
            for key, value in model.state_dict().items():
                if value.ndim:
                    value.copy_(torch.tensor(synthetic_weights(key.replace(".", "_"), value.shape)))
        with torch.no_grad():
            image = torch.tensor(IMAGE).permute(0, 3, 1, 2)
            last_map = model.forward_features(image)
            # Our VGG-16 gives the feature map from before the last pooling layer.
            feature_map = model.features[:-1](image) if name == "vgg16" else last_map
            feature_map = feature_map.permute(0, 2, 3, 1)
            vector = model.forward_head(last_map, pre_logits=True)
        outputs[name] = {"map": sample(feature_map.numpy()), "vector": sample(vector.numpy())}
    print(json.dumps({"timm": timm.__version__} | outputs))


if __name__ == "__main__":
    main()
