"""Maps a phrase's boxes onto the grid of an attention map, to supervise or score the attention."""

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
    """Returns the size of each spatial attention map, or raises an error if the model has none."""

    def maps() -> Mapping[str, jax.Array]:
        variables = model.initial_variables(jax.random.key(0))
        features, _ = model.features(variables, model.blank_input())
        step, state = start_decoding(model.decoder, get_part(variables, "decoder"), features)
        state = jax.tree.map(lambda x: x[:, None], state)  # The image has one caption.
        _, _, attention = step(state, jax.numpy.zeros((1, 1), int))
        return attention

    grids = {name: x.shape[2:] for name, x in jax.eval_shape(maps).items() if name != "channels"}
    if not grids:
        raise InputError(
            f"{model.config.model.name} does not attend to spatial positions, so boxes say "
            "nothing about it; use a captioner such as coco_cond or coco_soft."
        )
    return grids


def coverage(boxes: Boxes, grid: tuple[int, int], data: ConfigDict) -> Float[np.ndarray, "h w"]:
    """Returns the exact fraction of each grid cell that lies in the union of the boxes.

    The grid spans the image once `data.trim` is cut from each side.
    """

    def strips(ends: np.ndarray, cells: int, pixels: int) -> tuple[np.ndarray, np.ndarray]:
        """Cuts one axis into strips at every edge of a box or a cell.

        Returns whether each box includes each strip, of shape (boxes, strips), and the fraction of
        each cell that each strip takes up, of shape (strips, cells).
        """
        ends = ((ends * pixels - data.trim) / (pixels - 2 * data.trim)).clip(0, 1) * cells
        edges = np.union1d(ends, np.arange(cells + 1))
        inside = (ends[:, :1] <= edges[:-1]) & (edges[1:] <= ends[:, 1:])
        return inside, np.eye(cells)[edges[:-1].astype(int)] * np.diff(edges)[:, None]

    rows, heights = strips(boxes[:, 1::2], grid[0], data.height)
    columns, widths = strips(boxes[:, ::2], grid[1], data.width)
    return heights.T @ (rows.T @ columns) @ widths


class Supervision:
    """The targets of the attention loss: the area that each word of a training caption names.

    `images` has the tokenised captions of each image, and `names` has the images' file names.
    """

    def __init__(
        self, data: ConfigDict, names: Sequence[str], images: list[list[list[str]]], grids: Grids
    ) -> None:
        def on_grids(phrase: Phrase) -> tuple[Sequence[int], dict[str, np.ndarray]]:
            maps = {name: coverage(phrase.boxes, grid, data) for name, grid in grids.items()}
            return phrase.words, {name: area.astype(np.float16) for name, area in maps.items()}

        annotated = read_entities(data.entities, names, data.tokens)
        self._grids = grids
        self._phrases = [
            [list(map(on_grids, _phrases_of(caption, sentences))) for caption in captions]
            for captions, sentences in zip(images, annotated, strict=True)
        ]
        count = sum(len(phrases) for image in self._phrases for phrases in image)
        say(f"Phrases with boxes: {count} train")

    def covered(
        self,
        indices: Sequence[int],
        chosen: Sequence[np.ndarray],
        is_word: Bool[np.ndarray, "batch captions time"],
    ) -> dict[str, Float[np.ndarray, "batch captions time h w"]]:
        """Returns the `coverage` of each word's boxes, for the `chosen` captions of each image.

        A word that has no box gets a map of zeros.
        """
        targets = {
            name: np.zeros((*is_word.shape, *grid), np.float32)
            for name, grid in self._grids.items()
        }
        for image, (index, choices) in enumerate(zip(indices, chosen, strict=True)):
            for slot, choice in enumerate(choices):
                length = is_word[image, slot].sum()
                for words, maps in self._phrases[index][choice]:
                    times = [time for time in words if time < length]
                    for name, covered in maps.items():
                        targets[name][image, slot, times] = covered
        return targets


def _phrases_of(caption: list[str], sentences: Sequence[Sentence]) -> list[Phrase]:
    """Returns a caption's phrases, from the annotated sentence that is most like the caption.

    Flickr30k Entities lists an image's sentences in a different order from the data set, and some
    are worded differently. A caption that resembles none of them has no phrases.
    """
    if identical := [sentence for sentence in sentences if sentence.words == caption]:
        return identical[0].phrases
    matchers = [difflib.SequenceMatcher(None, sentence.words, caption) for sentence in sentences]
    ratios = [matcher.ratio() for matcher in matchers]
    if max(ratios, default=0) < 0.6:
        return []
    nearest = int(np.argmax(ratios))
    blocks = matchers[nearest].get_matching_blocks()
    # This maps a word's index in the sentence to its index in the caption.
    caption_index = {a + i: b + i for a, b, size in blocks for i in range(size)}
    aligned = (
        Phrase([caption_index[i] for i in phrase.words if i in caption_index], phrase.boxes)
        for phrase in sentences[nearest].phrases
    )
    return [phrase for phrase in aligned if phrase.words]
