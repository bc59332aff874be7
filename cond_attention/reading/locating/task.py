"""Trains a pipeline in two stages: the locator on whole photos, then the reader on its crops."""

import abc
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, PyTree

from cond_attention.data.records import SPLITS, RecordFormat, chunks, digest
from cond_attention.engine.inputs import Inputs, cached, cached_pixels, weights_digest
from cond_attention.engine.predictor import Predictor
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import Keys, Loss
from cond_attention.engine.task import Batch, StageFunctions, Task, Validation
from cond_attention.errors import InputError
from cond_attention.reading.locating.finder import Finder, finder_loss
from cond_attention.reading.locating.locators import AttentionLocator, Locator, SupervisedLocator
from cond_attention.reading.locating.photos import batches_by_pixels
from cond_attention.reading.locating.pipeline import Pipeline
from cond_attention.reading.metrics.locations import iou
from cond_attention.reading.reader import Reader
from cond_attention.reading.task import Reading
from cond_attention.reading.training.loss import reading_loss
from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part, join_parts

_CROPPING_BATCH = 16
_VALIDATION_BATCH = 64


class Locating(Reading):
    """The task of training a locator, and then a reader on the crops that it proposes.

    A subclass supplies the locator, and that locator's loss, targets and validation.
    """

    locator: Callable[[Spec], Locator]
    locator_loss: Callable[[Any, PyTree, Batch, Keys], Loss]

    @abc.abstractmethod
    def locator_targets(self, step: int, indices: list[int]) -> Batch: ...

    @abc.abstractmethod
    def validate_locator(self, model: Any, held_out: Inputs, variables: PyTree) -> Validation: ...

    def predictor(self, spec: Spec, variables: PyTree = None) -> Predictor:
        return Pipeline(self.locator(spec), Reader(spec, variables))

    def loss(self, model: Any, variables: PyTree, batch: Batch, keys: Keys) -> Loss:
        return reading_loss(model.reader, variables, batch, keys)

    def check(self) -> None:
        super().check()
        if self.config.data.crop != "none":
            raise InputError("A locator takes whole photos; set data.crop=none.")

    def stages(self) -> list[Stage]:
        share = self.config.locator.share
        return [
            Stage("locate", share, trains="locator", only="locator"),
            Stage("read", 1 - share, trains="reader", rates={"locator": 0.0}),
        ]

    @property
    def record_format(self) -> RecordFormat:
        """Stores photos as their original files, so that crops keep their full resolution."""
        return RecordFormat(labelled=True, no_text=self.config.data.no_text)

    def functions(self, model: Pipeline, stage: Stage) -> StageFunctions:
        """Returns the locator's functions in the stage "locate", and otherwise the reader's."""
        if stage.name != "locate":
            return super().functions(model, stage)
        network = model.locator.model
        shape = self.config.locator.height, self.config.locator.width
        train_inputs, held_out = (
            cached_pixels(self.prepared[split], shape) for split in SPLITS[:2]
        )

        def objective(variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
            locator_variables = get_part(variables, "locator")
            loss, (updates, metrics) = self.locator_loss(network, locator_variables, batch, keys)
            return loss, (join_parts(locator=updates), metrics)

        def load(step: int, indices: list[int]) -> Batch:
            return {"inputs": train_inputs(indices)} | self.locator_targets(step, indices)

        def validate(variables: PyTree) -> Validation:
            return self.validate_locator(network, held_out, get_part(variables, "locator"))

        return StageFunctions(objective, load, validate)

    def inputs(self, model: Pipeline, split: str, stage: Stage) -> Inputs:
        """Returns the locator's cached crops for training, and whole photos for other splits."""
        examples = self.prepared[split]
        config = model.locator.model.config
        if split != "train":
            return examples.pictures

        def crops(indices: list[int]) -> Generator[np.ndarray, None, None]:
            for chunk in chunks(indices, _CROPPING_BATCH):
                batches = batches_by_pixels(examples.pictures(chunk), _CROPPING_BATCH)
                yield from map(model.located_crops, batches)

        weights = weights_digest(get_part(model.variables, "locator"))
        settings = examples.shape, config.model.to_dict(), config.locator.to_dict()
        name = f"crops_{digest([(examples.key, weights, settings, str(model.precision))])}"
        row = jax.ShapeDtypeStruct((*examples.shape, 3), np.uint8)
        return cached(name, len(examples), row, crops, "Locating")


class LocatingFromLabels(Locating):
    """Trains a locator that learns to read whole photos, and so needs no boxes."""

    locator = AttentionLocator
    locator_loss = staticmethod(reading_loss)

    def locator_targets(self, step: int, indices: list[int]) -> Batch:
        return self.targets(step, indices)

    def validate_locator(self, model: Reader, held_out: Inputs, variables: PyTree) -> Validation:
        # This skips `Reading.validate`, because the locator's confidence needs no calibration.
        return Task.validate(self, model, held_out, variables)


class LocatingFromBoxes(Locating):
    """Trains a locator that learns to predict each photo's true box."""

    locator = SupervisedLocator
    locator_loss = staticmethod(finder_loss)

    def read_labels(self) -> list[str]:
        """Checks that every training and validation image has a box, and then reads the labels."""
        for split in SPLITS[:2]:
            pairs = zip(self.prepared[split].names, self.prepared[split].truths, strict=True)
            if unboxed := [name for name, truth in pairs if not truth.box]:
                raise InputError(
                    f"{len(unboxed)} {split} images have no box, such as {unboxed[0]}; add the "
                    "boxes, or use --config=svhn_two_pass:small, which needs none."
                )
        return super().read_labels()

    def locator_targets(self, step: int, indices: list[int]) -> Batch:
        return {"boxes": self._true_boxes("train", indices)}

    def validate_locator(self, model: Finder, held_out: Inputs, variables: PyTree) -> Validation:
        model.variables = devices.replicate(variables, local=True)
        indices = range(len(self.prepared["validation"]))
        batches = map(held_out, chunks(indices, _VALIDATION_BATCH))
        predicted = [box for batch in batches for box in model.run(batch, _VALIDATION_BATCH)]
        mean_iou = float(iou(predicted, self._true_boxes("validation", indices).tolist()).mean())
        return Validation(mean_iou, {"examples": len(predicted), "box_iou": mean_iou})

    def _true_boxes(self, split: str, indices: Sequence[int]) -> Float[np.ndarray, "batch 4"]:
        """Returns the boxes in fractions of their images' widths and heights."""
        truths: Any = [self.prepared[split].truths[index] for index in indices]
        return np.array([np.divide(truth.box, truth.size * 2) for truth in truths], np.float32)
