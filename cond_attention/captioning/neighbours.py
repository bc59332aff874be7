"""Finds the words whose text-conditional masks are most alike, as in Zhou et al.'s Table 4."""

import numpy as np

from cond_attention.captioning.vocabulary import SPECIAL
from cond_attention.engine.predictor import Predictor
from cond_attention.errors import InputError, suggest


def nearest_words(model: Predictor, word: str, count: int = 6) -> list[str]:
    """Returns the words whose masks (rows of W_c) are nearest to `word`'s in Euclidean distance."""
    masks = model.variables["params"].get("decoder", {}).get("text_mask")
    if masks is None or not model.config.model.get("conditional"):
        raise InputError(
            "This model has no trained text-conditional masks; use a captioner such as "
            "coco_text_1gram, trained into its last stage."
        )
    word = word.lower()
    words = model.spec.vocabulary[len(SPECIAL) :]
    if word not in words:
        raise InputError(f"{word!r} is not in the model's vocabulary; {suggest(word, words)}")
    masks = np.asarray(masks)[len(SPECIAL) :]
    order = np.linalg.norm(masks - masks[words.index(word)], axis=1).argsort(kind="stable")
    return [words[index] for index in order if words[index] != word][:count]
