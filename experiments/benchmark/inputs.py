"""Made-up inputs of realistic sizes."""

import numpy as np
from jaxtyping import Float16, Int

VOCABULARY = 10_000


def features(count: int) -> Float16[np.ndarray, "count 14 14 512"]:
    """Like VGG-16's last map: not negative, and half of it zero."""
    return np.random.default_rng(0).normal(size=(count, 14, 14, 512)).clip(0).astype(np.float16)


def _caption(rng: np.random.Generator) -> Int[np.ndarray, " words"]:
    """As in COCO: 8 words or more, 10.5 on average, with frequencies by Zipf's law."""
    length = min(7 + rng.geometric(1 / 3.5), 20)
    return 1 + ((VOCABULARY - 1) ** rng.random(length)).astype(int)


def words(count: int) -> Int[np.ndarray, "count 5 21"]:
    """Five captions an image, each followed by its end, 0, and by padding, -1."""
    rng, rows = np.random.default_rng(0), np.full((count * 5, 21), -1, np.int32)
    for row in rows:
        caption = [*_caption(rng), 0]
        row[: len(caption)] = caption
    return rows.reshape(count, 5, 21)


def corpus(count: int) -> tuple[list[str], list[list[str]]]:
    """A caption and five references for each image: variations on one sentence, punctuated."""
    rng = np.random.default_rng(0)
    spellings = ["".join(rng.choice(list("aeiouhqwxz"), 5)) for _ in range(VOCABULARY)]

    def variation(theme: np.ndarray) -> str:
        ids = _caption(rng)
        ids = np.where(rng.random(len(ids)) < 0.6, np.resize(theme, len(ids)), ids)
        marks = rng.choice(["", ",", "'s", "-up"], len(ids) - 1, p=[0.985, 0.01, 0.002, 0.003])
        marked = zip(ids, [*marks, "." * (rng.random() < 0.9)], strict=True)
        return " ".join(spellings[word] + mark for word, mark in marked).capitalize()

    images = [[variation(theme) for _ in range(6)] for theme in map(_caption, [rng] * count)]
    return [image[0] for image in images], [image[1:] for image in images]
