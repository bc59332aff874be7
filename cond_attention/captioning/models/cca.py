"""Canonical correlation analysis (CCA) between images and the words of their captions."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Rows = Float[np.ndarray, "rows columns"]
_RIDGE = 0.3  # The ridge that is added to a covariance matrix, as a multiple of its mean variance.


def tf_idf(images: Sequence[Sequence[Sequence[int]]], words: range) -> "csr_array":
    """Returns a TF-IDF row of unit length for each image, from the word ids of all its captions.

    There is one column for each id in `words`. Other ids are ignored.
    """
    from scipy import sparse  # SciPy is slow to import, and only fitting needs it.

    pairs = [
        (image, word - words.start)
        for image, captions in enumerate(images)
        for caption in captions
        for word in caption
        if word in words
    ]
    counts = sparse.csr_array(
        (np.ones(len(pairs)), tuple(np.transpose(pairs))), (len(images), len(words))
    )
    rows = counts * np.log((1 + len(images)) / (1 + (counts > 0).sum(axis=0)))
    return sparse.csr_array(rows / np.sqrt((rows**2).sum(axis=1)).clip(1e-9)[:, None])


def cca(
    batches: Iterable[Rows], y: "csr_array", dimensions: int, ridge: float = _RIDGE
) -> tuple[Float[np.ndarray, " columns"], Rows, Float[np.ndarray, " dimensions"]]:
    """Returns the mean of x, its canonical directions, and their correlations with y.

    The directions are columns, in order of falling correlation. The rows of x come in `batches`, so
    that x need not fit in memory.
    """
    from scipy import linalg

    count = 0
    x_sum, xx, yx = np.zeros(1), np.zeros(1), np.zeros(1)  # The sums of x, x.T @ x and y.T @ x.
    for x in batches:
        x_sum = x_sum + x.sum(axis=0)
        xx = xx + x.T @ x
        yx = yx + y[count : count + len(x)].T @ x
        count += len(x)
    x_mean = x_sum / count
    y_mean = y.mean(axis=0)

    def covariance(gram: Rows, mean: np.ndarray) -> Rows:
        """Returns the covariance matrix plus the ridge, given the Gram matrix and the mean."""
        empirical = gram / count - np.outer(mean, mean)
        return empirical + (ridge * empirical.diagonal().mean() + 1e-9) * np.eye(len(mean))

    yx = yx / count - np.outer(y_mean, x_mean)
    explained = yx.T @ linalg.solve(covariance((y.T @ y).toarray(), y_mean), yx, assume_a="pos")
    top = (max(len(x_mean) - dimensions, 0), len(x_mean) - 1)
    # The eigenvalues are the squares of the canonical correlations, in ascending order.
    squares, directions = linalg.eigh(explained, covariance(xx, x_mean), subset_by_index=top)
    return x_mean, directions[:, ::-1], squares[::-1].clip(0) ** 0.5
