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

from cond_attention.data.pixels.crops import Box, Size
from cond_attention.data.pixels.images import ImageLike, Page, open_pages
from cond_attention.engine.predictor import Decoded, Located, Predictor, Request, Search
from cond_attention.errors import InputError
from cond_attention.storage.files import PathLike, absolute, write_atomically
from cond_attention.views.lettering import lettering
from cond_attention.views.pictures import (
    Attention,
    Backdrop,
    draw_attention,
    encoded,
    one_map,
    stacked,
    thumbnail,
)
from cond_attention.views.regions import (
    RegionView,
    attention_strip,
    draw_regions,
    overview,
    with_outlines,
)


class Token(NamedTuple):
    """A character or word of a prediction, with its probability."""

    text: str
    probability: float


class Alternative(NamedTuple):
    """A text other than the prediction's own, with its confidence."""

    text: str
    confidence: float


@dataclasses.dataclass(frozen=True, eq=False)
class Region:
    """One of the texts in an image. Coordinates are in the upright image's pixels.

    Attributes:
      text: The most probable sequence.
      confidence: The model's probability of that sequence.
      box: The box around the text, as (x, y, width, height).
      corners: The text's four corners as (x, y), clockwise from its own top left.
      tokens: Each character's `text` and `probability`.
      attention: Each character's map, as in `Prediction`, but over this region alone.
    """

    text: str
    confidence: float
    box: tuple[float, float, float, float]
    corners: list[tuple[float, float]]
    tokens: list[Token]
    attention: dict[str, Float[np.ndarray, "tokens ..."]] = dataclasses.field(repr=False)
    # The picture that the maps cover, unless that is the same as for the prediction's own maps.
    _crop: Image.Image | None = dataclasses.field(default=None, repr=False)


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
      regions: The image's texts in reading order, for a reader. `text` joins them, with a line
        break between lines.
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
    regions: list[Region] = dataclasses.field(default_factory=list)
    # The number of leading tokens that came from the user's prefix.
    _prefix_length: int = dataclasses.field(default=0, repr=False)

    @property
    def _cut_regions(self) -> list[RegionView]:
        """The regions that were cut out of the image to be read, in the form that views draw."""
        return [
            RegionView(x.text, x.confidence, x.corners, x._crop, x.attention)
            for x in self.regions
            if x._crop
        ]

    def _parts(self, backdrop: Backdrop) -> tuple[Image.Image, list[Token], list[Image.Image]]:
        """Returns what a web page shows: the picture, the text's parts, and each part's attention.

        The parts are the regions if there are several, and otherwise the tokens.
        """
        regions = self._cut_regions
        picture = with_outlines(backdrop, regions) if regions else backdrop.outlined(self.box)
        if len(regions) > 1:
            parts = [Token(region.text, region.confidence) for region in regions]
            return picture, parts, list(map(attention_strip, regions))
        attention: Attention = self.attention
        if regions:
            backdrop, attention = regions[0].backdrop(), regions[0].attention
        indices = range(len(self.tokens) if attention else 0)
        return picture, self.tokens, [one_map(backdrop, attention, index) for index in indices]

    def draw(self, path: PathLike | None = None) -> Image.Image:
        """Draws one map for each token and layer over the image, and saves it if given a path."""
        if not self.attention:
            raise InputError("This model has no attention, so there is nothing to draw.")
        title = lettering(
            self.text[:200], f"(confidence {self.confidence:.2g})", size=18, bold=True
        )
        regions = self._cut_regions
        if len(regions) > 1:
            picture = draw_regions(self._backdrop, regions)
        else:
            labels = [lettering(token.text, f"{token.probability:.2f}") for token in self.tokens]
            if regions:
                maps = draw_attention(
                    regions[0].backdrop(), None, regions[0].attention, lettering(""), labels
                )
                picture = stacked(
                    [
                        (title, with_outlines(self._backdrop, regions)),
                        (lettering("Attention"), maps),
                    ]
                )
            else:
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
        tokens, attention = _tokens_and_maps(model, decoded)
        text, confidence, box, points, _, unconstrained, _ = model.answer(decoded, page.size)
        regions = [_region(model, located) for located in model.regions(decoded, page.size)]
        picture = page.picture
        if any(region._crop for region in regions):  # A thumbnail is too small to show them.
            picture = overview(page.inputs)
        backdrop = Backdrop(picture, page.size, model.attended_area(decoded, page.size))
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
            regions=regions,
            _prefix_length=model.prefix_length(decoded),
        )

    pages = iter(pages)
    while batch := list(itertools.islice(pages, model.max_pending_images)):
        yield from map(to_prediction, search([page.inputs for page in batch]), batch)


def _tokens_and_maps(model: Predictor, decoded: Decoded) -> tuple[list[Token], Any]:
    tokens = list(map(Token, model.tokens(decoded), np.exp(decoded.log_p).tolist()))
    return tokens, {name: maps[: len(tokens)] for name, maps in decoded.attention.items()}


def _region(model: Predictor, located: Located) -> Region:
    tokens, attention = _tokens_and_maps(model, located.decoded)
    corners = [(x, y) for x, y in located.corners.round(1).tolist()]
    left, top, width, height = (round(side, 1) for side in Box.around(corners))
    text = model.join(token.text for token in tokens)
    confidence = float(model.confidence(located.decoded))
    return Region(
        text, confidence, (left, top, width, height), corners, tokens, attention, located.crop
    )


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
    entry["regions"] = [
        {"text": x.text, "confidence": x.confidence, "box": x.box, "corners": x.corners}
        | {"tokens": [token._asdict() for token in x.tokens]}
        for x in prediction.regions
    ]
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
