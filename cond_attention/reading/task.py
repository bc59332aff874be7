"""The reading task: its data, with the settings that are taken from it, and its loss."""

import contextlib
import itertools
import statistics
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cond_attention.data.batches import Batch
from cond_attention.data.records import Split
from cond_attention.decoding.positions import best_temperature
from cond_attention.errors import InputError
from cond_attention.inference.evaluation import decode_all
from cond_attention.inference.inputs import Inputs
from cond_attention.inference.reader import Reader
from cond_attention.runtime.console import note, say
from cond_attention.training import objectives
from cond_attention.training.task import Task

_AUTOMATIC_AREA = 32 * 192
_STRETCH = 1.5  # Characters are narrow, and attention needs a few places across each.


class Reading(Task):
    predictor = Reader
    loss = staticmethod(objectives.reading)
    best_by = "sequence_accuracy"

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        data = config.data
        self._texts = [text for (text,) in self.prepared["train"].texts]
        data.max_length = data.max_length or max(map(len, self._texts))
        alphabet = set(data.alphabet or itertools.chain.from_iterable(self._texts))
        self.spec = self._describe(config, sorted(alphabet))
        self._usable = _usable(self._texts, alphabet, data.max_length)
        say(
            f"Input: {data.height}x{data.width} pixels; up to {data.max_length} characters of "
            f"{''.join(self.spec.vocabulary)!r}"
        )
        if outlook := _outlook(config):
            say(outlook)

    def _settle(self, data: ConfigDict, train: Split) -> None:
        if data.crop == "auto":
            data.crop = "box" if any(record.box for record in train.records()) else "none"
        if not (data.height and data.width):
            _choose_size(data, train)

    def _calibration(self, model: Any, held_out: Inputs) -> dict[str, float]:
        if not self.spec.config.train.calibrate:
            return {}
        examples = self.prepared["validation"]
        decoded = [found for _, found in decode_all(model, held_out, range(len(examples)))]
        right = [[model.text(d)] == texts for d, texts in zip(decoded, examples.texts, strict=True)]
        logits = np.stack([found["logits"] for found in decoded])
        return {"temperature": best_temperature(logits, np.array(right), bool(decoded[0]["stops"]))}

    def _targets(self, step: int, indices: list[int]) -> Batch:
        ids = {character: index for index, character in enumerate(self.spec.vocabulary)}
        labels = np.full((len(indices), self.spec.config.data.max_length), len(ids), np.int32)
        for row, index in zip(labels, indices, strict=True):
            row[: len(self._texts[index])] = [ids[c] for c in self._texts[index]]
        return {"labels": labels}


def _outlook(config: ConfigDict) -> str:
    """A run that looks broken for hours should say so. docs/papers.md has these measurements."""
    slow = config.optimizer.learning_rate <= 1e-4 and config.model.cnn_dropout >= 1
    if config.model.name != "conditional_reader" or config.init_from or not slow:
        return ""
    seen = "under 2% for 6,000 steps, and reached 70% at 16,000"
    if config.data.crop == "none":
        seen = "at 4% or less for all the 12,000 steps that were run on whole photos"
    return (
        "The paper's recipe starts with a long plateau. On a subset of SVHN its accuracy stayed "
        f"{seen}. The preset :fast, as in svhn_att2:fast, learns far sooner."
    )


def _choose_size(data: ConfigDict, train: Split) -> None:
    """Fills in a side that is 0, from the median shape of the images."""
    aspects = []
    for record in itertools.islice(train.records(), 0, None, max(train.size // 100, 1)):
        with contextlib.suppress(InputError):  # Preparation names the bad files.
            picture = record.picture(data.crop)
            aspects.append(picture.width / picture.height)
    aspect = _STRETCH * statistics.median(aspects or [1])

    def side(pixels: float) -> int:
        return max(8 * round(pixels / 8), 24)

    if not data.height:
        data.height = side(data.width / aspect if data.width else (_AUTOMATIC_AREA / aspect) ** 0.5)
    data.width = data.width or side(data.height * aspect)


def _usable(texts: list[str], alphabet: set[str], max_length: int) -> list[int]:
    usable = [
        i for i, text in enumerate(texts) if len(text) <= max_length and set(text) <= alphabet
    ]
    too_long = sum(len(text) > max_length for text in texts)
    unknown = len(texts) - len(usable) - too_long
    if too_long:
        note(f"Skipping {too_long} training labels longer than data.max_length ({max_length}).")
    if unknown:
        note(f"Skipping {unknown} training labels with characters outside data.alphabet.")
    if not usable:
        raise InputError(
            "No training label fits data.alphabet and data.max_length; --config=reader takes "
            "both from the labels."
        )
    return usable
