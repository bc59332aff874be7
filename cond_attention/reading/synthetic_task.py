"""The reading task for synthetic text, which is rendered from `data.corpus`."""

import functools
from random import Random

import numpy as np

from cond_attention.data.contents import folder_hash
from cond_attention.data.pixels.crops import to_pixels
from cond_attention.data.records import Source, Split, synthetic_source
from cond_attention.engine.stages import Stage
from cond_attention.engine.task import Batch, StageFunctions
from cond_attention.reading.datasets.corpus import open_corpus
from cond_attention.reading.datasets.signs import sign, sign_record
from cond_attention.reading.decoding.word_prior import WordList, word_list
from cond_attention.reading.reader import Reader
from cond_attention.reading.task import Reading
from cond_attention.storage.files import absolute
from cond_attention.storage.spec import Spec

# A fixed sample of this many images stands in for the training set wherever that is described.
_SAMPLE_SIZE = 12_000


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
        render = functools.partial(sign_record, corpus)
        synthetic = synthetic_source(render, _SAMPLE_SIZE, folder_hash(absolute(corpus)))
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

    def functions(self, model: Reader, stage: Stage) -> StageFunctions:
        """Returns the stage's functions, with a loader that renders each batch."""
        data = self.config.data
        corpus = open_corpus(self.config.data.corpus)

        def load(step: int, indices: list[int]) -> Batch:
            signs = [sign(corpus, Random(f"{self.config.seed} {step} {i}")) for i in indices]
            boxes = np.zeros((len(signs), data.max_length, 4), np.float32)
            for row, rendered in zip(boxes, signs, strict=True):
                row[: len(rendered.boxes)] = rendered.boxes
            pixels = np.stack(
                [to_pixels(example.image, data.height, data.width) for example in signs]
            )
            return {
                "inputs": pixels,
                "labels": self.encoded([example.text for example in signs]),
                "boxes": boxes,
            }

        return super().functions(model, stage)._replace(load=load)
