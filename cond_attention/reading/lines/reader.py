"""The predictor that reads one line of text, of any length and in any orientation."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from cond_attention.data.pixels.crops import Size, to_pixels
from cond_attention.data.records import chunks
from cond_attention.decoding.alignment import LIKELY_GUESS, separators
from cond_attention.decoding.constraints import Constraint, Lexicon
from cond_attention.engine.inputs import Inputs
from cond_attention.engine.predictor import CropAndResize, Decoded, Predictor
from cond_attention.layers.shapes import Images
from cond_attention.reading.alphabet import UNKNOWN
from cond_attention.reading.lines.widths import (
    TALL,
    fitting_width,
    max_aspect,
    widths_of,
    widths_to_try,
)
from cond_attention.reading.reader import Details, Reader
from cond_attention.runtime import devices

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

MAX_LENGTH = 100  # Any line reader can give this many characters, whatever it was trained on.
_PIXELS_PER_STEP = 5  # No legible character is narrower than this in the reader's input.
_CERTAIN = 60.0  # A lead of this much makes a class certain after the softmax.
_CLEAR = 0.94  # A reading with this `Details.clarity` is not tried at another width.
_WIDE = 1.6  # An image that is wider than this is never read sideways.
# The other orientations are tried if the image is at least this likely to be unreadable as it is.
_MIN_DOUBT = 0.03
_TURNING_ODDS = 0.3  # A turned reading counts for less, so the upright one wins if both are good.


class LineReader(Reader):
    """Reads a crop at the width that its shape calls for, and turns it if it is not upright.

    The model answers `UNKNOWN` to a text that is upside down or sideways. A column of upright
    characters is turned anticlockwise, and the model has learnt to read them lying on their sides.
    """

    max_pending_images = 64

    def preprocess(self, image: Image.Image) -> Image.Image:
        """Shrinks a large image, so that a batch of them fits in memory."""
        return image.reduce(max(min(image.size) // (4 * self.config.data.height), 1))

    def inputs(self, examples: "Prepared", cache: bool = True) -> Inputs:
        return lambda indices: list(map(self.preprocess, examples.pictures(indices)))

    def module_inputs(self, inputs: Sequence[Image.Image]) -> Images:
        """Returns one batch, at the width of the widest image."""
        width = max(self.width_for(image.size) for image in inputs)
        return super().module_inputs([to_pixels(x, self.config.data.height, width) for x in inputs])

    def width_for(self, size: Size) -> int:
        return fitting_width(
            size[0] / size[1], self.config.data.height, widths_of(self.config.data)
        )

    @property
    def max_length(self) -> int:
        return max(self.config.data.max_length, MAX_LENGTH)

    def steps_for(self, width: int) -> int:
        """Returns a number of steps that leaves some to spare after any text of this width."""
        return min(width * self.config.data.height // 32 // _PIXELS_PER_STEP, self.max_length + 2)

    def _module_for(self, width: int) -> Any:
        return self.module.clone(length=self.steps_for(width))

    def _has_spare_steps(self, steps: int) -> bool:
        return True

    @property
    def _max_steps(self) -> int:
        return self.max_length + 2

    def unconstrained(self, inputs: Iterable[Image.Image], pad_to: int = 0) -> list[Decoded]:
        """Reads each image as it is, and then in other orientations if that is worth trying."""
        images = list(inputs)
        best = self.read_turned([(image, 0) for image in images])
        retries = [
            (index, turn)
            for index, (image, decoded) in enumerate(zip(images, best, strict=True))
            for turn in self._other_turns(image.size, decoded)
        ]
        turned = self.read_turned([(images[index], turn) for index, turn in retries])
        for (index, _), decoded in zip(retries, turned, strict=True):
            best[index] = max(best[index], decoded, key=self._merit)
        return best

    def read_turned(self, views: Sequence[tuple[Image.Image, int]]) -> list[Decoded]:
        """Reads each image after turning it anticlockwise by a number of right angles.

        The attention maps are turned back, so that they lie over the image as it was given.
        """
        images = [image.rotate(90 * turn, expand=True) if turn else image for image, turn in views]
        widths = [self._widths_to_try(image.size) for image in images]
        best = self._read_at({index: (x, widths[index].pop(0)) for index, x in enumerate(images)})
        while again := {
            index: (image, widths[index].pop(0))
            for index, image in enumerate(images)
            if widths[index] and best[index].details.clarity < _CLEAR
        }:
            for index, decoded in self._read_at(again).items():
                best[index] = max(best[index], decoded, key=lambda x: x.details.clarity)
        return [_turned_back(best[index], turn) for index, (_, turn) in enumerate(views)]

    def _widths_to_try(self, size: Size) -> list[int]:
        if not self.config.data.try_widths:
            return [self.width_for(size)]
        return widths_to_try(size[0] / size[1], self.config.data)

    def _read_at(self, jobs: Mapping[int, tuple[Image.Image, int]]) -> dict[int, Decoded]:
        """Reads each image at its width, and returns the results under the same keys."""
        height = self.config.data.height
        pixels = {index: to_pixels(image, height, width) for index, (image, width) in jobs.items()}
        if not devices.accelerated():  # A batch saves a CPU little, and is one more shape.
            return {index: devices.run_alone(self.decode, x) for index, x in pixels.items()}
        results: dict[int, Decoded] = {}
        for width in {width for _, width in jobs.values()}:
            size = math.ceil(64 * self.config.data.width / width)
            for indices in chunks([index for index in jobs if jobs[index][1] == width], size):
                batch = np.stack([pixels[index] for index in indices])
                results.update(
                    zip(indices, devices.run_batch(self.decode, batch, size), strict=True)
                )
        return results

    def for_export(self) -> dict[float, Predictor]:
        widths = widths_of(self.config.data)
        aspects = [*(max_aspect(width, self.config.data.height) for width in widths[:-1]), math.inf]
        return {
            aspect: _AtOneWidth(self, width) for aspect, width in zip(aspects, widths, strict=True)
        }

    def certain(self, character: str | None) -> Float[np.ndarray, "1 classes"]:
        """Returns the logits of one step that is sure of a character, or of the end for None."""
        return _CERTAIN * np.array([[name == character for name in (*self.spec.vocabulary, None)]])

    def fits(self, logits: Float[np.ndarray, "steps classes"]) -> bool:
        """Returns whether the constraint allows a text that these steps plausibly show.

        A pattern's symbols must be there. Otherwise a search for amounts would find every date.
        """
        steps = np.concatenate([logits, self.certain(None)])[: self._max_steps]
        tempered = steps / self.config.model.temperature
        log_p = tempered.max(axis=1) - np.logaddexp.reduce(tempered, axis=1)
        free = Decoded(steps.argmax(axis=1), log_p, len(logits), {}, Details(steps, True))
        best = self.with_constraint_applied(free)
        if best.details.unconstrained or isinstance(self._constraint, Lexicon):
            return not best.details.unconstrained
        text = np.array(self.tokens(best), str)
        symbols = separators(text.tolist()) & (text != " ")
        return bool((best.log_p[:-1][symbols] > LIKELY_GUESS).all())

    def _best_texts(self, decoded: Decoded, allowed: Constraint, count: int) -> list[Decoded]:
        """Adds steps that know nothing, if every allowed text is too long for a narrow image."""
        if texts := super()._best_texts(decoded, allowed, count):
            return texts
        padding = (0, self._max_steps - len(decoded.details.logits))
        maps = {
            name: np.pad(x, [padding, (0, 0), (0, 0)], "edge")
            for name, x in decoded.attention.items()
        }
        details = decoded.details._replace(logits=np.pad(decoded.details.logits, [padding, (0, 0)]))
        return super()._best_texts(
            decoded._replace(attention=maps, details=details), allowed, count
        )

    def doubt(self, decoded: Decoded) -> float:
        """Returns the probability that the model finds the image unreadable from its first step."""
        if UNKNOWN not in self.spec.vocabulary:
            return 0.0
        logits = decoded.details.logits[0]
        return math.exp(logits[self.spec.vocabulary.index(UNKNOWN)] - np.logaddexp.reduce(logits))

    def _other_turns(self, size: Size, upright: Decoded) -> tuple[int, ...]:
        aspect = size[0] / size[1]
        if aspect >= TALL and self.doubt(upright) < _MIN_DOUBT:
            return ()
        return (2,) if aspect > _WIDE else (1, 3) if aspect < TALL / 2 else (1, 2, 3)

    def _merit(self, decoded: Decoded) -> float:
        """Scores a reading against those of the same image in other orientations."""
        merit = float(self.confidence(self.finished(decoded)))
        if decoded.details.turn:
            return merit * _TURNING_ODDS * min(int(decoded.length), 3) ** 2 / 4
        return merit if decoded.length else 0.2 * merit


class _AtOneWidth(LineReader):
    """Reads every image upright and at one width, as one branch of an exported graph does."""

    def __init__(self, reader: LineReader, width: int) -> None:
        super().__init__(reader.spec, reader.variables)
        self._width = width

    def preprocess(self, image: Image.Image) -> Image.Image:
        return image

    def width_for(self, size: Size) -> int:
        return self._width

    def _widths_to_try(self, size: Size) -> list[int]:
        return [self._width]

    def _other_turns(self, size: Size, upright: Decoded) -> tuple[int, ...]:
        return ()

    def decode_for_export(self, crop: CropAndResize, size: Size) -> Decoded:
        return self.decode_pixels_for_export(crop(None, self.config.data.height, self._width))


def _turned_back(decoded: Decoded, turn: int) -> Decoded:
    maps = {name: np.rot90(maps, -turn, axes=(1, 2)) for name, maps in decoded.attention.items()}
    return decoded._replace(attention=maps, details=decoded.details._replace(turn=turn))
