"""Attention correctness (Liu et al. 2017): how much of a word's map falls on what it names."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np
from jaxtyping import Array, PyTree

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.datasets.entities import read_entities
from cond_attention.captioning.grounding import attention_grids, coverage
from cond_attention.data.records import chunks
from cond_attention.decoding.words import EOS, UNK, Words
from cond_attention.engine.inputs import Inputs
from cond_attention.errors import InputError
from cond_attention.runtime import devices, hosts
from cond_attention.runtime.console import Scores, note, progress
from cond_attention.storage.files import PathLike
from cond_attention.storage.trees import get_part

_KEYS = ("attention_correctness", "word_correctness", "uniform_correctness")


class Correctness:
    """Feeds the model each of Entities' sentences, whole, and takes means over their phrases."""

    def __init__(self, model: Captioner, names: Sequence[str], entities: PathLike) -> None:
        self._model, self._grids = model, attention_grids(model)
        found = read_entities(entities, names, model.config.data.tokens)
        self._sentences = [[x for x in image if x.phrases] for image in found]
        self._ids = {word: index for index, word in enumerate(model.spec.vocabulary)}
        longest = max(len(x.words) for image in self._sentences for x in image)
        self._shape = max(map(len, self._sentences)), longest

    def __call__(self, read: Inputs) -> Scores:
        """`read` gives features. The hosts take the batches in turn, and all must call this."""
        boxed = [index for index, image in enumerate(self._sentences) if image]
        size, decoder = min(16, len(boxed)), get_part(self._model.variables, "decoder")
        share = chunks(boxed, size)[jax.process_index() :: jax.process_count()]
        attend = jax.jit(self._attention)
        rows: list[list[float]] = []
        for batch in progress("Scoring attention", share, leave=False, delay=3):
            words = devices.pad_and_shard(np.stack([self._words(index) for index in batch]), size)
            maps = devices.run_batch(functools.partial(attend, decoder, words), read(batch), size)
            rows += itertools.chain(*map(self._shares, batch, maps))
        rows = list(itertools.chain(*hosts.all_gather(rows, "the others' attention")))
        if not rows:
            raise InputError("No box of the entities lies in what the model sees of its image.")
        note(f"Attention is scored on {len(rows)} phrases of {len(boxed)} images.")
        return dict(zip(_KEYS, np.mean(rows, axis=0).tolist(), strict=True))

    def _words(self, index: int) -> np.ndarray:
        rows = np.full(self._shape, EOS)
        for row, sentence in zip(rows, self._sentences[index], strict=False):
            row[: len(sentence.words)] = [self._ids.get(word, UNK) for word in sentence.words]
        return rows

    def _attention(self, decoder: PyTree, words: Words, features: Array) -> Mapping[str, Array]:
        unroll = functools.partial(self._model.decoder.apply, decoder, method="unroll")
        maps = unroll(features, words, words != EOS, False).attention
        return {name: maps[name] for name in self._grids}

    def _shares(self, index: int, maps: Mapping[str, np.ndarray]) -> Iterator[list[float]]:
        """For each phrase, as `_KEYS`: its best word's share, its words' mean, and a flat map's."""
        data = self._model.config.data
        for slot, sentence in enumerate(self._sentences[index]):
            for words, boxes in sentence.phrases:
                covered = {name: coverage(boxes, grid, data) for name, grid in self._grids.items()}
                inside = [(maps[k][slot, words] * x).sum(axis=(1, 2)) for k, x in covered.items()]
                shares = np.mean(inside, axis=0)
                if area := float(np.mean([x.mean() for x in covered.values()])):
                    yield [float(shares.max()), float(shares.mean()), area]
