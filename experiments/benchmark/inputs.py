"""Synthetic inputs of realistic sizes for the benchmark."""

import numpy as np
from jaxtyping import Float16, Int

VOCABULARY = 10_000


def features(count: int) -> Float16[np.ndarray, "count 14 14 512"]:
    """Returns features like VGG-16's last feature map: non-negative, and half of them zero."""
    return np.random.default_rng(0).normal(size=(count, 14, 14, 512)).clip(0).astype(np.float16)


def _caption(rng: np.random.Generator) -> Int[np.ndarray, " words"]:
    """Returns word IDs as in COCO: at least 8, 10.5 on average, with frequencies by Zipf's law."""
    length = min(7 + rng.geometric(1 / 3.5), 20)
    return 1 + ((VOCABULARY - 1) ** rng.random(length)).astype(int)


def words(count: int) -> Int[np.ndarray, "count 5 21"]:
    """Returns five captions for each image, each followed by EOS (0) and then padding (-1)."""
    rng = np.random.default_rng(0)
    rows = np.full((count * 5, 21), -1, np.int32)
    for row in rows:
        caption = [*_caption(rng), 0]
        row[: len(caption)] = caption
    return rows.reshape(count, 5, 21)


def corpus(count: int) -> tuple[list[str], list[list[str]]]:
    """Returns a caption and five references for each image, as punctuated variations on a theme."""
    rng = np.random.default_rng(0)
    spellings = ["".join(rng.choice(list("aeiouhqwxz"), 5)) for _ in range(VOCABULARY)]

    def variation(theme: np.ndarray) -> str:
        """Returns a sentence that takes about 60% of its words from `theme`."""
        ids = _caption(rng)
        ids = np.where(rng.random(len(ids)) < 0.6, np.resize(theme, len(ids)), ids)
        marks = rng.choice(["", ",", "'s", "-up"], len(ids) - 1, p=[0.985, 0.01, 0.002, 0.003])
        full_stop = "." if rng.random() < 0.9 else ""
        marked = zip(ids, [*marks, full_stop], strict=True)
        return " ".join(spellings[word] + mark for word, mark in marked).capitalize()

    images = []
    for _ in range(count):
        theme = _caption(rng)
        images.append([variation(theme) for _ in range(6)])
    return [image[0] for image in images], [image[1:] for image in images]
