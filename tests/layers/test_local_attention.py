"""Local self-attention, against a loop over every pair of positions."""

import itertools

import jax
import numpy as np
import pytest

from cond_attention.layers.local_attention import LocalAttention


@pytest.mark.parametrize(
    ("rows", "columns", "reach"), [(2, 20, 4), (3, 14, 3), (2, 9, 3), (1, 2, 5)]
)
def test_each_position_attends_within_reach_with_a_bias_for_the_offset(rows, columns, reach):
    rng = np.random.default_rng(0)
    query, key, value = rng.normal(size=(3, 2, rows * columns, 3, 8)).astype(np.float32)
    table = rng.normal(size=(3, 3, 2 * reach + 1)).astype(np.float32)
    found = jax.jit(LocalAttention(rows, reach).apply)(
        {"params": {"bias": table}}, query, key, value
    )

    scores = np.einsum("bqhc,bkhc->bhqk", query, key) / np.sqrt(8)
    places = list(itertools.product(range(rows), range(columns)))
    for (q, (row, column)), (k, (key_row, key_column)) in itertools.product(
        enumerate(places), repeat=2
    ):
        offset = key_column - column
        if abs(offset) > reach:
            scores[:, :, q, k] = -np.inf
        else:
            scores[:, :, q, k] += table[:, np.sign(key_row - row) + 1, offset + reach]
    weights = np.exp(scores) / np.exp(scores).sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(found, np.einsum("bhqk,bkhc->bqhc", weights, value), atol=1e-5)
