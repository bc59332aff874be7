"""Canonical correlation analysis between images and the words of their captions."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Rows = Float[np.ndarray, "rows columns"]
_RIDGE = 0.3  # Times a view's mean variance.


def tf_idf(images: Sequence[Sequence[Sequence[int]]], words: range) -> "csr_array":
    """A unit row for each image, from all of its captions."""
    from scipy import sparse  # Slow to import, and only fitting needs it.

    pairs = [(i, w - words.start) for i, x in enumerate(images) for c in x for w in c if w in words]
    counts = sparse.csr_array(
        (np.ones(len(pairs)), tuple(np.transpose(pairs))), (len(images), len(words))
    )
    rows = counts * np.log((1 + len(images)) / (1 + (counts > 0).sum(axis=0)))
    return sparse.csr_array(rows / np.sqrt((rows**2).sum(axis=1)).clip(1e-9)[:, None])


def cca(
    batches: Iterable[Rows], y: "csr_array", dimensions: int, ridge: float = _RIDGE
) -> tuple[Float[np.ndarray, " columns"], Rows, Float[np.ndarray, " dimensions"]]:
    """The mean of x, its canonical directions, and their correlations with y, highest first.

    x comes in batches, so that it need not fit in memory.
    """
    from scipy import linalg

    count, total, xx, yx = 0, np.zeros(1), np.zeros(1), np.zeros(1)
    for x in batches:
        total, xx, yx = total + x.sum(axis=0), xx + x.T @ x, yx + y[count : count + len(x)].T @ x
        count += len(x)
    x_mean, y_mean = total / count, y.mean(axis=0)

    def covariance(products: Rows, mean: np.ndarray) -> Rows:
        plain = products / count - np.outer(mean, mean)
        return plain + (ridge * plain.diagonal().mean() + 1e-9) * np.eye(len(mean))

    yx = yx / count - np.outer(y_mean, x_mean)
    explained = yx.T @ linalg.solve(covariance((y.T @ y).toarray(), y_mean), yx, assume_a="pos")
    top = (max(len(x_mean) - dimensions, 0), len(x_mean) - 1)
    squares, directions = linalg.eigh(explained, covariance(xx, x_mean), subset_by_index=top)
    return x_mean, directions[:, ::-1], squares[::-1].clip(0) ** 0.5
