"""A trained reader of house numbers, meters, plates and the like."""

from collections.abc import Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree, UInt8

from cond_attention.data.augment import centre_view
from cond_attention.data.crops import Box, Size
from cond_attention.data.images import ImageLike
from cond_attention.decoding.positions import most_probable
from cond_attention.inference import boxes
from cond_attention.inference.prediction import Prediction
from cond_attention.inference.predictor import Answer, Predictor
from cond_attention.metrics.accuracy import accuracy, coverage
from cond_attention.models.registry import build_model
from cond_attention.runtime import devices
from cond_attention.runtime.console import note
from cond_attention.storage.spec import Spec


def reader_module(spec: Spec, axis_name: str | None = None) -> nn.Module:
    return build_model(
        spec.config,
        num_classes=len(spec.vocabulary) + 1,  # The last class is the blank.
        length=spec.config.data.max_length,
        dtype=devices.compute_dtype(spec.config.dtype),
        axis_name=axis_name,
    )


class Reader(Predictor):
    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        super().__init__(spec, variables)
        self.module = reader_module(spec)
        self._mention_crops = spec.config.data.crop != "none"
        self._compiled = jax.jit(self._read)

    def predict(self, images: Iterable[ImageLike] | ImageLike) -> list[Prediction]:
        if self._mention_crops:
            self._mention_crops = False
            shape = "a square crop" if self.config.data.crop == "square" else "a crop"
            note(
                f"This reader was trained on boxes: give it {shape} of the digits with a 15% "
                "margin on each side, not a whole photo."
            )
        return super().predict(images)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        return self.module.init(key, self.blank_view(), False)

    def join(self, tokens: Iterable[str]) -> str:
        return "".join(tokens)

    def answer(self, decoded: dict[str, Any], size: Size | None) -> Answer:
        answer = super().answer(decoded, size)
        if not (size and self.config.locator.boxes and decoded["attention"]):
            return answer
        points = boxes.points(decoded["attention"], decoded["length"], self.seen(decoded, size))
        box = self._box(decoded, points, size)
        return answer._replace(box=boxes.inside(box, size), points=boxes.listed(points, size))

    def _box(self, decoded: dict[str, Any], points: np.ndarray, size: Size) -> Box:
        return boxes.around(points, boxes.LONE_HEIGHT * size[1])

    def scores(
        self, answers: Sequence[Answer], labels: Sequence[Sequence[str]], quick: bool
    ) -> dict[str, float]:
        texts, confidences, *_, first_texts = zip(*answers, strict=True)
        wanted = [label for (label,) in labels]
        scores = accuracy(texts, wanted)
        if not quick:
            scores["coverage_at_98"] = coverage(texts, wanted, confidences, 0.98)
        if first_texts[0] is not None:
            scores["first_pass_accuracy"] = accuracy(first_texts, wanted)["sequence_accuracy"]
        return scores

    def decode(self, inputs: UInt8[Array, "batch height width 3"]) -> dict[str, Any]:
        return self._compiled(self.variables, inputs)

    def _read(
        self, variables: PyTree, pixels: UInt8[Array, "batch height width 3"]
    ) -> dict[str, Any]:
        views = jax.vmap(lambda image: centre_view(image, self.config.data.trim))(pixels)
        logits, aux = self.module.apply(variables, views, False)
        stops = aux.get("stops", False)
        ids, log_p = most_probable(logits / self.config.model.temperature, stops)
        length = (ids < len(self.spec.vocabulary)).sum(axis=1)
        decoded = {"ids": ids, "log_p": log_p, "length": length, "logits": logits.astype(float)}
        return decoded | {"stops": jnp.full(len(ids), stops), "attention": aux.get("attention", {})}
