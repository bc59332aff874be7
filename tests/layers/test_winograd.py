"""Winograd's convolution, against the definition of a convolution."""

import jax
import numpy as np
import pytest

from cond_attention.layers.winograd import winograd_convolution

pytestmark = pytest.mark.slow


def direct(x, kernel, xp=np):
    _, height, width, _ = x.shape
    x = xp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    return sum(x[:, i : i + height, j : j + width] @ kernel[i, j] for i, j in np.ndindex(3, 3))


def arguments(seed, *shape):
    rng = np.random.default_rng(seed)
    return rng.normal(size=shape).astype("f"), rng.normal(size=(3, 3, shape[-1], 4)).astype("f")


def error(actual, wanted):
    return np.linalg.norm(actual - wanted) / np.linalg.norm(wanted)


def with_gradients(convolution):
    def run(x, kernel):
        y, pull = jax.vjp(convolution, x, kernel)
        return y, *pull(np.cos(np.arange(y.size, dtype="f")).reshape(y.shape))

    return jax.jit(run)


@pytest.mark.parametrize("seed", range(8))
def test_any_size_gives_the_direct_convolution(seed):
    """Few channels get tiles of 4x4 and many get 2x2. Most sizes end in a partial tile."""
    height, width = np.random.default_rng(seed).integers(1, 11, 2)
    x, kernel = arguments(seed, 8, height, width, 1 if seed % 2 else 128)
    assert error(jax.jit(winograd_convolution)(x, kernel), direct(x, kernel.astype(float))) < 2e-6


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-6), ("bfloat16", 0.015)])
def test_the_output_and_gradients_of_large_tiles_are_close(precision, tolerance):
    x, kernel = arguments(0, 4, 11, 13, 32)
    wanted = with_gradients(lambda x, kernel: direct(x, kernel, jax.numpy))(x, kernel)
    with jax.default_matmul_precision(precision):
        actual = with_gradients(winograd_convolution)(x, kernel)
    errors = list(map(error, actual, wanted))
    assert tolerance / 20 < min(errors) <= max(errors) < tolerance


def test_gradients_can_be_mapped_and_differentiated_again():
    x, kernel = arguments(0, 3, 2, 5, 6, 2)

    def transformed(convolution):
        gradient = jax.grad(lambda x, kernel: (convolution(x, kernel) ** 2).sum(), (0, 1))
        for_each = jax.vmap(gradient, (1, None))
        return jax.jit(lambda *args: jax.jvp(for_each, args, args))(x, kernel)

    results = map(transformed, (winograd_convolution, lambda *args: direct(*args, jax.numpy)))
    assert max(jax.tree.leaves(jax.tree.map(error, *results))) < 5e-6
