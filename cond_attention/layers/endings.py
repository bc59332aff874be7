"""Masks for sequences that stop at their first end symbol."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int


def before_any(flags: Bool[Array, "*batch time"]) -> Bool[Array, "*batch time"]:
    """Returns a mask that is true up to and including the first true flag."""
    return jnp.cumsum(flags, axis=-1) - flags == 0


def up_to_end(ids: Int[Array, "*batch time"], end: int) -> Bool[Array, "*batch time"]:
    """Returns a mask that is true up to and including the first `end` symbol."""
    return before_any(ids == end)
