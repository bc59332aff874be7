"""Keeps XLA from merging a computation into the operations that use its result."""

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array


def materialised(x: Array) -> Array:
    """Returns `x` unchanged, but makes XLA write it to memory, in row-major order.

    XLA otherwise recomputes a cheap value wherever it is read, and folds a transpose into the
    matrix multiplication that follows. `jax.lax.optimization_barrier` does not prevent that on a
    CPU in JAX 0.10, but a call that may not be inlined does.
    """
    return set_xla_metadata(_identity(x), inlineable="false")


@jax.jit
def _identity(x: Array) -> Array:
    return x
