"""What `train` and `load` return: a model with its weights, whatever its task."""

import abc
import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.crops import Box, Size, to_pixels
from cond_attention.data.images import ImageLike, open_image
from cond_attention.inference.pictures import Backdrop, panel
from cond_attention.inference.prediction import Prediction, Token
from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec


class Answer(NamedTuple):
    """What is scored of one image. Places are in its upright pixels."""

    text: str
    confidence: float
    box: tuple[float, float, float, float] | None = None
    points: list[tuple[float, float]] | None = None
    first_text: str | None = None  # What the first of two passes read.


class Predictor(abc.ABC):
    """`predict`, `evaluate` and `config` are public; the rest is internal."""

    batch_size = 64

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        self.spec = spec
        self.variables = variables

    @property
    def config(self) -> ConfigDict:
        return self.spec.config

    def predict(self, images: Iterable[ImageLike] | ImageLike) -> list[Prediction]:
        """One prediction for each path, PIL image or array, in order."""
        one = isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", 4) < 4
        return self.predictions(cast(Iterable[ImageLike], [images] if one else images))

    def predictions(self, images: Iterable[ImageLike]) -> list[Prediction]:
        data = self.config.data
        predictions: list[Prediction] = []
        # Full-size pictures are dropped one by one, so that a folder of photos fits in memory.
        small = (
            (to_pixels(image, data.height, data.width), panel(image), image.size)
            for image in map(open_image, images)
        )
        while batch := list(itertools.islice(small, self.batch_size)):
            pixels, pictures, sizes = zip(*batch, strict=True)
            predictions += map(self.prediction, self.run(np.stack(pixels)), pictures, sizes)
        return predictions

    def prediction(self, decoded: dict[str, Any], picture: Image.Image, size: Size) -> Prediction:
        """`picture` is the shrunken copy of an image of this size."""
        tokens, answer = self.tokens(decoded), self.answer(decoded, size)
        attention = {name: maps[: len(tokens)] for name, maps in decoded["attention"].items()}
        backdrop = Backdrop(picture, size, self.seen(decoded, size))
        return Prediction(
            answer.text, answer.confidence, tokens, attention, answer.box, answer.points, backdrop
        )

    def answer(self, decoded: dict[str, Any], size: Size | None) -> Answer:
        """Without the image's size, it has no box."""
        return Answer(self.text(decoded), float(np.exp(decoded["log_p"].sum())))

    def seen(self, decoded: dict[str, Any], size: Size) -> Box:
        """The pixels of the image that the attention maps cover."""
        data, window = self.config.data, decoded.get("window", Box(0, 0, *size))
        x, y = window.width * data.trim / data.width, window.height * data.trim / data.height
        return Box(window.left + x, window.top + y, window.width - 2 * x, window.height - 2 * y)

    def evaluate(
        self, data: str | os.PathLike[str] | None = None, split: str = "test"
    ) -> dict[str, float]:
        """Scores a split of the data at a path, or of the data that the model was trained on."""
        from cond_attention.inference.evaluation import evaluate  # Only this needs tfds.

        return evaluate(self, data, split).scores

    def run(self, inputs: Any, pad_to: int = 0) -> list[dict[str, Any]]:
        """Decodes a batch on all devices."""
        size = pad_to or next(size for size in (1, 4, 16, self.batch_size) if size >= len(inputs))
        return devices.run_batch(self.decode, inputs, size)

    @abc.abstractmethod
    def decode(self, inputs: jax.Array) -> dict[str, Any]:
        """For each input: `ids` and their `log_p`, the text's `length`, and `attention`."""

    @abc.abstractmethod
    def initial_variables(self, key: PRNGKeyArray) -> PyTree: ...

    @abc.abstractmethod
    def join(self, tokens: Iterable[str]) -> str: ...

    @abc.abstractmethod
    def scores(
        self, answers: Sequence[Answer], labels: Sequence[Sequence[str]], quick: bool
    ) -> dict[str, float]:
        """`quick` leaves out the metrics that are too slow for validation."""

    def announce_scores(self) -> None:  # noqa: B027
        """Says, before any long work, if a metric will be missing."""

    def blank_view(self) -> Float[Array, "1 height width 3"]:
        data = self.config.data
        return jnp.zeros((1, data.height - 2 * data.trim, data.width - 2 * data.trim, 3))

    def tokens(self, decoded: dict[str, Any]) -> list[Token]:
        ids = decoded["ids"][: decoded["length"]]
        return [
            Token(self.spec.vocabulary[token], float(np.exp(log_p)))
            for token, log_p in zip(ids, decoded["log_p"], strict=False)
        ]

    def text(self, decoded: dict[str, Any]) -> str:
        return self.join(token.text for token in self.tokens(decoded))
