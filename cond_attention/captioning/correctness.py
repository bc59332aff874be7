"""Attention correctness (Liu et al. 2017): the fraction of a word's attention inside its boxes."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np
from jaxtyping import Array, PyTree

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.datasets.entities import read_entities
from cond_attention.captioning.grounding import attention_grids, coverage
from cond_attention.captioning.vocabulary import WordIds
from cond_attention.data.records import chunks
from cond_attention.decoding.words import EOS, Words
from cond_attention.engine.inputs import Inputs
from cond_attention.errors import InputError
from cond_attention.runtime import devices, hosts
from cond_attention.runtime.console import Scores, note, progress
from cond_attention.storage.files import PathLike
from cond_attention.storage.trees import get_part

_METRICS = ("attention_correctness", "word_correctness", "uniform_correctness")


class Correctness:
    """Scores a captioner's attention against the boxes of Flickr30k Entities.

    The model is fed each annotated sentence by teacher forcing, without truncation. The scores are
    means over the phrases that have boxes.
    """

    def __init__(self, model: Captioner, names: Sequence[str], entities: PathLike) -> None:
        self._model = model
        self._grids = attention_grids(model)
        annotated = read_entities(entities, names, model.config.data.tokens)
        self._sentences = [
            [sentence for sentence in image if sentence.phrases] for image in annotated
        ]
        self._ids = WordIds(model.spec.vocabulary)
        longest = max(len(sentence.words) for image in self._sentences for sentence in image)
        self._words_shape = max(map(len, self._sentences)), longest

    def __call__(self, read: Inputs) -> Scores:
        """Returns the scores, given a function that reads the images' encoder features.

        The batches are divided among the hosts, so every host must call this.
        """
        with_boxes = [index for index, image in enumerate(self._sentences) if image]
        size = min(16, len(with_boxes))
        variables = get_part(self._model.variables, "decoder")
        host_batches = chunks(with_boxes, size)[jax.process_index() :: jax.process_count()]
        attend = self._model.jit(self._attention)
        rows: list[list[float]] = []  # One for each phrase.
        for batch in progress("Scoring attention", host_batches, leave=False, delay=3):
            word_ids = np.stack([self._word_ids(index) for index in batch])
            words = devices.pad_and_shard(word_ids, size)
            maps = devices.run_batch(functools.partial(attend, variables, words), read(batch), size)
            rows += itertools.chain(*map(self._phrase_scores, batch, maps))
        rows = list(itertools.chain(*hosts.all_gather(rows, "the other hosts' attention scores")))
        if not rows:
            raise InputError("No box of the entities lies in what the model sees of its image.")
        note(f"Attention is scored on {len(rows)} phrases of {len(with_boxes)} images.")
        return dict(zip(_METRICS, np.mean(rows, axis=0).tolist(), strict=True))

    def _word_ids(self, index: int) -> np.ndarray:
        """Returns an image's sentences as rows of word ids, padded with EOS."""
        rows = np.full(self._words_shape, EOS)
        for row, sentence in zip(rows, self._sentences[index], strict=False):
            row[: len(sentence.words)] = self._ids(sentence.words)
        return rows

    def _attention(self, variables: PyTree, words: Words, features: Array) -> Mapping[str, Array]:
        """Returns the spatial attention maps with which the decoder predicts each of the words."""
        unroll = functools.partial(self._model.decoder.apply, variables, method="unroll")
        maps = unroll(features, words, words != EOS, False).attention
        return {name: maps[name] for name in self._grids}

    def _phrase_scores(self, index: int, maps: Mapping[str, np.ndarray]) -> Iterator[list[float]]:
        """Yields the `_METRICS` for each of an image's phrases whose boxes the model can see.

        Each metric is a fraction of attention inside the boxes: the highest among the phrase's
        words, the mean over its words, and the fraction that a uniform map would have.
        """
        data = self._model.config.data
        for slot, sentence in enumerate(self._sentences[index]):
            for words, boxes in sentence.phrases:
                covered = {name: coverage(boxes, grid, data) for name, grid in self._grids.items()}
                inside = [
                    (maps[name][slot, words] * box_mask).sum(axis=(1, 2))
                    for name, box_mask in covered.items()
                ]
                fractions = np.mean(inside, axis=0)
                area = float(np.mean([box_mask.mean() for box_mask in covered.values()]))
                if area:
                    yield [float(fractions.max()), float(fractions.mean()), area]
