"""Synthetic inputs of realistic sizes for the benchmark."""

import numpy as np
from jaxtyping import Float16, Int, UInt8

VOCABULARY = 10_000


def pixels(count: int, height: int, width: int) -> UInt8[np.ndarray, "count height width 3"]:
    return np.random.default_rng(0).integers(256, size=(count, height, width, 3), dtype=np.uint8)


def labels(count: int, length: int, symbols: int) -> Int[np.ndarray, "count length"]:
    """Returns a reader's labels of 1 to `length` symbols, each padded with the blank."""
    rng = np.random.default_rng(0)
    ids = rng.integers(symbols, size=(count, length), dtype=np.int32)
    return np.where(np.arange(length) <= rng.integers(length, size=(count, 1)), ids, symbols)


def features(count: int) -> Float16[np.ndarray, "count 14 14 512"]:
    """Returns features like VGG-16's last feature map: non-negative, and half of them zero."""
    return np.random.default_rng(0).normal(size=(count, 14, 14, 512)).clip(0).astype(np.float16)


def caption(rng: np.random.Generator) -> Int[np.ndarray, " words"]:
    """Returns word IDs as in COCO: at least 8, 10.5 on average, with frequencies by Zipf's law."""
    length = min(7 + rng.geometric(1 / 3.5), 20)
    return 1 + ((VOCABULARY - 1) ** rng.random(length)).astype(int)


def words(count: int) -> Int[np.ndarray, "count 5 21"]:
    """Returns five captions for each image, each followed by EOS (0) and then padding (-1)."""
    rng = np.random.default_rng(0)
    rows = np.full((count * 5, 21), -1, np.int32)
    for row in rows:
        ids = [*caption(rng), 0]
        row[: len(ids)] = ids
    return rows.reshape(count, 5, 21)
