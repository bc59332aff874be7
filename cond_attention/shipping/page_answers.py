"""What the page shows beyond `predict`'s JSON: pictures, and confidences that people can read."""

import math
from typing import Any

from PIL import Image

from cond_attention.inference.prediction import Prediction
from cond_attention.views.pictures import data_url, one_map

TOP = 4  # The page asks for this many texts.
_SHOWN = 720, 480  # Its pictures fit in this.


def for_page(prediction: Prediction, image: Image.Image) -> dict[str, Any]:
    backdrop = prediction._backdrop._replace(picture=_shown(image))
    tokens, given = prediction.tokens, prediction._given
    maps = (one_map(backdrop, prediction.attention, index) for index in range(len(tokens)))
    return {
        "picture": data_url(backdrop.outlined(prediction.box)),
        "maps": list(map(data_url, maps)) if prediction.attention else [],
        "layers": list(prediction.attention),
        "given": given,
        # The page divides by this, since the user's own words are not in doubt.
        "given_probability": math.prod(token.probability for token in tokens[:given]),
    }


def _shown(image: Image.Image) -> Image.Image:
    scale = min(_SHOWN[0] / image.width, _SHOWN[1] / image.height)
    size = max(round(image.width * scale), 8), max(round(image.height * scale), 8)
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
