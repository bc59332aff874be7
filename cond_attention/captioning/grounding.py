"""The places of an attention map that a phrase's boxes cover, and those as targets in training."""

import difflib
from collections.abc import Mapping, Sequence

import jax
import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.datasets.entities import Boxes, Phrase, Sentence, read_entities
from cond_attention.captioning.models.image_captioner import start_decoding
from cond_attention.errors import InputError
from cond_attention.runtime.console import say
from cond_attention.storage.trees import get_part

Grids = Mapping[str, tuple[int, int]]  # The height and width of each of a model's maps.


def attention_grids(model: Captioner) -> Grids:
    def maps() -> Mapping[str, jax.Array]:
        variables = model.initial_variables(jax.random.key(0))
        features, _ = model.features(variables, model.blank_input())
        step, state = start_decoding(model.decoder, get_part(variables, "decoder"), features)
        return step(jax.tree.map(lambda x: x[:, None], state), jax.numpy.zeros((1, 1), int))[2]

    grids = {name: x.shape[2:] for name, x in jax.eval_shape(maps).items() if name != "channels"}
    if not grids:
        raise InputError(
            f"{model.config.model.name} does not attend to places, so boxes say nothing about it; "
            "use a captioner such as coco_cond or coco_soft."
        )
    return grids


def coverage(boxes: Boxes, grid: tuple[int, int], data: ConfigDict) -> Float[np.ndarray, "h w"]:
    """The exact share of each place that is in any box. A map covers the image less its trim."""

    def strips(ends: np.ndarray, places: int, pixels: int) -> tuple[np.ndarray, np.ndarray]:
        """Cuts an axis at every edge. Which strips each box has; and their parts of each place."""
        ends = ((ends * pixels - data.trim) / (pixels - 2 * data.trim)).clip(0, 1) * places
        edges = np.union1d(ends, np.arange(places + 1))
        inside = (ends[:, :1] <= edges[:-1]) & (edges[1:] <= ends[:, 1:])
        return inside, np.eye(places)[edges[:-1].astype(int)] * np.diff(edges)[:, None]

    rows, heights = strips(boxes[:, 1::2], grid[0], data.height)
    columns, widths = strips(boxes[:, ::2], grid[1], data.width)
    return heights.T @ (rows.T @ columns) @ widths


class Supervision:
    """The boxes of the words of the training captions."""

    def __init__(
        self, data: ConfigDict, names: Sequence[str], images: list[list[list[str]]], grids: Grids
    ) -> None:
        def on_grids(phrase: Phrase) -> tuple[Sequence[int], dict[str, np.ndarray]]:
            maps = {name: coverage(phrase.boxes, grid, data) for name, grid in grids.items()}
            return phrase.words, {name: x.astype(np.float16) for name, x in maps.items()}

        pairs = zip(images, read_entities(data.entities, names, data.tokens), strict=True)
        self._grids, self._phrases = (
            grids,
            [[list(map(on_grids, _matched(c, theirs))) for c in ours] for ours, theirs in pairs],
        )
        say(f"Phrases with boxes: {sum(len(c) for image in self._phrases for c in image)} train")

    def covered(
        self,
        indices: Sequence[int],
        chosen: Sequence[np.ndarray],
        is_word: Bool[np.ndarray, "batch captions time"],
    ) -> dict[str, Float[np.ndarray, "batch captions time h w"]]:
        """For the `chosen` captions of each image. All is 0 for a word that has no box."""
        found = {
            k: np.zeros((*is_word.shape, *grid), np.float32) for k, grid in self._grids.items()
        }
        for image, (index, choices) in enumerate(zip(indices, chosen, strict=True)):
            for slot, choice in enumerate(choices):
                length = is_word[image, slot].sum()
                for words, maps in self._phrases[index][choice]:
                    for name, covered in maps.items():
                        found[name][image, slot, [w for w in words if w < length]] = covered
        return found


def _matched(caption: list[str], sentences: Sequence[Sentence]) -> list[Phrase]:
    """Entities' sentences are in another order than the data's, and differ here and there."""
    if same := [sentence for sentence in sentences if sentence.words == caption]:
        return same[0].phrases
    matchers = [difflib.SequenceMatcher(None, x.words, caption) for x in sentences]
    ratios = [matcher.ratio() for matcher in matchers]
    if max(ratios, default=0) < 0.6:
        return []
    nearest = int(np.argmax(ratios))
    blocks = matchers[nearest].get_matching_blocks()
    ours = {a + i: b + i for a, b, size in blocks for i in range(size)}
    moved = (
        Phrase([ours[word] for word in phrase.words if word in ours], phrase.boxes)
        for phrase in sentences[nearest].phrases
    )
    return [phrase for phrase in moved if phrase.words]
