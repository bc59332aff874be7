"""A two-pass reader's task: train the locator on whole photos, then the reader on its crops."""

import functools
from collections.abc import Generator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, PyTree
from ml_collections import ConfigDict

from cond_attention.data.batches import Batch
from cond_attention.data.records import digest, stretches
from cond_attention.errors import InputError
from cond_attention.inference.evaluation import score
from cond_attention.inference.finder import Finder
from cond_attention.inference.inputs import Inputs, cached, cached_pixels, weights_digest
from cond_attention.inference.parts import joined, part
from cond_attention.inference.two_pass import TwoPassReader
from cond_attention.metrics.places import iou
from cond_attention.runtime import devices
from cond_attention.settings.stages import Stage
from cond_attention.training import objectives
from cond_attention.training.loop import Verdict, Work
from cond_attention.training.reading import Reading
from cond_attention.training.step import Keys, Loss

_BATCH = 64


class Locating(Reading):
    predictor = TwoPassReader

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        for split in ("train", "validation") if config.locator.name == "supervised" else ():
            examples = self.prepared[split]
            if bare := [
                n for n, t in zip(examples.names, examples.truths, strict=True) if not t.box
            ]:
                raise InputError(
                    f"{len(bare)} {split} images have no box, such as {bare[0]}; add the boxes, "
                    "or use --config=svhn_two_pass:small, which needs none."
                )

    def work(self, model: Any, stage: Stage) -> Work:
        if stage.objective != "locate":
            return super().work(model, stage)
        first, supervised = model.first, isinstance(model.first, Finder)
        read, held_out = (self._overviews(model, split) for split in ("train", "validation"))
        loss: Any = objectives.locating if supervised else objectives.reading

        def objective(variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
            value, (changed, metrics) = loss(first, part(variables, "locator"), batch, keys)
            return value, (joined(locator=changed), metrics)

        def load(step: int, indices: list[int]) -> Batch:
            if supervised:
                return {"inputs": read(indices), "boxes": self._shares("train", indices)}
            return {"inputs": read(indices)} | self._targets(step, indices)

        def validate(variables: PyTree) -> Verdict:
            variables = devices.replicate(part(variables, "locator"), local=True)
            if supervised:
                return self._overlap(functools.partial(first.find, variables), held_out)
            first.variables = variables
            scores = score(first, self.prepared["validation"], held_out, quick=True).scores
            return Verdict(scores[self.best_by], scores)

        return Work(objective, load, validate)

    def _overlap(self, find: Any, held_out: Inputs) -> Verdict:
        indices = range(len(self.prepared["validation"]))
        batches = map(held_out, stretches(indices, _BATCH))
        found = [box for batch in batches for box in devices.run_batch(find, batch, _BATCH)]
        mean = float(iou(found, self._shares("validation", indices).tolist()).mean())
        return Verdict(mean, {"examples": len(found), "box_iou": mean})

    def _shares(self, split: str, indices: Sequence[int]) -> Float[np.ndarray, "batch 4"]:
        truths: Any = [self.prepared[split].truths[index] for index in indices]
        return np.array([np.divide(true.box, true.size * 2) for true in truths], np.float32)

    def _overviews(self, model: TwoPassReader, split: str) -> Inputs:
        examples, locator = self.prepared[split], model.config.locator
        return cached_pixels(examples, (locator.height, locator.width))

    def _inputs(self, model: Any, split: str, stage: Stage) -> Inputs:
        """The reader trains on the locator's crops, and is validated on whole photos."""
        examples, config = self.prepared[split], model.config
        if split != "train":
            return examples.pictures

        def make(indices: list[int]) -> Generator[np.ndarray, None, None]:
            for pictures in map(examples.pictures, stretches(indices, 16)):
                yield model.crops(pictures, model.locate(pictures, 16))

        row = jax.ShapeDtypeStruct((config.data.height, config.data.width, 3), np.uint8)
        weights = weights_digest(part(model.variables, "locator"))
        first = model.first.config
        settings = (
            row.shape,
            first.model.to_json(sort_keys=True),
            first.locator.to_json(sort_keys=True),
        )
        return cached(
            f"crops_{digest([(examples.key, weights, settings)])}", examples, row, make, "Locating"
        )
