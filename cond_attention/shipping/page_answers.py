"""Computes what the web page needs beyond `predict`'s JSON, such as the attention pictures."""

from typing import Any

from PIL import Image

from cond_attention.inference.prediction import Prediction
from cond_attention.views.pictures import data_url, one_map

TOP = 4  # The page asks for this many texts.
_PICTURE_SIZE = 720, 480  # The page's pictures fit within this width and height.


def for_page(prediction: Prediction, image: Image.Image) -> dict[str, Any]:
    """Returns the picture, each token's attention map, and the prefix's length."""
    backdrop = prediction._backdrop._replace(picture=_resize_for_page(image))
    tokens = prediction.tokens
    maps = (one_map(backdrop, prediction.attention, index) for index in range(len(tokens)))
    return {
        "picture": data_url(backdrop.outlined(prediction.box)),
        "maps": list(map(data_url, maps)) if prediction.attention else [],
        "layers": list(prediction.attention),
        "given": prediction._prefix_length,
    }


def _resize_for_page(image: Image.Image) -> Image.Image:
    """Scales an image up or down to fit the page."""
    scale = min(_PICTURE_SIZE[0] / image.width, _PICTURE_SIZE[1] / image.height)
    size = max(round(image.width * scale), 8), max(round(image.height * scale), 8)
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
