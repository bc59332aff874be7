"""The tfds builder that turns any split of records into ArrayRecord files. No TensorFlow."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from cond_attention.data.crops import to_pixels
from cond_attention.data.records import Record, Split, data_dir, digest
from cond_attention.errors import InputError
from cond_attention.runtime.console import progress

# tfds holds a shard in memory while it writes it. (Its usual builder holds up to a gigabyte.)
_SHARD_BYTES = 2**24


class BadFilesError(InputError):
    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        more = f"; and {len(problems) - 50} more" * (len(problems) > 50)
        super().__init__(
            f"{len(problems)} of the examples cannot be used: {'; '.join(problems[:50])}{more}. "
            "Repair or remove them, or train with --config.data.skip_bad=True."
        )


class CondAttentionImages(tfds.core.dataset_builder.ShardBasedBuilder):
    """One split, cropped and resized, under a name that changes with its files and settings.

    The pixels are stored raw, so that training decodes nothing. The names and labels are in the
    metadata, where they can be read without the pixels.
    """

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, name: str, split: Split, data: ConfigDict) -> None:
        self._split_name, self._split, self._data = name, split, data
        key = digest([(split.fingerprint, data.crop, data.height, data.width, data.skip_bad)])
        config = tfds.core.BuilderConfig(name=f"{name}_{key}")
        super().__init__(data_dir=data_dir(), config=config, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        shape = (self._data.height, self._data.width, 3)
        pixels = tfds.features.Tensor(shape=shape, dtype=np.uint8, encoding="bytes")
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict({"pixels": pixels}),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
        self.info.metadata.update(names=[], texts=[], problems=[])
        per_shard = max(_SHARD_BYTES // (self._data.height * self._data.width * 3), 1)
        examples = enumerate(self._examples())
        # Shards are written in order, each taking the next examples; the last takes the rest.
        limits = [*[per_shard] * ((self._split.size - 1) // per_shard), None]
        shards = [functools.partial(itertools.islice, examples, limit) for limit in limits]
        return {self._split_name: shards}

    def _examples(self) -> Iterator[dict[str, np.ndarray]]:
        metadata = self.info.metadata
        title = f"Preparing {self._split_name}"
        for record in progress(title, self._split.records(), total=self._split.size, unit="image"):
            try:
                pixels = self._pixels(record)
            except InputError as error:
                metadata["problems"].append(str(error))
                continue
            metadata["names"].append(record.name)
            metadata["texts"].append(record.text)
            yield {"pixels": pixels}
        if metadata["problems"] and not (self._data.skip_bad and metadata["names"]):
            raise BadFilesError(metadata["problems"])

    def _pixels(self, record: Record) -> np.ndarray:
        if not record.text:
            raise InputError(f"{record.image} has an empty label")
        return to_pixels(record.picture(self._data.crop), self._data.height, self._data.width)
