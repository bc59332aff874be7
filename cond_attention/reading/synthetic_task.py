"""The reading task for synthetic text, which is rendered from `data.corpus`."""

import functools
import math
from pathlib import Path
from typing import Any

import jax

from cond_attention.data.contents import folder_hash
from cond_attention.data.pixels.crops import Size
from cond_attention.data.records import Source, Split, digest, synthetic_source
from cond_attention.engine.stages import Stage
from cond_attention.engine.task import Batches, StageFunctions
from cond_attention.reading.decoding.word_prior import WordList, word_list
from cond_attention.reading.regions.finder import tile_size
from cond_attention.reading.synthetic.batches import Order, crop_batch, echoed, page_batch
from cond_attention.reading.synthetic.corpus import open_corpus
from cond_attention.reading.synthetic.crops import crop_record
from cond_attention.reading.task import Reading
from cond_attention.storage.files import absolute
from cond_attention.storage.spec import Spec

_RENDERER = Path(__file__).with_name("synthetic")
# A fixed sample of this many images stands in for the training set wherever that is described.
_SAMPLE_SIZE = 1200
# The widths of successive batches of lines, in multiples of `data.width`.
_WIDTH_CYCLE = (1, 2, 1, 4, 1, 2, 1, 8, 1, 2, 1, 4, 1, 2, 1, 1)


class SyntheticReading(Reading):
    """Trains a reader on images that are rendered anew for every batch."""

    def source(self, model: Spec | None = None) -> Source:
        """Returns the synthetic data, with real images for evaluation if `data.path` is set.

        The real training and validation splits are then both used for validation, and the real test
        split for testing.
        """
        if model:
            return super().source(model)
        corpus = self.config.data.corpus
        render = functools.partial(crop_record, corpus)
        code = digest(path.read_bytes() for path in sorted(_RENDERER.glob("*.py")))
        synthetic = synthetic_source(render, _SAMPLE_SIZE, code + folder_hash(absolute(corpus)))
        if not self.config.data.path:
            return synthetic
        real = super().source()

        def open_split(name: str) -> Split:
            if name == "validation":
                return Split(real.open("train").pieces + real.open("validation").pieces)
            return (synthetic if name == "train" else real).open(name)

        return real._replace(open=open_split)

    def words(self, inherited: WordList) -> WordList:
        """Returns the corpus's most frequent words, in place of the inherited list."""
        return word_list(open_corpus(self.config.data.corpus).words_by_frequency)

    def training_texts(self) -> list[str]:
        """Returns the texts of the sample, which holds crops even if the model reads pages."""
        return Reading.training_texts(self)

    def functions(self, model: Any, stage: Stage) -> StageFunctions:
        return super().functions(model, stage)._replace(batches=self.batches(model, stage))

    def batches(self, model: Any, stage: Stage) -> Batches:
        """Returns the function that renders a stage's batches as they are needed."""
        render, order = (
            (page_batch, self._pages) if stage.name == "locate" else (crop_batch, self._crops)
        )
        return functools.partial(echoed, render, order, echo=self.config.train.echo)

    def _crops(self, number: int) -> Order:
        """Describes a batch of crops. If the reader takes lines, the batches vary in width."""
        data = self.config.data
        width = data.width * (_WIDTH_CYCLE[number % len(_WIDTH_CYCLE)] if data.keep_aspect else 1)
        length = (
            min(data.max_length, 4 * width // data.height) if data.keep_aspect else data.max_length
        )
        order = self._order(number, (width, data.height))
        return order._replace(alphabet="".join(self.spec.vocabulary), length=length)

    def _pages(self, number: int) -> Order:
        return self._order(number, tile_size(self.config.locator))

    def _order(self, number: int, size: Size) -> Order:
        """Describes this host's part of a batch, which has as many pixels at any size."""
        config = self.config
        count = config.train.batch_size * config.data.width * config.data.height / math.prod(size)
        per_host = math.ceil(count / jax.device_count()) * jax.local_device_count()
        indices = range(jax.process_index() * per_host, (jax.process_index() + 1) * per_host)
        return Order(config.data.corpus, f"{config.seed} {number}", indices, size)
