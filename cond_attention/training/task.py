"""What a task gives to the training loop: data, a loss and a score."""

import abc
import contextlib
import heapq
import itertools
from collections.abc import Callable, Generator
from typing import Any

from jaxtyping import PyTree
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.batches import Batch
from cond_attention.data.prepared import Prepared
from cond_attention.data.records import SPLITS, Split, digest
from cond_attention.data.sources import open_data, row_hash
from cond_attention.errors import InputError
from cond_attention.inference.evaluation import Inputs
from cond_attention.inference.predictor import Predictor
from cond_attention.storage.spec import Spec
from cond_attention.training.step import Keys, Loss


class Task(abc.ABC):
    """Making one prepares its data. It fills in the automatic values of the config that it gets."""

    predictor: type[Predictor]
    loss: Callable[[Any, PyTree, PyTree, Keys], Loss]  # (predictor, variables, batch, keys)
    best_by: str  # The validation score that picks the best checkpoint.
    spec: Spec
    prepared: dict[str, Prepared]

    def __init__(self, config: ConfigDict) -> None:
        source = open_data(config)
        splits = {name: source(name) for name in SPLITS}
        self.raw: dict[str, Split] = {n: s for n, s in splits.items() if s.size or n != "test"}

    def _describe(self, config: ConfigDict, vocabulary: list[str]) -> Spec:
        train, validation = (
            list(map(row_hash, self.prepared[split].names, self.prepared[split].texts))
            for split in ("train", "validation")
        )
        return Spec(config, vocabulary, digest(train + validation), heapq.nsmallest(32, train))

    def with_pretrained(self, variables: PyTree) -> PyTree:
        return variables

    @abc.abstractmethod
    def batches(self, read: Inputs, steps: range) -> Generator[Batch, None, None]: ...

    def pictures(self, split: str, count: int) -> list[Image.Image]:
        """The first images of a split, as a user would give them to `predict`."""
        pictures = []
        for record in itertools.islice(self.raw[split].records(), count):
            with contextlib.suppress(InputError):  # Skipped by data.skip_bad.
                pictures.append(record.picture(self.spec.config.data.get("crop", "none")))
        return pictures
