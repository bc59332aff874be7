"""A model's proposals for an image's label, and its doubts about a label that the image has."""

import contextlib
import math
from typing import Any

import numpy as np
from PIL import Image

from cond_attention.data.pixels.crops import Box, crop
from cond_attention.engine.predictor import Request
from cond_attention.errors import InputError
from cond_attention.inference.model import Model
from cond_attention.inference.prediction import (
    Prediction,
    pending_pages,
    predict_pages,
    predictions,
)
from cond_attention.labelling.conventions import Conventions
from cond_attention.labelling.entries import NO_TEXT, Entry, Label
from cond_attention.views.pictures import data_url, fitted

_TOP = 5  # The number of texts that are proposed for each entry.
_CROP_SIZE = 960, 320
Proposal = dict[str, Any]  # What the page shows of an entry: its best texts, tokens and maps.


class Proposer:
    """Proposes one text for each image, or a text for each region if `whole_images` is true."""

    def __init__(self, model: Model, whole_images: bool) -> None:
        self._of_crops = model.predictor.for_crops()
        self._of_images = model.predictor if whole_images else self._of_crops
        self._whole_images = whole_images

    def confidence(self, image: Image.Image) -> float:
        """Returns the confidence in the image's text, or the mean confidence in its regions."""
        [prediction] = predictions(self._of_images, [image])
        return float(np.mean([x.confidence for x in prediction.regions] or prediction.confidence))

    def proposals(
        self, image: Image.Image, conventions: Conventions
    ) -> list[tuple[Box | None, Proposal]]:
        """Returns the box and the proposal of each entry. A box of None is the whole image."""
        if not self._whole_images:
            return [(None, self.proposal(image, None, conventions))]
        [prediction] = predictions(self._of_images, [image])
        # A region's own crop has been turned level, which its upright box has not.
        return [
            (
                Box(*(float(round(side)) for side in x.box)),
                self._proposal(x._crop or image, conventions, shows_picture=True),
            )
            for x in prediction.regions
            if min(x.box[2:]) >= 1
        ]

    def proposal(self, image: Image.Image, box: Box | None, conventions: Conventions) -> Proposal:
        return self._proposal(crop(image, box, "line"), conventions, shows_picture=bool(box))

    def _proposal(
        self, picture: Image.Image, conventions: Conventions, shows_picture: bool
    ) -> Proposal:
        search = self._of_crops.search(Request(_TOP))
        [prediction] = predict_pages(self._of_crops, pending_pages(self._of_crops, picture), search)
        texts = [prediction.text, *(other.text for other in prediction.alternatives)]
        spelt = ["".join(conventions.applied(text)) for text in texts]
        tokens = conventions.applied(token.text for token in prediction.tokens)
        return {
            "texts": list(dict.fromkeys([*spelt, prediction.text])),
            "confidence": prediction.confidence,
            "tokens": [
                {"text": text, "probability": token.probability}
                for text, token in zip(tokens, prediction.tokens, strict=True)
            ],
            "maps": _maps(prediction),
            "seen": np.divide(prediction._backdrop.seen, picture.size * 2).tolist(),
            "picture": data_url(fitted(picture, _CROP_SIZE)) if shows_picture else None,
            "aspect": picture.width / picture.height,
        }

    def suspicion(self, image: Image.Image, label: Label) -> float:
        """Returns how strongly the model disagrees with a label, which is 0 if it does not."""
        return max(self._suspicion(image, entry) for entry in label or NO_TEXT)

    def _suspicion(self, image: Image.Image, entry: Entry) -> float:
        """Returns the log of the odds against a text, times the confidence in the model's own."""
        # A captioner cannot score a given text, nor can a reader one with characters that it lacks.
        with contextlib.suppress(InputError):
            picture = crop(image, entry.box, "line")
            [best] = predictions(self._of_crops, [picture])
            if best.text == entry.text:
                return 0.0
            spellings = {entry.text, entry.text.upper(), entry.text.lower(), entry.text.title()}
            readable = list(filter(set(self._of_crops.spec.vocabulary).issuperset, spellings))
            [given] = predictions(self._of_crops.with_constraint(None, readable), [picture])
            return best.confidence * max(
                math.log((best.confidence + 1e-30) / (given.confidence + 1e-30)), 0
            )
        return 0.0


def _maps(prediction: Prediction) -> list[Any]:
    """Returns each token's map in the deepest layer, scaled so that its largest value is 99."""
    layers = [maps for maps in prediction.attention.values() if maps.ndim == 3]
    if not layers:
        return []
    maps = min(layers, key=np.size)
    return np.rint(99 * maps / maps.max(axis=(1, 2), keepdims=True)).astype(int).tolist()
