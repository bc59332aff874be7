"""A reader's task in which every training image is drawn anew, from `data.corpus`."""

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

_SAMPLE = 12_000  # Stands for the training images wherever they are described.


class SyntheticReading(Reading):
    def source(self, model: Spec | None = None) -> Source:
        """All of `data.path` but its test split is for validation."""
        if model:
            return super().source(model)
        draw = functools.partial(sign_record, corpus := self.config.data.corpus)
        drawn = synthetic_source(draw, _SAMPLE, folder_hash(absolute(corpus)))
        if not self.config.data.path:
            return drawn
        real = super().source()

        def open_split(name: str) -> Split:
            if name == "validation":
                return Split(real.open("train").pieces + real.open("validation").pieces)
            return (drawn if name == "train" else real).open(name)

        return real._replace(open=open_split)

    def words(self, inherited: WordList) -> WordList:
        return word_list(open_corpus(self.config.data.corpus).words_by_frequency)

    def functions(self, model: Reader, stage: Stage) -> StageFunctions:
        data, corpus = self.config.data, open_corpus(self.config.data.corpus)

        def load(step: int, indices: list[int]) -> Batch:
            signs = [sign(corpus, Random(f"{self.config.seed} {step} {i}")) for i in indices]
            boxes = np.zeros((len(signs), data.max_length, 4), np.float32)
            for row, drawn in zip(boxes, signs, strict=True):
                row[: len(drawn.boxes)] = drawn.boxes
            pixels = np.stack([to_pixels(x.image, data.height, data.width) for x in signs])
            return {
                "inputs": pixels,
                "labels": self.encoded([x.text for x in signs]),
                "boxes": boxes,
            }

        return super().functions(model, stage)._replace(load=load)
