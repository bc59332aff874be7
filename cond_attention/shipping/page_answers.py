"""Computes what the web page needs beyond `predict`'s JSON, such as the attention pictures."""

from typing import Any

from PIL import Image

from cond_attention.inference.prediction import Prediction
from cond_attention.views.pictures import data_url, fitted

TOP = 4  # The page asks for this many texts.
_PICTURE_SIZE = 720, 480  # The page's pictures fit within this width and height.


def for_page(prediction: Prediction, image: Image.Image) -> dict[str, Any]:
    """Returns the picture, the text's parts with their attention, and the prefix's length."""
    backdrop = prediction._backdrop._replace(picture=fitted(image, _PICTURE_SIZE))
    picture, parts, maps = prediction._parts(backdrop)
    return {
        "picture": data_url(picture),
        "parts": [part._asdict() for part in parts],
        "maps": list(map(data_url, maps)),
        "layers": list(prediction.attention),
        "given": prediction._prefix_length,
    }
