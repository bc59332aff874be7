"""A trained reader of house numbers, meters, plates and the like."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree

from cond_attention.data.pixels.crops import Box, Size
from cond_attention.decoding.alignment import AlignedText, separators
from cond_attention.decoding.constraints import Constraint
from cond_attention.decoding.positions import end_scores, most_probable
from cond_attention.engine.predictor import (
    Answer,
    CropAndResize,
    Decoded,
    Entries,
    Predictor,
    Request,
    Search,
    Usage,
    input_shape,
    padded_size,
)
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Images, Pixels
from cond_attention.reading import boxes
from cond_attention.reading.decoding.constraints import constraint, describe_limits, example_pattern
from cond_attention.reading.decoding.direction import to_visual_order, visual_order
from cond_attention.reading.decoding.longer_texts import UNENDED, with_clear_end, with_spare_steps
from cond_attention.reading.decoding.word_prior import apply_word_prior, word_list
from cond_attention.reading.models.base import Logits, as_output, initialise, labels_argument
from cond_attention.reading.preprocessing import evaluation_inputs
from cond_attention.runtime import devices
from cond_attention.settings.models import build_model, find_registered
from cond_attention.storage.spec import Spec

# A text that is this much less probable than the unconstrained one is not in the image.
_LEAST_ODDS = math.log(0.01)


class Details(NamedTuple):
    logits: Logits
    stops: Bool[Array, " batch"]
    region: Any = None  # The region of a photo that was read, if a locator chose one.
    text: str | None = None  # What a search on the host chose, in place of the ids.
    unconstrained: tuple[str, float] | None = None  # As in `Answer`.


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
        trained_size = input_shape(self.config.data)[1:3]
        return build_model(
            self.config, **sizes, trained_size=trained_size, dtype=self.dtype, axis_name=axis_name
        )

    @functools.cached_property
    def _decoder(self) -> Any:
        is_built_in = find_registered(self.config.model.name).built_in
        return with_spare_steps(self.module, self.blank_input(), is_built_in)

    @property
    def _steps(self) -> int:
        """The most characters that it can give."""
        return getattr(self._decoder, "length", self.config.data.max_length)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        words = {"spelling": {"words": word_list()}} if self.config.model.spelling else {}
        return initialise(self.module, key, self.blank_input(), self.config.data.max_length) | words

    def module_inputs(self, inputs: Sequence[Any]) -> Images:
        return evaluation_inputs(jnp.stack(inputs), self.config.data.trim)

    def decode(self, inputs: Pixels) -> Decoded:
        return self._compiled(self.variables, inputs)

    def _read(self, variables: PyTree, pixels: Pixels) -> Decoded:
        images = evaluation_inputs(pixels, self.config.data.trim)
        result = self._decoder.apply(variables, images, False, **labels_argument(self.module, None))
        logits, attention, stops, *_ = as_output(result)
        if has_spare_steps := self._steps > self.config.data.max_length:
            logits = with_clear_end(logits, self.config.data.max_length)
        if bonus := self.config.model.spelling:
            logits = apply_word_prior(
                logits, variables["spelling"]["words"], self.spec.vocabulary, bonus
            )
        tempered = logits / self.config.model.temperature
        ids, log_p = most_probable(tempered, stops, self.config.data.no_text)
        length = (ids < len(self.spec.vocabulary)).sum(axis=1)
        if has_spare_steps:
            is_last = np.arange(self._steps) == self._steps - 1
            log_p += jnp.where(is_last & (length == self._steps)[:, None], UNENDED, 0.0)
        details = Details(logits.astype(float), jnp.full(len(ids), stops))
        return Decoded(ids, log_p, length, dict(attention), details)

    def usage(self) -> Usage:
        data, alphabet = self.config.data, tuple(self.spec.vocabulary)
        wants = "a photo" if self.config.locator.boxes else "a tight crop of one text"
        hint = f"{self.advice or f'Give it {wants}.'} It reads {describe_limits(alphabet, data.max_length)}"
        option = "pattern" if data.direction != "rtl" else ""
        return Usage("character", option, example_pattern(alphabet, data.max_length), hint)

    def with_constraint(self, pattern: str | None, lexicon: Entries | None) -> "Reader":
        if pattern is None and lexicon is None:
            return self
        reader = copy.copy(self)
        reader._fitting = constraint(self.spec, self._steps, pattern, lexicon)
        return reader

    def run(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        size = pad_to or padded_size(len(inputs), self.batch_size)
        found = devices.run_batch(self.decode, np.asarray(inputs), size)
        if self._fitting:
            found = [self._constrained(decoded, self._fitting) for decoded in found]
        return list(map(self._as_typed, found))

    def _constrained(self, free: Decoded, fitting: Constraint) -> Decoded:
        [best] = self._best(free, fitting, 1)
        # Any number of separators may be guessed, as long as each is likely enough on its own.
        guessed = separators(best.details.text) & (best.log_p[:-1] >= _LEAST_ODDS)
        if best.log_p.sum() - best.log_p[:-1][guessed].sum() - free.log_p.sum() >= _LEAST_ODDS:
            return best
        unconstrained = super().answer(self._as_typed(free))[:2]
        return best._replace(details=best.details._replace(unconstrained=unconstrained))

    def search(self, request: Request) -> Search:
        with_alternatives = self.alternatives(request)
        return lambda inputs: list(map(with_alternatives, self.run(inputs)))

    def alternatives(self, request: Request) -> Callable[[Decoded], list[Decoded]]:
        """Returns a function that lists the best result and then the next most probable texts."""
        if request.prefix or request.diverse:
            raise InputError("prefix and diverse are for captioners; a reader takes a pattern.")
        if request.top == 1:
            return lambda best: [best]
        fitting = self._fitting or constraint(self.spec, self._steps, None, None)

        def texts(best: Decoded) -> list[Decoded]:
            without_maps = best._replace(attention={})  # An alternative has none.
            found = map(self._as_typed, self._best(without_maps, fitting, request.top))
            return [best, *(x for x in found if self.tokens(x) != self.tokens(best))][: request.top]

        return texts

    def _best(self, decoded: Decoded, fitting: Constraint, count: int) -> list[Decoded]:
        logits = decoded.details.logits.astype(float) / self.config.model.temperature
        log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        ends = end_scores(log_p[:, -1], decoded.details.stops, self.config.data.no_text)

        def chosen(found: AlignedText) -> Decoded:
            """Each character keeps the map of the position at which it was read."""
            order = np.r_[found.positions, max(found.positions, default=-1) + 1 : len(log_p)]
            maps = {name: maps[order.astype(int)] for name, maps in decoded.attention.items()}
            details = decoded.details._replace(text=found.text)
            if self.config.data.max_length < len(log_p) <= max(found.positions, default=0) + 1:
                found.log_p[-1] += UNENDED
            return Decoded(decoded.ids, found.log_p, len(found.text), maps, details)  # type: ignore[arg-type]

        return list(map(chosen, fitting.best(log_p[:, :-1], ends, count)))

    def tokens(self, decoded: Decoded) -> list[str]:
        text = decoded.details.text
        return super().tokens(decoded) if text is None else list(text)

    def _as_typed(self, decoded: Decoded) -> Decoded:
        def reordered(steps: np.ndarray) -> np.ndarray:
            return np.concatenate([steps[order], steps[len(order) :]])

        if self.config.data.direction != "rtl":
            return decoded
        order = visual_order(text := self.join(self.tokens(decoded)))
        log_p, maps = jax.tree.map(reordered, (decoded.log_p, decoded.attention))
        details = decoded.details._replace(text=to_visual_order(text))
        return decoded._replace(log_p=log_p, attention=maps, details=details)

    def traced(self, crop: CropAndResize, size: Size) -> Decoded:
        return self.traced_in(None, crop)

    def traced_in(self, window: Box | None, crop: CropAndResize) -> Decoded:
        if self.config.data.direction == "rtl":
            raise InputError("data.direction=rtl puts the text in order outside the model")
        pixels = crop(window, self.config.data.height, self.config.data.width)
        return jax.tree.map(lambda x: x[0], self._read(self.variables, pixels))

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        return super().answer(decoded, size)._replace(unconstrained=decoded.details.unconstrained)

    def location(self, decoded: Decoded, size: Size) -> tuple[Box, boxes.Points] | None:
        if not (self.config.locator.boxes and decoded.attention):
            return None
        points = boxes.points(decoded.attention, decoded.length, self.attended_area(decoded, size))
        box = boxes.box_around(points, decoded.length, boxes.LONE_HEIGHT * size[1])
        return boxes.clip_to_image(box, size), points
