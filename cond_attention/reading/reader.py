"""The predictor that runs a trained reader of house numbers, meters, plates and the like."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from cond_attention.data.pixels.crops import Box, Size
from cond_attention.decoding.alignment import AlignedText, separators
from cond_attention.decoding.constraints import Constraint
from cond_attention.decoding.positions import end_scores, most_probable, until_probable_end
from cond_attention.engine.predictor import (
    Answer,
    CropAndResize,
    Decoded,
    Entries,
    Located,
    Predictor,
    Request,
    Search,
    Usage,
    input_shape,
    run_padded,
)
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Images, Pixels
from cond_attention.reading import boxes
from cond_attention.reading.alphabet import UNKNOWN
from cond_attention.reading.decoding.constraints import constraint, describe_limits, example_pattern
from cond_attention.reading.decoding.direction import to_visual_order, visual_order
from cond_attention.reading.decoding.longer_texts import (
    TRUNCATION_PENALTY,
    with_clear_end,
    with_spare_steps,
)
from cond_attention.reading.decoding.word_prior import apply_word_prior, word_list
from cond_attention.reading.models.base import Logits, as_output, initialise, labels_argument
from cond_attention.reading.preprocessing import evaluation_inputs
from cond_attention.settings.models import build_model, find_registered
from cond_attention.storage.spec import Spec

# A constrained text is rejected if it is over 100 times less probable than the unconstrained one.
_MIN_LOG_ODDS = math.log(0.01)
# This is added to the log-probability of `UNKNOWN`, since a text that has it is never right.
UNKNOWN_PENALTY = math.log(0.01)


class Details(NamedTuple):
    """The reader's own part of a result, which is kept in `Decoded.details`."""

    logits: Float[Any, "*batch length classes"]
    stops: Bool[Any, " batch"]
    region: Any = None  # The region of a photo that was read, if a locator chose one.
    text: str | None = None  # The text from a search on the host, which overrides the ids.
    unconstrained: tuple[str, float] | None = None  # As in `Answer`.
    turn: Any = 0  # The image was read after this many quarter turns anticlockwise.
    # The geometric mean of the characters' probabilities, with `data.try_widths`. It leaves out the
    # word prior, which would favour a reading that overlooks an accent or a digit.
    clarity: Any = None


class Reader(Predictor):
    """Reads the text in a cropped image, optionally constrained by a pattern or a lexicon."""

    _constraint: Constraint | None = None

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        super().__init__(spec, variables)
        self.module = self.build()
        self._compiled = self.jit(self._read)
        if spec.config.data.crop != "none":
            shape = "a square crop" if spec.config.data.crop == "square" else "a crop"
            self.advice = (
                f"This reader was trained on boxes: give it {shape} of the digits with a 15% "
                "margin on each side, not a whole photo."
            )

    def build(self, axis_name: str | None = None) -> Any:
        """Builds the Flax module, whose batch norm averages over the device axis `axis_name`."""
        sizes = {
            "num_classes": len(self.spec.vocabulary) + 1,
            "length": self.config.data.max_length,
        }
        trained_size = input_shape(self.config.data)[1:3]
        return build_model(
            self.config, **sizes, trained_size=trained_size, dtype=self.dtype, axis_name=axis_name
        )

    @functools.cached_property
    def _inference_module(self) -> Any:
        """The module that is used for decoding, which may run more steps than `module`."""
        is_built_in = find_registered(self.config.model.name).built_in
        return with_spare_steps(self.module, self.blank_input(), is_built_in)

    def _module_for(self, width: int) -> Any:
        """Returns the module that decodes images of this width."""
        return self._inference_module

    def _has_spare_steps(self, steps: int) -> bool:
        """Returns whether a text should end before these steps do, or else may be cut short."""
        return steps > self.config.data.max_length

    @property
    def max_length(self) -> int:
        """The length of the longest text that the reader is meant for."""
        return self.config.data.max_length

    @property
    def _max_steps(self) -> int:
        """The maximum number of characters that this reader can give."""
        return getattr(self._inference_module, "length", self.config.data.max_length)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        words = {"spelling": {"words": word_list()}} if self.config.model.spelling else {}
        return initialise(self.module, key, self.blank_input(), self.config.data.max_length) | words

    def module_inputs(self, inputs: Sequence[Any]) -> Images:
        return evaluation_inputs(jnp.stack(inputs), self.config.data.trim)

    def decode(self, inputs: Pixels) -> Decoded:
        """Runs the compiled, unconstrained decoding on a batch of pixels."""
        return self._compiled(self.variables, inputs)

    def _read(self, variables: PyTree, pixels: Pixels) -> Decoded:
        """Returns the most probable text for each image, using only JAX."""
        images = evaluation_inputs(pixels, self.config.data.trim)
        result = self._module_for(pixels.shape[2]).apply(
            variables, images, False, **labels_argument(self.module, None)
        )
        logits, attention, stops, *_ = as_output(result)
        if self._has_spare_steps(logits.shape[1]) and not self.config.data.keep_aspect:
            logits = with_clear_end(logits, self.config.data.max_length)
        clarity = None
        if self.config.data.try_widths:
            _, log_p, length = self._most_probable(logits, stops)
            clarity = jnp.exp(log_p.sum(axis=1) / (length + 1))
        if bonus := self.config.model.spelling:
            logits = apply_word_prior(
                logits, variables["spelling"]["words"], self.spec.vocabulary, bonus
            )
        ids, log_p, length = self._most_probable(logits, stops)
        details = Details(
            logits.astype(float), jnp.full(len(ids), stops), turn=0 * length, clarity=clarity
        )
        return Decoded(ids, log_p, length, dict(attention), details)

    def _most_probable(self, logits: Logits, stops: bool) -> tuple[Array, Array, Array]:
        """Returns the best text's ids, their log-probabilities and its length, for each image."""
        steps = logits.shape[1]
        tempered = logits / self.config.model.temperature
        if stops and self.config.data.keep_aspect:
            ids, log_p = until_probable_end(tempered, self.config.data.no_text)
        else:
            ids, log_p = most_probable(tempered, stops, self.config.data.no_text)
        length = (ids < len(self.spec.vocabulary)).sum(axis=1)
        if self._has_spare_steps(steps):
            is_cut_short = (np.arange(steps) == steps - 1) & (length == steps)[:, None]
            log_p += jnp.where(is_cut_short, TRUNCATION_PENALTY, 0.0)
        return ids, log_p, length

    def usage(self) -> Usage:
        data = self.config.data
        alphabet = tuple(self.spec.vocabulary)
        expected_input = "a photo" if self.config.locator.boxes else "a tight crop of one text"
        advice = self.advice or f"Give it {expected_input}."
        hint = f"{advice} It reads {describe_limits(alphabet, self.max_length)}"
        option = "pattern" if data.direction != "rtl" else ""
        return Usage("character", option, example_pattern(alphabet, data.max_length), hint)

    @property
    def is_constrained(self) -> bool:
        return self._constraint is not None

    def with_constraint(self, pattern: str | None, lexicon: Entries | None) -> Self:
        if pattern is None and lexicon is None:
            return self
        reader = copy.copy(self)
        reader._constraint = constraint(self.spec, self._max_steps, pattern, lexicon)
        return reader

    def run(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        return list(map(self.with_constraint_applied, self.unconstrained(inputs, pad_to)))

    def unconstrained(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        """Returns the model's own result for each input, for `with_constraint_applied`."""
        return run_padded(self.decode, inputs, self.batch_size, pad_to)

    def with_constraint_applied(self, decoded: Decoded) -> Decoded:
        """Returns the finished result, which fits the constraint if there is one."""
        return self.finished(
            self._constrained(decoded, self._constraint) if self._constraint else decoded
        )

    def finished(self, decoded: Decoded) -> Decoded:
        """Lowers the probability of unknown characters, and puts the text in its logical order."""
        unknown = [index for index, token in enumerate(self.tokens(decoded)) if token == UNKNOWN]
        log_p = decoded.log_p + UNKNOWN_PENALTY * np.isin(np.arange(len(decoded.log_p)), unknown)
        return self._in_logical_order(decoded._replace(log_p=log_p) if unknown else decoded)

    def _constrained(self, decoded: Decoded, allowed: Constraint) -> Decoded:
        """Returns the best text that the constraint allows, given the unconstrained result.

        If that text is far less probable than the unconstrained one, its details also hold the
        unconstrained text and confidence, which marks it as rejected.
        """
        [best] = self._best_texts(decoded, allowed, 1)
        # Separators that are each plausible on their own are left out of the test for rejection.
        guessed = separators(best.details.text) & (best.log_p[:-1] >= _MIN_LOG_ODDS)
        if best.log_p.sum() - best.log_p[:-1][guessed].sum() - decoded.log_p.sum() >= _MIN_LOG_ODDS:
            return best
        unconstrained = super().answer(self.finished(decoded))[:2]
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
        allowed = self._constraint or constraint(self.spec, self._max_steps, None, None)

        def with_alternatives(best: Decoded) -> list[Decoded]:
            without_maps = best._replace(attention={})  # Alternatives have no attention maps.
            candidates = map(self.finished, self._best_texts(without_maps, allowed, request.top))
            # A doubtful line's first words, on their own, may be more probable than all of it.
            others = [
                other
                for other in candidates
                if self.tokens(other) != self.tokens(best)
                and other.log_p.sum() < best.log_p.sum() + 1e-3
            ]
            return [best, *others][: request.top]

        return with_alternatives

    def _best_texts(self, decoded: Decoded, allowed: Constraint, count: int) -> list[Decoded]:
        """Returns up to `count` texts that the constraint allows, the most probable first."""
        logits = decoded.details.logits.astype(float) / self.config.model.temperature
        log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        ends = end_scores(log_p[:, -1], decoded.details.stops, self.config.data.no_text)

        def to_decoded(aligned: AlignedText) -> Decoded:
            """Builds a result in which each character has the map of the step that read it."""
            order = np.r_[aligned.positions, max(aligned.positions, default=-1) + 1 : len(log_p)]
            maps = {name: maps[order.astype(int)] for name, maps in decoded.attention.items()}
            details = decoded.details._replace(text=aligned.text)
            uses_last_step = max(aligned.positions, default=0) + 1 >= len(log_p)
            if uses_last_step and self._has_spare_steps(len(log_p)):
                aligned.log_p[-1] += TRUNCATION_PENALTY
            return Decoded(decoded.ids, aligned.log_p, len(aligned.text), maps, details)

        return list(map(to_decoded, allowed.best(log_p[:, :-1], ends, count)))

    def tokens(self, decoded: Decoded) -> list[str]:
        text = decoded.details.text
        return super().tokens(decoded) if text is None else list(text)

    def _in_logical_order(self, decoded: Decoded) -> Decoded:
        """Reorders a right-to-left result from visual order into the order in which it is typed."""

        def reordered(steps: np.ndarray) -> np.ndarray:
            return np.concatenate([steps[order], steps[len(order) :]])

        if self.config.data.direction != "rtl":
            return decoded
        text = self.join(self.tokens(decoded))
        order = visual_order(text)
        log_p, maps = jax.tree.map(reordered, (decoded.log_p, decoded.attention))
        details = decoded.details._replace(text=to_visual_order(text))
        return decoded._replace(log_p=log_p, attention=maps, details=details)

    def decode_for_export(self, crop: CropAndResize, size: Size) -> Decoded:
        return self.decode_window_for_export(None, crop)

    def decode_window_for_export(self, window: Box | None, crop: CropAndResize) -> Decoded:
        """Decodes one window of an image, using only JAX so that it can be exported."""
        return self.decode_pixels_for_export(
            crop(window, self.config.data.height, self.config.data.width)
        )

    def decode_pixels_for_export(self, pixels: Pixels) -> Decoded:
        if self.config.data.direction == "rtl":
            raise InputError("data.direction=rtl puts the text in order outside the model")
        decoded = jax.tree.map(lambda x: x[0], self._read(self.variables, pixels))
        if UNKNOWN not in self.spec.vocabulary:
            return decoded
        is_unknown = decoded.ids == self.spec.vocabulary.index(UNKNOWN)
        return decoded._replace(log_p=decoded.log_p + UNKNOWN_PENALTY * is_unknown)

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        return super().answer(decoded, size)._replace(unconstrained=decoded.details.unconstrained)

    def regions(self, decoded: Decoded, size: Size) -> list[Located]:
        return [
            x._replace(corners=np.roll(x.corners, -decoded.details.turn, axis=0))
            for x in one_region(self, decoded, size)
        ]

    def location(self, decoded: Decoded, size: Size) -> tuple[Box, boxes.Points] | None:
        box_around = functools.partial(boxes.box_around, lone_height=boxes.LONE_HEIGHT * size[1])
        return text_location(self, decoded, size, box_around)


def one_region(model: Predictor, decoded: Decoded, size: Size) -> list[Located]:
    """Returns the region of a model that reads one text: its box, or else the whole image."""
    if not decoded.length:
        return []
    location = model.location(decoded, size)
    return [
        Located(np.array((location[0] if location else Box(0, 0, *size)).corners, float), decoded)
    ]


def text_location(
    model: Predictor, decoded: Decoded, size: Size, box_for: Callable[[boxes.Points, Any], Box]
) -> tuple[Box, boxes.Points] | None:
    """Returns the text's box and each step's attention point, if the config asks for them.

    `box_for` makes the box from those points and the text's length.
    """
    if not (model.config.locator.boxes and decoded.attention):
        return None
    points = boxes.points(decoded.attention, decoded.length, model.attended_area(decoded, size))
    return boxes.clip_to_image(box_for(points, decoded.length), size), points
