"""The bfloat16 multiplication of a CPU, against NumPy on rounded inputs."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from ml_dtypes import bfloat16

from cond_attention.layers.matmul import Dense, matmul

RNG = np.random.default_rng(0)


def rounded(x):
    return x.astype(bfloat16).astype(np.float64)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


# In the last two, the right matrix is large enough to change sides.
@pytest.mark.parametrize("shape", [(7, 300, 5), (3, 4, 9, 6), (2, 9, 40), (3, 1, 9, 12)], ids=str)
def test_both_passes_round_their_inputs_and_sum_in_float32(shape):
    *batch, rows, inner, columns = shape
    a, b = normal(*batch, rows, inner), normal(*batch, inner, columns)
    cotangent = normal(*batch, rows, columns)

    @jax.jit
    def run(a, b):
        product, pull = jax.vjp(matmul, a, b)
        return matmul(a, b), product, *pull(cotangent)

    with jax.default_matmul_precision("bfloat16"):
        results = run(a, b)
    a, b, cotangent = map(rounded, (a, b, cotangent))
    for result, wanted in zip(
        results, (a @ b, a @ b, cotangent @ b.mT, a.mT @ cotangent), strict=True
    ):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, wanted, atol=1e-6 * np.abs(wanted).max())


def test_the_dense_layer_is_flax_s_unless_bfloat16_is_asked_for():
    x = normal(2, 3, 8)
    variables = nn.Dense(5, bias_init=nn.initializers.ones).init(jax.random.key(0), x)
    apply = jax.jit(Dense(5).apply)
    with jax.default_matmul_precision(None):
        np.testing.assert_array_equal(apply(variables, x), jax.jit(nn.Dense(5).apply)(variables, x))
    with jax.default_matmul_precision("bfloat16"):
        wanted = rounded(x) @ rounded(np.asarray(variables["params"]["kernel"])) + 1
        np.testing.assert_allclose(apply(variables, x), wanted, atol=1e-6)


@pytest.mark.parametrize("rows", [16, 32, 48, 64])
def test_a_wide_layer_of_few_rows_can_feed_a_narrow_one(rows):
    rng = np.random.default_rng(rows)
    x, up, down = (
        rng.integers(-1, 2, shape).astype(np.float32)
        for shape in ((rows, 240), (240, 480), (480, 240))
    )
    with jax.default_matmul_precision("bfloat16"):
        y = jax.jit(lambda x, up, down: matmul(jax.nn.relu(matmul(x, up)), down))(x, up, down)
    # bfloat16 holds these small integers exactly.
    np.testing.assert_array_equal(y, np.maximum(x @ up, 0) @ down)
