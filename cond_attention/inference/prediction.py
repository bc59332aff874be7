"""A model's prediction for one image, and the functions that compute and serialise predictions."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.data.pixels.crops import Size
from cond_attention.data.pixels.images import ImageLike, Page, open_pages
from cond_attention.engine.predictor import Decoded, Predictor, Request, Search
from cond_attention.errors import InputError
from cond_attention.storage.files import PathLike, absolute, write_atomically
from cond_attention.views.lettering import lettering
from cond_attention.views.pictures import Backdrop, draw_attention, encoded, thumbnail


class Token(NamedTuple):
    """A character or word of a prediction, with its probability."""

    text: str
    probability: float


class Alternative(NamedTuple):
    """A text other than the prediction's own, with its confidence."""

    text: str
    confidence: float


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """The text read from an image, and where the model looked.

    Attributes:
      text: The most probable sequence.
      confidence: The model's probability of the whole sequence, including its end.
      tokens: Each character's or word's `text` and `probability`.
      attention: For each attended layer, each token's map, which sums to 1. Text-conditional
        attention is instead {"channels": (tokens, channels)}. Empty if the model has none.
      box: Where the text is, as (x, y, width, height); None if the model does not locate it.
      points: Where each token is, as (x, y); None if there is no box.
      alternatives: With `top`, the `text` and `confidence` of the next best texts, best first.
      accepted: False if the confidence is below `min_confidence`, or if nothing in the image fits
        the pattern or lexicon.
      unconstrained: If nothing fits, the `text` and `confidence` without the constraint.
      page: The page's number, from 1, if the file has several.
    """

    text: str
    confidence: float
    tokens: list[Token]
    attention: dict[str, Float[np.ndarray, "tokens ..."]] = dataclasses.field(repr=False)
    box: tuple[float, float, float, float] | None
    points: list[tuple[float, float]] | None
    _backdrop: Backdrop = dataclasses.field(repr=False)
    _file: Path | None = dataclasses.field(default=None, repr=False)
    alternatives: list[Alternative] = dataclasses.field(default_factory=list)
    accepted: bool = True
    unconstrained: Alternative | None = None
    page: int | None = None
    # The number of leading tokens that came from the user's prefix.
    _prefix_length: int = dataclasses.field(default=0, repr=False)

    def draw(self, path: PathLike | None = None) -> Image.Image:
        """Draws one map for each token and layer over the image, and saves it if given a path."""
        if not self.attention:
            raise InputError("This model has no attention, so there is nothing to draw.")
        title = lettering(self.text, f"(confidence {self.confidence:.2g})", size=18, bold=True)
        labels = [lettering(token.text, f"{token.probability:.2f}") for token in self.tokens]
        picture = draw_attention(self._backdrop, self.box, self.attention, title, labels)
        if path is not None:
            if self._file and absolute(path) == self._file:
                raise InputError(f"{path} is the image that was read; name another file.")
            write_atomically(absolute(path), encoded(picture, path))
        return picture


class PendingPage(NamedTuple):
    """A preprocessed image, or page of a TIFF file, that is waiting for its batch to be run."""

    inputs: Any  # The result of `Predictor.preprocess`.
    picture: Image.Image  # A thumbnail, for drawing the attention on.
    size: Size  # The size of the original image.
    file: Path | None
    page: int | None  # The page's number, if the file has several.


def pending_pages(model: Predictor, source: ImageLike) -> Iterator[PendingPage]:
    """Opens and preprocesses each page of an image.

    Only the model's inputs and a thumbnail are kept of each, so that a folder of photos fits in
    memory.
    """
    file = absolute(source) if isinstance(source, str | os.PathLike) else None

    def preprocess(page: Page) -> PendingPage:
        return PendingPage(
            model.preprocess(page.image), thumbnail(page.image), page.image.size, file, page.number
        )

    return map(preprocess, open_pages(source))


def predict_pages(
    model: Predictor, pages: Iterable[PendingPage], search: Search, min_confidence: float = 0.0
) -> Iterator[Prediction]:
    """Runs the search on the pages in batches, and yields a prediction for each page."""

    def to_prediction(hypotheses: list[Decoded], page: PendingPage) -> Prediction:
        decoded = hypotheses[0]
        alternatives = [Alternative(*model.answer(other)[:2]) for other in hypotheses[1:]]
        tokens = list(map(Token, model.tokens(decoded), np.exp(decoded.log_p).tolist()))
        attention: Any = {name: maps[: len(tokens)] for name, maps in decoded.attention.items()}
        text, confidence, box, points, _, unconstrained = model.answer(decoded, page.size)
        backdrop = Backdrop(page.picture, page.size, model.attended_area(decoded, page.size))
        return Prediction(
            text=text,
            confidence=confidence,
            tokens=tokens,
            attention=attention,
            box=box,
            points=points,
            _backdrop=backdrop,
            _file=page.file,
            alternatives=alternatives,
            accepted=bool(confidence >= min_confidence) and not unconstrained,
            unconstrained=Alternative(*unconstrained) if unconstrained else None,
            page=page.page,
            _prefix_length=model.prefix_length(decoded),
        )

    pages = iter(pages)
    while batch := list(itertools.islice(pages, model.max_pending_images)):
        yield from map(to_prediction, search([page.inputs for page in batch]), batch)


def predictions(model: Predictor, images: Iterable[ImageLike]) -> list[Prediction]:
    """Returns a prediction for each image, using the default options."""
    pages = (page for image in images for page in pending_pages(model, image))
    return list(predict_pages(model, pages, model.search(Request())))


def as_json(prediction: Prediction, file: str, top: bool = False) -> dict[str, Any]:
    """Returns the JSON object for a prediction. It lists the alternatives if `top` is true."""
    entry: dict[str, Any] = {
        "file": file,
        "text": prediction.text,
        "confidence": prediction.confidence,
        "tokens": [token._asdict() for token in prediction.tokens],
        "box": prediction.box,
        "accepted": prediction.accepted,
    }
    if prediction.page:
        entry["page"] = prediction.page
    if prediction.box:
        entry["points"] = prediction.points
    if top:
        entry["alternatives"] = [other._asdict() for other in prediction.alternatives]
    if prediction.unconstrained:
        entry["unconstrained"] = prediction.unconstrained._asdict()
    return entry


def as_coco(prediction: Prediction, image_id: int | str) -> dict[str, Any]:
    """Returns an entry of COCO's caption results. With a box, it is a detection result too."""
    entry = {"image_id": image_id, "caption": prediction.text}
    if prediction.box:
        entry |= {"category_id": 1, "bbox": prediction.box, "score": prediction.confidence}  # type: ignore[dict-item]
    return entry
