"""What a task gives to the training loop: data, a loss and a score."""

import abc
import contextlib
import functools
import heapq
import itertools
from collections.abc import Callable, Generator
from typing import Any

from jaxtyping import PyTree
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.batches import Batch, training_batches
from cond_attention.data.folders import shared_data_dir
from cond_attention.data.prepared import Prepared, prepare_all
from cond_attention.data.records import SPLITS, Split, digest
from cond_attention.data.sources import open_data, row_hash
from cond_attention.errors import InputError
from cond_attention.inference.evaluation import score
from cond_attention.inference.inputs import Inputs, cached_inputs
from cond_attention.inference.predictor import Predictor
from cond_attention.runtime import devices, hosts
from cond_attention.runtime.console import say
from cond_attention.settings.stages import Stage
from cond_attention.storage.sharing import check_shared
from cond_attention.storage.spec import Spec
from cond_attention.training.loop import Verdict, Work
from cond_attention.training.step import Keys, Loss


class Task(abc.ABC):
    """Making one prepares its data. It fills in the automatic values of the config that it gets."""

    predictor: type[Predictor]
    loss: Callable[[Any, PyTree, PyTree, Keys], Loss]  # (predictor, variables, batch, keys)
    best_by: str  # The validation score that picks the best checkpoint.
    spec: Spec
    _usable: list[int]  # The training examples that can be learnt from.

    def __init__(self, config: ConfigDict) -> None:
        def prepare() -> tuple[dict[str, str], dict[str, Any]]:
            source = open_data(config)
            splits = {name: source(name) for name in SPLITS}
            self._raw = {name: s for name, s in splits.items() if s.size or name != "test"}
            self._settle(config.data, self._raw["train"])
            return prepare_all(self._raw, config), config.data.to_dict()

        check_shared(shared_data_dir(), "TFDS_DATA_DIR")
        # No other host needs the raw data.
        keys, settled = hosts.on_leader(prepare, "prepare the data")
        config.data.update(settled)
        self.prepared = {name: Prepared(key, config) for name, key in keys.items()}
        say("Images: " + ", ".join(f"{len(split)} {name}" for name, split in self.prepared.items()))

    def _settle(self, data: ConfigDict, train: Split) -> None:  # noqa: B027
        """Fills in the settings that preparation needs."""

    def _describe(self, config: ConfigDict, vocabulary: list[str]) -> Spec:
        train, validation = (
            list(map(row_hash, self.prepared[split].names, self.prepared[split].texts))
            for split in ("train", "validation")
        )
        return Spec(config, vocabulary, digest(train + validation), heapq.nsmallest(32, train))

    def with_pretrained(self, variables: PyTree) -> PyTree:
        return variables

    def fit_once(self, variables: PyTree) -> PyTree:
        """Fills in the variables that a model computes from the data before it trains."""
        return variables

    def work(self, model: Predictor, stage: Stage) -> Work:
        """`model` has the variables with which the stage starts."""
        read, held_out = (self._inputs(model, split, stage) for split in ("train", "validation"))

        def load(step: int, indices: list[int]) -> Batch:
            return {"inputs": read(indices)} | self._targets(step, indices)

        def validate(variables: PyTree) -> Verdict:
            model.variables = devices.replicate(variables, local=True)
            scores = score(model, self.prepared["validation"], held_out, quick=True).scores
            return Verdict(scores[self.best_by], scores, self._calibration(model, held_out))

        return Work(functools.partial(self.loss, model), load, validate)

    def _inputs(self, model: Predictor, split: str, stage: Stage) -> Inputs:
        return cached_inputs(model, self.prepared[split])

    def _calibration(self, model: Predictor, held_out: Inputs) -> dict[str, float]:
        return {}

    def batches(
        self, load: Callable[[int, list[int]], Batch], steps: range, per_call: int
    ) -> Generator[Batch, None, None]:
        config = self.spec.config
        size, ahead = config.train.batch_size, 2 + 2 * per_call
        return training_batches(self._usable, load, size, config.seed, steps, ahead)

    @abc.abstractmethod
    def _targets(self, step: int, indices: list[int]) -> Batch: ...

    def pictures(self, split: str, count: int) -> list[Image.Image]:
        """The first images of a split, as a user would give them to `predict`. On the leader."""
        pictures = []
        for record in itertools.islice(self._raw[split].records(), count):
            with contextlib.suppress(InputError):  # Skipped by data.skip_bad.
                pictures.append(record.picture(self.spec.config.data.get("crop", "none")))
        return pictures
