"""Matrix multiplication that takes bfloat16 inputs on a CPU, and accumulates in float32.

`jax.default_matmul_precision("bfloat16")` asks for this arithmetic, but XLA ignores the request on
a CPU. The functions here honour it. Everything between the multiplications stays in float32, which
a CPU computes faster than bfloat16.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from cond_attention.layers.materialise import materialised

Left = Float[Array, "*batch rows inner"]
Right = Float[Array, "*batch inner columns"]
Product = Float[Array, "*batch rows columns"]


def rounds_inputs(x: Array) -> bool:
    """Returns whether multiplications by `x` round their inputs to bfloat16."""
    return x.dtype == jnp.float32 and jax.default_matmul_precision.value == "bfloat16"


def matmul(a: Left, b: Right) -> Product:
    """Multiplies two stacks of matrices, at JAX's default matmul precision."""
    return _bfloat16_matmul(a, b) if rounds_inputs(a) else a @ b


def with_rounded_kernels(variables: PyTree) -> PyTree:
    """Returns the variables with the dense layers' kernels in bfloat16.

    Rounding a large encoder's kernels in every call would take a seventh of its time.
    """
    return jax.tree.map_with_path(
        lambda path, x: x.astype(jnp.bfloat16) if path[-1].key == "kernel" and x.ndim == 2 else x,
        variables,
    )


def _dense_product(x: Array, kernel: Right, *args: Any, **kwargs: Any) -> Array:
    """Stands in for `jax.lax.dot_general` in a dense layer."""
    if not rounds_inputs(x):
        return jax.lax.dot_general(x, kernel, *args, **kwargs)
    return _bfloat16_matmul(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)


# This is `nn.Dense`, with the same weights, at JAX's default matmul precision.
Dense = functools.partial(nn.Dense, dot_general=_dense_product)


@jax.custom_vjp
def _bfloat16_matmul(a: Left, b: Right) -> Product:
    """Multiplies two matrices outside of differentiation, as in encoding or decoding."""
    a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    *_, inner, columns = b.shape
    if a.ndim > 2 or 10 * len(a) > columns or inner > 8 * columns:
        return _multiply("...ri,...ic->...rc", a, b)
    # XLA copies the right matrix into a layout of its own for every multiplication. A decoding step
    # has few rows and large weights, so the weights go on the left. XLA transposes them only once,
    # before the loop.
    transposed = materialised(_multiply("...ci,...ri->...cr", materialised(b.mT), a))
    # XLA would fold this transpose into the next multiplication, for which it then has no kernel.
    return materialised(transposed.mT)


def _forward(a: Left, b: Right) -> tuple[Product, tuple[Left, Right]]:
    rounded = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return _multiply("...ri,...ic->...rc", *rounded), rounded


def _backward(rounded: tuple[Left, Right], d_product: Product) -> tuple[Left, Right]:
    """Returns both gradients. JAX's own rule would multiply a float32 cotangent, in float32."""
    a, b = rounded
    d_product = d_product.astype(jnp.bfloat16)
    d_a = _multiply("...rc,...ic->...ri", d_product, b)
    # XLA falls back on float32 unless the left matrix is stored with the summed axis last.
    d_b = _multiply("...ir,...rc->...ic", materialised(a.mT), d_product)
    return d_a, d_b


def _multiply(subscripts: str, a: Array, b: Array) -> Array:
    """Multiplies bfloat16 matrices into float32, the only result type with a fast kernel."""
    return jnp.einsum(subscripts, a, b, preferred_element_type=jnp.float32)


_bfloat16_matmul.defvjp(_forward, _backward)
