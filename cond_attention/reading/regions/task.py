"""Trains a `PageReader` in two stages: its finder on whole images, then its reader on regions."""

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree
from PIL import Image

from cond_attention.data.preparation.batches import training_batches
from cond_attention.data.records import RecordFormat, TextRegion, digest
from cond_attention.engine.inputs import Inputs
from cond_attention.engine.predictor import Decoded, Predictor
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import Keys, Loss
from cond_attention.engine.task import Batch, Batches, StageFunctions
from cond_attention.errors import InputError
from cond_attention.reading.lines.batches import Lines
from cond_attention.reading.lines.reader import LineReader
from cond_attention.reading.lines.task import LineReading
from cond_attention.reading.lines.widths import TALL
from cond_attention.reading.regions.cutting import cut_rectangle, with_margin
from cond_attention.reading.regions.finder import Finder, finder_loss, tile_size
from cond_attention.reading.regions.maps import Rectangle
from cond_attention.reading.regions.page_reader import PageReader
from cond_attention.reading.regions.tiles import random_tile
from cond_attention.reading.scorer import has_several_texts
from cond_attention.reading.training.loss import reading_loss
from cond_attention.settings.config import with_changes
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part, join_parts

_MIN_TILES = 4  # The fewest tiles in a batch.


class RegionReading(LineReading):
    """The task of training on whole images, in which each text has a box."""

    def predictor(self, spec: Spec, variables: PyTree = None) -> Predictor:
        return PageReader(Finder(spec.config), LineReader(spec, variables))

    def loss(self, model: Any, variables: PyTree, batch: Batch, keys: Keys) -> Loss:
        return reading_loss(model.reader, variables, batch, keys)

    def check(self) -> None:
        super().check()
        data = self.config.data
        if data.crop != "none" or not data.keep_aspect:
            raise InputError("locator.name=regions needs data.crop=none and data.keep_aspect=True.")

    @property
    def best_by(self) -> str:  # type: ignore[override]
        is_of_pages = has_several_texts(self.prepared["validation"].truths)
        return "word_f1" if is_of_pages else "sequence_accuracy"

    def stages(self) -> list[Stage]:
        share = self.config.locator.share
        stages = [
            Stage("locate", share, trains="locator", only="locator"),
            Stage("read", 1 - share, trains="reader", rates={"locator": 0.0}),
        ]
        return [stage for stage in stages if stage.share]

    @property
    def record_format(self) -> RecordFormat:
        return super().record_format._replace(whole_images=True)

    def training_texts(self) -> list[str]:
        """Returns the text of every readable region. It also fills in `locator.single`."""
        train = self.prepared["train"]
        unboxed = [
            name
            for name, (text,), truth in zip(train.names, train.texts, train.truths, strict=True)
            if text and not truth.regions
        ]
        if unboxed:
            raise InputError(
                f"{len(unboxed)} train images have no box, such as {unboxed[0]}; add the "
                "boxes, or use --config=svhn_two_pass:small, which needs none."
            )
        self._regions = [
            (index, region)
            for index, truth in enumerate(train.truths)
            for region in truth.regions
            if region.text
        ]
        self.config.locator.single = len({index for index, _ in self._regions}) == len(
            self._regions
        )
        return [region.text for _, region in self._regions]

    @property
    def epoch_size(self) -> int:
        return len(self.usable)

    def functions(self, model: PageReader, stage: Stage) -> StageFunctions:
        functions = super().functions(model, stage)
        if stage.name != "locate":
            return functions

        def objective(variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
            loss, (updates, metrics) = finder_loss(
                model.finder, get_part(variables, "locator"), batch, keys
            )
            return loss, (join_parts(locator=updates), metrics)

        return functions._replace(objective=objective, micro_batches=1)

    def batches(self, model: Any, stage: Stage) -> Batches:
        return self._tile_batches if stage.name == "locate" else super().batches(model, stage)

    def _tile_batches(self, steps: range) -> Generator[Batch, None, None]:
        """Yields batches of tiles, with about as many pixels as a batch of lines has."""
        config, train = self.config, self.prepared["train"]
        size = tile_size(config.locator)
        count = max(
            config.train.batch_size * config.data.width * config.data.height / math.prod(size),
            _MIN_TILES,
        )
        batch_size = math.ceil(count / jax.device_count()) * jax.device_count()

        def load(step: int, indices: list[int]) -> Batch:
            tiles = [
                random_tile(
                    image,
                    train.truths[index].regions,
                    size,
                    np.random.default_rng([config.seed, step, index]),
                )
                for index, image in zip(indices, train.pictures(indices), strict=True)
            ]
            pixels, maps = zip(*tiles, strict=True)
            return {"inputs": np.stack(pixels), "maps": np.array(maps, np.float16)}

        return training_batches(
            range(len(train)),
            load,
            with_changes(config, {"train.batch_size": batch_size}),
            steps,
            4,
        )

    def checked_readings(self, model: Any, held_out: Inputs) -> Iterator[tuple[Decoded, bool]]:
        """Reads the labelled regions of the validation images, or the whole of a crop."""
        validation = self.prepared["validation"]
        images = validation.pictures(range(len(validation)))
        for image, (label,), truth in zip(images, validation.texts, validation.truths, strict=True):
            regions = [region for region in truth.regions if region.text]
            crops = [cut_rectangle(image, _window(region)) for region in regions] or [image]
            for decoded, text in zip(
                model.reader.run(crops), [x.text for x in regions] or [label], strict=True
            ):
                yield decoded, model.reader.answer(decoded).text == text

    def lines(self, model: Any) -> Lines:
        """Returns the crops of the usable regions, cut as the reader will see them."""
        train = self.prepared["train"]
        owners = [self._regions[index][0] for index in self.usable]
        regions = [self._regions[index][1] for index in self.usable]
        windows = list(map(_window, regions))

        def pictures(indices: Sequence[int]) -> Iterator[Image.Image]:
            for owner, in_image in itertools.groupby(indices, key=owners.__getitem__):
                [image] = train.pictures([owner])
                yield from (cut_rectangle(image, windows[index]) for index in in_image)

        texts = [self._texts[index] for index in self.usable]
        aspects = [window.length / max(window.height, 1) for window in windows]
        return Lines(digest([(train.key, self.usable, windows)]), texts, aspects, pictures)


def _window(region: TextRegion) -> Rectangle:
    """Returns what the reader sees of a labelled region. A tall one is taken to run downwards."""
    box = Rectangle.fitted(np.array(region.corners))
    box = box._replace(height=max(box.height, 1), length=max(box.length, 1))
    return with_margin(
        box.turned(1) if len(region.text) > 1 and box.length < TALL * box.height else box
    )
