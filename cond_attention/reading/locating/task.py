"""A two-pass reader's task: train the locator on whole photos, then the reader on its crops."""

from collections.abc import Generator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, PyTree

from cond_attention.data.records import SPLITS, RecordFormat, chunks, digest
from cond_attention.engine.inputs import Inputs, cached, cached_pixels, weights_digest
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import Keys, Loss
from cond_attention.engine.task import Batch, StageFunctions, Task, Validation
from cond_attention.errors import InputError
from cond_attention.reading.locating.locators import Finder
from cond_attention.reading.locating.pipeline import TwoPassReader, batches_by_pixels
from cond_attention.reading.metrics.locations import iou
from cond_attention.reading.synthetic_task import SyntheticReading
from cond_attention.reading.task import Reading
from cond_attention.reading.training.loss import finding_loss, reading_loss
from cond_attention.runtime import devices
from cond_attention.settings.config import Config
from cond_attention.storage.trees import get_part, join_parts

_BATCH = 64


def reading_task(config: Config) -> Reading:
    if config.data.corpus:
        return SyntheticReading(config)
    return Locating(config) if config.locator.name else Reading(config)


class Locating(Reading):
    predictor = TwoPassReader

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
        """The crops are cut from the files as they are."""
        return RecordFormat(labelled=True)

    def read_labels(self) -> list[str]:
        for split in SPLITS[:2] if self.config.locator.name == "supervised" else ():
            pairs = zip(self.prepared[split].names, self.prepared[split].truths, strict=True)
            if bare := [name for name, true in pairs if not true.box]:
                raise InputError(
                    f"{len(bare)} {split} images have no box, such as {bare[0]}; add the boxes, "
                    "or use --config=svhn_two_pass:small, which needs none."
                )
        return super().read_labels()

    def functions(self, model: TwoPassReader, stage: Stage) -> StageFunctions:
        if stage.name != "locate":
            return super().functions(model, stage)
        first: Any = model.first
        shape = self.config.locator.height, self.config.locator.width
        read, held_out = (cached_pixels(self.prepared[split], shape) for split in SPLITS[:2])
        supervised = isinstance(first, Finder)

        def objective(variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
            loss = finding_loss if supervised else reading_loss
            value, (changed, metrics) = loss(first, get_part(variables, "locator"), batch, keys)
            return value, (join_parts(locator=changed), metrics)

        def load(step: int, indices: list[int]) -> Batch:
            if supervised:
                return {"inputs": read(indices), "boxes": self._shares("train", indices)}
            return {"inputs": read(indices)} | self.targets(step, indices)

        def validate(variables: PyTree) -> Validation:
            if not supervised:
                return Task.validate(self, first, held_out, get_part(variables, "locator"))
            first.variables = devices.replicate(get_part(variables, "locator"), local=True)
            indices = range(len(self.prepared["validation"]))
            batches = map(held_out, chunks(indices, _BATCH))
            found = [box for batch in batches for box in first.run(batch, _BATCH)]
            mean = float(iou(found, self._shares("validation", indices).tolist()).mean())
            return Validation(mean, {"examples": len(found), "box_iou": mean})

        return StageFunctions(objective, load, validate)

    def _shares(self, split: str, indices: Sequence[int]) -> Float[np.ndarray, "batch 4"]:
        truths: Any = [self.prepared[split].truths[index] for index in indices]
        return np.array([np.divide(true.box, true.size * 2) for true in truths], np.float32)

    def inputs(self, model: TwoPassReader, split: str, stage: Stage) -> Inputs:
        """The reader trains on the locator's crops, and is validated on whole photos."""
        examples, first = self.prepared[split], model.first.config
        if split != "train":
            return examples.pictures

        def make(indices: list[int]) -> Generator[np.ndarray, None, None]:
            for some in chunks(indices, 16):
                for pictures, large in batches_by_pixels(examples.pictures(some)):
                    yield model.crops(pictures, model.locate(pictures, 0 if large else 16))

        weights = weights_digest(get_part(model.variables, "locator"))
        settings = examples.shape, first.model.to_dict(), first.locator.to_dict()
        name = f"crops_{digest([(examples.key, weights, settings)])}"
        row = jax.ShapeDtypeStruct((*examples.shape, 3), np.uint8)
        return cached(name, len(examples), row, make, "Locating")
