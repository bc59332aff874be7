"""A trained reader of house numbers, meters, plates and the like."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree

from cond_attention.data.crops import Box, Size
from cond_attention.data.records import Labels, Truth
from cond_attention.decoding.positions import most_probable
from cond_attention.engine.bootstrap import resampled_sums
from cond_attention.engine.predictor import Answer, Decoded, Predictor
from cond_attention.layers.shapes import Pixels
from cond_attention.reading import boxes
from cond_attention.reading.augment import centre_view
from cond_attention.reading.direction import seen_order
from cond_attention.reading.metrics import accuracies, accuracy, coverage, right_counts
from cond_attention.reading.models.base import Logits, as_output
from cond_attention.reading.places import box_scores, point_scores
from cond_attention.runtime.console import Scores
from cond_attention.settings.models import build_model
from cond_attention.storage.spec import Spec

if TYPE_CHECKING:
    from cond_attention.data.prepared import Prepared


class Details(NamedTuple):
    logits: Logits
    stops: Bool[Array, " batch"]
    place: Any = None  # Where the first of two passes found the text.


class Reader(Predictor):
    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        super().__init__(spec, variables)
        self.module, self._compiled = self.build(), jax.jit(self._read)
        if spec.config.data.crop != "none":
            shape = "a square crop" if spec.config.data.crop == "square" else "a crop"
            self.advice = (
                f"This reader was trained on boxes: give it {shape} of the digits with a 15% "
                "margin on each side, not a whole photo."
            )

    def build(self, axis_name: str | None = None) -> Any:
        sizes = {
            "num_classes": len(self.spec.vocabulary) + 1,
            "length": self.config.data.max_length,
        }
        return build_model(self.config, **sizes, dtype=self.dtype, axis_name=axis_name)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        return self.module.init(key, self.blank_view(), False)

    def decode(self, inputs: Pixels) -> Decoded:
        return self._compiled(self.variables, inputs)

    def _read(self, variables: PyTree, pixels: Pixels) -> Decoded:
        views = jax.vmap(lambda image: centre_view(image, self.config.data.trim))(pixels)
        logits, attention, stops, _ = as_output(self.module.apply(variables, views, False))
        ids, log_p = most_probable(logits / self.config.model.temperature, stops)
        length = (ids < len(self.spec.vocabulary)).sum(axis=1)
        details = Details(logits.astype(float), jnp.full(len(ids), stops))
        return Decoded(ids, log_p, length, dict(attention), details)

    def run(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        found = super().run(inputs, pad_to)
        return list(map(self._as_typed, found)) if self.config.data.direction == "rtl" else found

    def _as_typed(self, decoded: Decoded) -> Decoded:
        def reordered(steps: np.ndarray) -> np.ndarray:
            return np.concatenate([steps[order], steps[len(order) :]])

        order = seen_order(self.join(self.tokens(decoded)))
        ids, log_p, maps = jax.tree.map(reordered, (decoded.ids, decoded.log_p, decoded.attention))
        return decoded._replace(ids=ids, log_p=log_p, attention=maps)

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        answer = super().answer(decoded, size)
        if not (size and self.config.locator.boxes and decoded.attention):
            return answer
        points = boxes.points(decoded.attention, int(decoded.length), self.seen(decoded, size))
        box = self.box(decoded, points, size)
        return answer._replace(box=boxes.inside(box, size), points=boxes.listed(points, size))

    def box(self, decoded: Decoded, points: np.ndarray, size: Size) -> Box:
        return boxes.around(points, boxes.LONE_HEIGHT * size[1])

    def scores(
        self, answers: Sequence[Answer], labels: Labels, truths: Sequence[Truth], quick: bool
    ) -> Scores:
        texts, confidences, *_, first_texts = zip(*answers, strict=True)
        wanted = [label for (label,) in labels]
        scores = accuracy(texts, wanted)
        if not quick:
            scores["coverage_at_98"] = coverage(texts, wanted, confidences, 0.98)
        if first_texts[0] is not None:
            scores["first_pass_accuracy"] = accuracy(first_texts, wanted)["sequence_accuracy"]
        located = [(a, true) for a, true in zip(answers, truths, strict=False) if a.box]
        if found := [(a.box, true.box, true.size) for a, true in located if true.box]:
            scores |= box_scores(*zip(*found, strict=True))
        if points := [(a.points, true.digits, true.size) for a, true in located if true.digits]:
            scores |= point_scores(*zip(*points, strict=True))
        return scores

    def resampled(self, answers: Sequence[Answer], labels: Labels) -> dict[str, np.ndarray]:
        counts = right_counts([answer.text for answer in answers], [label for (label,) in labels])
        return accuracies(resampled_sums(counts).T)

    def results(self, answers: Sequence[Answer], examples: "Prepared") -> list[dict[str, Any]]:
        return [
            {"file": name, "text": answer.text, "confidence": answer.confidence, "label": label}
            | ({"box": answer.box, "points": answer.points} if answer.box else {})
            for name, answer, (label,) in zip(examples.names, answers, examples.texts, strict=True)
        ]

    def mistakes(self, answers: Sequence[Answer], labels: Labels) -> list[int]:
        return [index for index, answer in enumerate(answers) if answer.text not in labels[index]]

    def stand_in_data(self) -> str:
        if self.config.data.path or not self.config.data.extra_rendered:
            return ""
        self.config.data.rendered = 2400
        return (
            "Numbers that the package renders, which are easier than photos; --data takes others."
        )
