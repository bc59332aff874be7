"""The two-stage search for the largest values agrees with a stable sort."""

import numpy as np
import pytest

from cond_attention.decoding.top_k import top_k


@pytest.mark.parametrize("count", [7, 1536, 5001])
def test_the_largest_values_come_first_and_ties_go_to_the_lower_index(count):
    rng = np.random.default_rng(count)
    distinct = rng.normal(size=count)
    tied = rng.integers(40, size=count)
    mostly_banned = np.where(np.arange(count) == count - 1, 0.0, -np.inf)
    values = np.stack([distinct, tied, mostly_banned]).astype(np.float32)
    expected = np.argsort(-values, kind="stable")[:, :3]
    largest, indices = top_k(values, 3)
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_array_equal(largest, np.take_along_axis(values, expected, axis=1))
