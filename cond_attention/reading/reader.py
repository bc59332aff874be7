"""A trained reader of house numbers, meters, plates and the like."""

import copy
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree

from cond_attention.data.crops import Box, Size
from cond_attention.data.records import Labels, Truth
from cond_attention.decoding.constraints import Constraint
from cond_attention.decoding.positions import end_scores, most_probable
from cond_attention.engine.bootstrap import resampled_sums
from cond_attention.engine.predictor import (
    Answer,
    Decoded,
    Entries,
    Look,
    Predictor,
    Request,
    Search,
)
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Pixels
from cond_attention.reading import boxes
from cond_attention.reading.augment import centre_view
from cond_attention.reading.direction import as_seen, seen_order
from cond_attention.reading.limits import constraint
from cond_attention.reading.metrics import accuracies, accuracy, deployment_scores, right_counts
from cond_attention.reading.models.base import Logits, as_output
from cond_attention.reading.places import box_scores, point_scores
from cond_attention.reading.spelling import leaning, word_list
from cond_attention.runtime.console import Scores
from cond_attention.settings.models import build_model
from cond_attention.storage.spec import Spec

if TYPE_CHECKING:
    from cond_attention.data.prepared import Prepared


class Details(NamedTuple):
    logits: Logits
    stops: Bool[Array, " batch"]
    place: Any = None  # Where the first of two passes found the text.
    text: str | None = None  # What a search on the host chose, in place of the ids.


class Reader(Predictor):
    _fitting: Constraint | None = None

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
        words = {"spelling": {"words": word_list()}} if self.config.model.spelling else {}
        return self.module.init(key, self.blank_view(), False) | words

    def decode(self, inputs: Pixels) -> Decoded:
        return self._compiled(self.variables, inputs)

    def _read(self, variables: PyTree, pixels: Pixels) -> Decoded:
        views = jax.vmap(lambda image: centre_view(image, self.config.data.trim))(pixels)
        logits, attention, stops, *_ = as_output(self.module.apply(variables, views, False))
        if bonus := self.config.model.spelling:
            logits = leaning(logits, variables["spelling"]["words"], self.spec.vocabulary, bonus)
        tempered = logits / self.config.model.temperature
        ids, log_p = most_probable(tempered, stops, self.config.data.no_text)
        length = (ids < len(self.spec.vocabulary)).sum(axis=1)
        details = Details(logits.astype(float), jnp.full(len(ids), stops))
        return Decoded(ids, log_p, length, dict(attention), details)

    def limited(self, pattern: str | None, lexicon: Entries | None) -> "Reader":
        if pattern is None and lexicon is None:
            return self
        reader = copy.copy(self)
        reader._fitting = constraint(self.spec, pattern, lexicon)
        return reader

    def run(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        found = super().run(inputs, pad_to)
        if self._fitting:
            found = [self._best(decoded, self._fitting, 1)[0] for decoded in found]
        return list(map(self._as_typed, found))

    def search(self, request: Request) -> Search:
        if request.prefix or request.diverse:
            raise InputError("prefix and diverse are for captioners; a reader takes a pattern.")
        if request.top == 1:
            return lambda inputs: [[decoded] for decoded in self.run(inputs)]
        fitting = self._fitting or constraint(self.spec, None, None)

        def texts(best: Decoded) -> list[Decoded]:
            found = map(self._as_typed, self._best(best, fitting, request.top))
            return [best, *(x for x in found if self.tokens(x) != self.tokens(best))][: request.top]

        return lambda inputs: list(map(texts, self.run(inputs)))

    def _best(self, decoded: Decoded, fitting: Constraint, count: int) -> list[Decoded]:
        logits = decoded.details.logits.astype(float) / self.config.model.temperature
        log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        ends = end_scores(log_p[:, -1], decoded.details.stops, self.config.data.no_text)

        def chosen(text: str, own: np.ndarray) -> Decoded:
            steps = np.r_[own, ends[len(text)], np.zeros(len(log_p))][: len(log_p)]
            details = decoded.details._replace(text=text)
            return decoded._replace(log_p=steps, length=len(text), details=details)  # type: ignore[arg-type]

        return list(itertools.starmap(chosen, fitting.best(log_p[:, :-1], ends, count)))

    def tokens(self, decoded: Decoded) -> list[str]:
        text = decoded.details.text
        return super().tokens(decoded) if text is None else list(text)

    def _as_typed(self, decoded: Decoded) -> Decoded:
        def reordered(steps: np.ndarray) -> np.ndarray:
            return np.concatenate([steps[order], steps[len(order) :]])

        if self.config.data.direction != "rtl":
            return decoded
        order = seen_order(text := self.join(self.tokens(decoded)))
        log_p, maps = jax.tree.map(reordered, (decoded.log_p, decoded.attention))
        details = decoded.details._replace(text=as_seen(text))
        return decoded._replace(log_p=log_p, attention=maps, details=details)

    def traced(self, look: Look, size: Size) -> Decoded:
        return self.traced_in(None, look)

    def traced_in(self, window: Box | None, look: Look) -> Decoded:
        if self.config.data.direction == "rtl":
            raise InputError("data.direction=rtl puts the text in order outside the model")
        pixels = look(window, self.config.data.height, self.config.data.width)
        return jax.tree.map(lambda x: x[0], self._read(self.variables, pixels))

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        answer = super().answer(decoded, size)
        if not (size and decoded.length and (found := self.located(decoded, size))):
            return answer
        box: Any = tuple(map(float, found[0]))
        return answer._replace(box=box, points=boxes.listed(found[1][: decoded.length], size))

    def located(self, decoded: Decoded, size: Size) -> tuple[Box, boxes.Points] | None:
        if not (self.config.locator.boxes and decoded.attention):
            return None
        points = boxes.points(decoded.attention, decoded.length, self.seen(decoded, size))
        return boxes.inside(self.box(decoded, points, size), size), points

    def box(self, decoded: Decoded, points: boxes.Points, size: Size) -> Box:
        return boxes.around(points, decoded.length, boxes.LONE_HEIGHT * size[1])

    def scores(
        self, answers: Sequence[Answer], labels: Labels, truths: Sequence[Truth], quick: bool
    ) -> Scores:
        texts, confidences, *_, first_texts = zip(*answers, strict=True)
        wanted = [label for (label,) in labels]
        scores = accuracy(texts, wanted)
        if not quick:
            scores |= deployment_scores(texts, wanted, confidences)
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
