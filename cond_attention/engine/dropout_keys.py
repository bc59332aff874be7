"""A fast random number generator for dropout, which draws hundreds of millions of numbers a step.

JAX's default generator takes a hundred operations for each number, and on a CPU it makes dozens of
passes over memory. On a GPU, XLA's generator writes 32 bits for each unit to memory and reads them
back, with three kernel launches for each mask. A hash of the unit's index takes twenty operations,
and is fused into the kernel that applies the mask.
applies the mask.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array, PRNGKeyArray, UInt32

Key = UInt32[Array, "2"]


def dropout_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """Derives a key for the generator that suits the backend.

    A TPU uses its hardware generator, and the others use `HASHED`.
    """
    key_words, generator = (4, "rbg") if jax.default_backend() == "tpu" else (2, HASHED)
    return jax.random.wrap_key_data(jax.random.bits(key, (key_words,), jnp.uint32), impl=generator)


def _mix(x: UInt32[Array, "*any"]) -> UInt32[Array, "*any"]:
    """Applies MurmurHash3's finaliser, a permutation in which every bit affects every other."""
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def _hash(key: Key, x: UInt32[Array, "*any"]) -> UInt32[Array, "*any"]:
    return _mix(_mix(x + key[0]) ^ key[1])


def _indices(shape: Sequence[int]) -> UInt32[Array, "*shape"]:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _bits(key: Key, width: int, shape: Sequence[int]) -> Array:
    return _hash(key, _indices(shape)).astype(f"uint{width}")


def _fold_in(key: Key, data: UInt32[Array, "*any"] | int) -> UInt32[Array, "*any 2"]:
    """Returns a new key for each integer in `data`."""
    return _hash(key, _mix(jnp.asarray(data, jnp.uint32))[..., None] ^ ~_indices((2,)) << 30)


HASHED = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _fold_in(jnp.zeros(2, jnp.uint32), seed),
    split=lambda key, shape: _fold_in(key[::-1], _indices(shape)),
    random_bits=_bits,
    fold_in=_fold_in,
    name="hashed",
)
