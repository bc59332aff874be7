"""What `train` and `load` return: a model with its weights, whatever its task."""

import abc
import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.crops import Box, to_pixels
from cond_attention.data.images import ImageLike, open_image
from cond_attention.inference.pictures import panel
from cond_attention.inference.prediction import Prediction, Token
from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec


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
        data, predictions = self.config.data, []
        trim = (data.trim / data.width, data.trim / data.height)
        seen = Box(*trim, 1 - 2 * trim[0], 1 - 2 * trim[1])
        # Full-size pictures are dropped one by one, so that a folder of photos fits in memory.
        small = (
            (to_pixels(image, data.height, data.width), panel(image))
            for image in map(open_image, images)
        )
        while batch := list(itertools.islice(small, self.batch_size)):
            pixels, pictures = zip(*batch, strict=True)
            for decoded, picture in zip(self.run(np.stack(pixels)), pictures, strict=True):
                tokens = self.tokens(decoded)
                attention = {
                    name: maps[: len(tokens)] for name, maps in decoded["attention"].items()
                }
                text, confidence = self.text(decoded), self.confidence(decoded)
                predictions.append(
                    Prediction(text, confidence, tokens, attention, None, picture, seen)
                )
        return predictions

    def evaluate(
        self, data: str | os.PathLike[str] | None = None, split: str = "test"
    ) -> dict[str, float]:
        """Scores a split of the data at a path, or of the data that the model was trained on."""
        from cond_attention.inference.evaluation import evaluate  # Only this needs tfds.

        return evaluate(self, data, split).scores

    def run(self, inputs: np.ndarray, pad_to: int = 0) -> list[dict[str, Any]]:
        """Decodes a batch on all devices."""
        size = pad_to or next(size for size in (1, 4, 16, self.batch_size) if size >= len(inputs))
        outputs = jax.device_get(self.decode(devices.padded(inputs, size)))
        return [jax.tree.map(lambda x, i=i: x[i], outputs) for i in range(len(inputs))]

    @abc.abstractmethod
    def decode(self, inputs: jax.Array) -> dict[str, Any]:
        """For each input: `ids` and their `log_p`, the text's `length`, and `attention`."""

    @abc.abstractmethod
    def initial_variables(self, key: PRNGKeyArray) -> PyTree: ...

    @abc.abstractmethod
    def join(self, tokens: Iterable[str]) -> str: ...

    @abc.abstractmethod
    def scores(
        self, texts: Sequence[str], labels: Sequence[Sequence[str]], quick: bool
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

    def confidence(self, decoded: dict[str, Any]) -> float:
        return float(np.exp(decoded["log_p"].sum()))
