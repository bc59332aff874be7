"""The reading task: its batches, its loss and its scores."""

import contextlib
import itertools
from collections.abc import Generator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.special import entr
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.augment import random_view
from cond_attention.data.batches import Batch, training_batches
from cond_attention.errors import InputError
from cond_attention.inference.evaluation import score
from cond_attention.inference.reader import Reader, reader_module
from cond_attention.runtime.devices import AXIS
from cond_attention.storage.spec import Spec
from cond_attention.training.reading_data import prepare_reading
from cond_attention.training.step import Keys, Metrics


def initial_variables(spec: Spec, key: PRNGKeyArray) -> PyTree:
    data = spec.config.data
    view = jnp.zeros((1, data.height - 2 * data.trim, data.width - 2 * data.trim, 3))
    return reader_module(spec).init(key, view, train=False)


def reading_loss(
    spec: Spec, variables: PyTree, batch: PyTree, keys: Keys
) -> tuple[Float[Array, ""], tuple[PyTree, Metrics]]:
    config = spec.config
    views = jax.vmap(lambda x, key: random_view(x, key, config.data.trim, config.augment))(
        batch["pixels"], keys.examples
    )
    outputs: Any = reader_module(spec, AXIS).apply(
        variables,
        views,
        train=True,
        rngs=keys.model,
        mutable=[name for name in variables if name != "params"],
    )
    (logits, aux), changed = outputs
    # Eq. 3.8: the mean over examples and positions, the blanks included.
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels(
        logits.astype(jnp.float32), batch["labels"]
    ).mean()
    losses = aux.get("losses", {})
    metrics = {f"loss/{name}": term for name, term in losses.items()}
    for name, maps in aux.get("attention", {}).items():  # Near 0, the softmax has saturated.
        metrics[f"attention_entropy/{name}"] = entr(maps).sum(axis=(-2, -1)).mean()
    return cross_entropy + sum(losses.values()), (changed, metrics)


class Reading:
    def __init__(self, config: ConfigDict) -> None:
        self.spec, self._raw, self.prepared, self._usable = prepare_reading(config)
        self._ids = {character: index for index, character in enumerate(self.spec.vocabulary)}
        self._reader = Reader(self.spec, None)
        self._reader.mention_crops = False

    def batches(self, steps: range) -> Generator[Batch, None, None]:
        config = self.spec.config
        return training_batches(
            self._usable, self._load, config.train.batch_size, config.seed, steps
        )

    def _load(self, indices: Sequence[int]) -> Batch:
        train = self.prepared["train"]
        labels = np.full((len(indices), self.spec.config.data.max_length), len(self._ids), np.int32)
        for row, index in zip(labels, indices, strict=True):
            row[: len(train.texts[index])] = [self._ids[c] for c in train.texts[index]]
        return {"pixels": train.pixels(indices), "labels": labels}

    def predictor(self, variables: PyTree) -> Reader:
        """The same object each time, so that it compiles once."""
        self._reader.variables = variables
        return self._reader

    def validate(self, variables: PyTree) -> tuple[float, dict[str, float]]:
        scores = score(self.predictor(variables), self.prepared["validation"]).scores
        return scores["sequence_accuracy"], scores

    def pictures(self, split: str, count: int) -> list[Image.Image]:
        """The first images of a split, as a user would give them to `predict`."""
        pictures = []
        for record in itertools.islice(self._raw[split].records(), count):
            with contextlib.suppress(InputError):  # Skipped by data.skip_bad.
                pictures.append(record.picture(self.spec.config.data.crop))
        return pictures
