"""Records Transformers' features for a fixed image and two texts, for the encoders' tests.

It needs Transformers and PyTorch.

python -m experiments.references.transformers_outputs > tests/encoders/transformers_outputs.json
"""

import json
from typing import Any

from cond_attention.encoders.registry import ENCODERS
from experiments.references.timm_outputs import IMAGE, sample

# For the wide image, a model has to resample its position embeddings.
VIEWS = {"square": IMAGE, "wide": IMAGE[:, :112]}
TEXTS = ["a photo of tiger.", "a photo of crème brûlée."]


def main() -> None:
    import torch
    import transformers

    outputs: dict[str, Any] = {"transformers": transformers.__version__}
    for name, class_name in {"siglip2": "SiglipVisionModel", "dinov2": "Dinov2Model"}.items():
        source, revision = ENCODERS[name].weights.split("@")
        model = getattr(transformers, class_name).from_pretrained(source, revision=revision).eval()
        options = {"interpolate_pos_encoding": True} if name == "siglip2" else {}
        with torch.no_grad():
            square, wide = (
                model(torch.tensor(view).permute(0, 3, 1, 2), **options) for view in VIEWS.values()
            )
        first_patch = 1 if name == "dinov2" else 0  # DINOv2's first token is its class token.
        patches = wide.last_hidden_state[:, first_patch:]
        arrays = {"vector square": square.pooler_output, "map wide": patches}
        outputs[name] = {key: sample(features.numpy()) for key, features in arrays.items()}
    source, revision = ENCODERS["siglip2"].weights.split("@")
    tower = transformers.SiglipTextModel.from_pretrained(source, revision=revision).eval()
    tokeniser = transformers.AutoTokenizer.from_pretrained(source, revision=revision)
    ids = tokeniser(TEXTS, padding="max_length", max_length=64, return_tensors="pt").input_ids
    with torch.no_grad():
        vectors = torch.nn.functional.normalize(tower(ids).pooler_output)
    outputs["siglip2"]["texts"] = sample(vectors.numpy())
    print(json.dumps(outputs))


if __name__ == "__main__":
    main()
