"""The task of training a reader of lines, which keeps each image's aspect ratio."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jaxtyping import PyTree
from PIL import Image

from cond_attention.data.records import RecordFormat, chunks, digest
from cond_attention.engine.predictor import Predictor
from cond_attention.engine.stages import Stage
from cond_attention.engine.task import Batches, StageFunctions
from cond_attention.errors import InputError
from cond_attention.reading.lines.batches import Lines, line_batches
from cond_attention.reading.lines.reader import LineReader
from cond_attention.reading.lines.widths import TALL
from cond_attention.reading.task import Reading
from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec

# A CPU trains a quarter faster on parts of a batch with this many pixels, which fit in its cache.
# The gradient is the same, unless the model has batch norm.
_CACHED_PIXELS = 16 * 32 * 128


class LineReading(Reading):
    """Trains a `LineReader` on crops of any length."""

    box_crop = "line"

    def predictor(self, spec: Spec, variables: PyTree = None) -> Predictor:
        return LineReader(spec, variables)

    @property
    def record_format(self) -> RecordFormat:
        """Stores images at their own sizes, since each is read at a width of its own."""
        return super().record_format._replace(shape=None)

    def starting_variables(self, random: PyTree) -> PyTree:
        module = LineReader(self.spec).module
        if not getattr(module, "reads_any_length", False) or self.config.data.trim:
            raise InputError(
                "data.keep_aspect needs data.trim=0, and a model whose weights fit any width and "
                "length, as those of the config `reader` do; or set data.keep_aspect=False."
            )
        return super().starting_variables(random)

    def prepare(self, initial_spec: Spec | None = None) -> None:
        self._initial_spec = initial_spec
        super().prepare(initial_spec)

    def inherited_alphabet(self) -> Sequence[str]:
        """Returns the alphabet of the line reader that training starts from, if there is one."""
        spec = self._initial_spec
        return spec.vocabulary if spec and spec.config.data.get("keep_aspect") else ()

    def functions(self, model: Any, stage: Stage) -> StageFunctions:
        functions = super().functions(model, stage)._replace(batches=self.batches(model, stage))
        if devices.accelerated() or not self.config.model.get("layer_norm"):
            return functions
        per_device = self.config.train.batch_size // jax.device_count()
        pixels = per_device * self.config.data.height * self.config.data.width
        return functions._replace(
            micro_batches=2 ** max(round(math.log2(pixels / _CACHED_PIXELS)), 0)
        )

    def batches(self, model: Any, stage: Stage) -> Batches:
        return line_batches(self.lines(model), self.spec.vocabulary, self.config)

    def lines(self, model: LineReader) -> Lines:
        """Returns the usable training crops. Each tall one is turned as the model would turn it."""
        train = self.prepared["train"]
        texts = [self._texts[index] for index in self.usable]
        aspects = [train.sizes[index][0] / train.sizes[index][1] for index in self.usable]
        turns: dict[int, int] = {}
        tall = [i for i, text in enumerate(texts) if len(text) > 1 and aspects[i] < TALL]
        for chunk in chunks(tall, model.batch_size):
            readings = model.unconstrained(train.pictures([self.usable[i] for i in chunk]))
            turns |= {
                i: 3 if x.details.turn == 3 else 1 for i, x in zip(chunk, readings, strict=True)
            }

        def pictures(indices: Sequence[int]) -> Iterator[Image.Image]:
            stored = train.pictures([self.usable[i] for i in indices])
            for index, picture in zip(indices, stored, strict=True):
                yield picture.rotate(90 * turns.get(index, 0), expand=True)

        aspects = [1 / aspect if i in turns else aspect for i, aspect in enumerate(aspects)]
        return Lines(digest([(train.key, self.usable, turns)]), texts, aspects, pictures)
