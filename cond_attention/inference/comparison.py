"""Draws several models' attention for the same image in one picture, as the papers' figures do."""

from collections.abc import Sequence

from PIL import Image

from cond_attention.inference.prediction import Prediction
from cond_attention.views.lettering import lettering
from cond_attention.views.pictures import stacked


def draw_comparison(names: Sequence[str], predictions: Sequence[Prediction]) -> Image.Image:
    """Returns a picture with a block for each model: its name, its text and its maps."""
    blocks = []
    for name, prediction in zip(names, predictions, strict=True):
        heading = lettering(name, size=22, bold=True)
        if prediction.attention:
            blocks.append((heading, prediction.draw()))
        else:
            remark = f"(confidence {prediction.confidence:.2g}; this model has no attention)"
            blocks.append((heading, lettering(prediction.text, remark, size=18, bold=True)))
    return stacked(blocks)
