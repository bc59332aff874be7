"""What a model says about one image."""

import dataclasses
import os
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.errors import InputError
from cond_attention.inference.pictures import Backdrop, draw_attention, save_picture


class Token(NamedTuple):
    text: str
    probability: float


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """The text read from an image, and where the model looked.

    Attributes:
      text: The most probable sequence.
      confidence: The model's probability of the whole sequence, its end included.
      tokens: Each character's or word's `text` and `probability`.
      attention: For each attended layer, one map a token, which sums to 1. Text-conditional
        attention is instead {"channels": (tokens, channels)}. Empty if the model has none.
      box: Where the text is, as (x, y, width, height); None if the model does not locate it.
      points: Where each token is, as (x, y); None if there is no box.
    """

    text: str
    confidence: float
    tokens: list[Token]
    attention: dict[str, Float[np.ndarray, "tokens ..."]] = dataclasses.field(repr=False)
    box: tuple[float, float, float, float] | None
    points: list[tuple[float, float]] | None
    _backdrop: Backdrop = dataclasses.field(repr=False)

    def draw(self, path: str | os.PathLike[str] | None = None) -> Image.Image:
        """Draws one map for each token and layer over the image, and saves it if given a path."""
        if not self.attention:
            raise InputError("This model has no attention, so there is nothing to draw.")
        title = f"{self.text}   (confidence {self.confidence:.2g})"
        labels = [f"{token.text}  {token.probability:.2f}" for token in self.tokens]
        picture = draw_attention(self._backdrop, self.box, self.attention, title, labels)
        if path is not None:
            save_picture(picture, path)
        return picture


def as_json(prediction: Prediction, file: str) -> dict[str, Any]:
    return {
        "file": file,
        "text": prediction.text,
        "confidence": prediction.confidence,
        "tokens": [token._asdict() for token in prediction.tokens],
        "box": prediction.box,
    } | ({"points": prediction.points} if prediction.box else {})


def as_coco(prediction: Prediction, image_id: int | str) -> dict[str, Any]:
    """An entry of COCO's caption results. With a box it is one of its detection results too."""
    entry = {"image_id": image_id, "caption": prediction.text}
    if prediction.box:
        entry |= {"category_id": 1, "bbox": prediction.box, "score": prediction.confidence}  # type: ignore[dict-item]
    return entry
