"""Records what Transformers' ViTs make of a fixed image, for the tests. It needs that and PyTorch.

python -m experiments.references.transformers_outputs > tests/encoders/transformers_outputs.json
"""

import json
from typing import Any

from cond_attention.encoders.registry import ENCODERS
from experiments.references.timm_outputs import IMAGE, sample

VIEWS = {"square": IMAGE, "wide": IMAGE[:, :112]}  # For the second, positions are resampled.


def main() -> None:
    import torch
    import transformers

    outputs: dict[str, Any] = {"transformers": transformers.__version__}
    for name, kind in {"siglip2": "SiglipVisionModel", "dinov2": "Dinov2Model"}.items():
        source, revision = ENCODERS[name].weights.split("@")
        model = getattr(transformers, kind).from_pretrained(source, revision=revision).eval()
        options = {"interpolate_pos_encoding": True} if name == "siglip2" else {}
        with torch.no_grad():
            square, wide = (
                model(torch.tensor(view).permute(0, 3, 1, 2), **options) for view in VIEWS.values()
            )
        patches = wide.last_hidden_state[:, int(name == "dinov2") :]  # Less the class token.
        found = {"vector square": square.pooler_output, "map wide": patches}
        outputs[name] = {key: sample(features.numpy()) for key, features in found.items()}
    print(json.dumps(outputs))


if __name__ == "__main__":
    main()
