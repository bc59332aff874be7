"""Compatibility functions, which score how well each spatial position matches a query."""

from collections.abc import Callable
from typing import Annotated

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cond_attention.layers.matmul import Dense
from cond_attention.settings.rules import one_of

Query = Float[Array, "batch n 1 channels"]
Keys = Float[Array, "batch 1 positions channels"]
Scores = Float[Array, "batch n positions"]
CompatibilityFunction = Callable[[Query, Keys], Scores]


def dot(query: Query, keys: Keys) -> Scores:
    """Returns the dot product, as in He et al.'s eq. 3.2."""
    return jnp.einsum(
        "bpc,bnc->bnp", keys[:, 0], query[:, :, 0], preferred_element_type=jnp.float32
    )


def scaled(query: Query, keys: Keys) -> Scores:
    """Returns the dot product divided by the square root of the channels (Vaswani et al. 2017)."""
    return dot(query, keys) * keys.shape[-1] ** -0.5


class Additive(nn.Module):
    """Scores with a network that has one hidden layer (Bahdanau et al. 2015)."""

    @nn.compact
    def __call__(self, query: Query, keys: Keys) -> Scores:
        channels, dtype = keys.shape[-1], keys.dtype
        hidden = Dense(channels, dtype=dtype, name="key")(keys)
        hidden += Dense(channels, use_bias=False, dtype=dtype, name="query")(query)
        return nn.Dense(1, use_bias=False, dtype=dtype, name="score")(jnp.tanh(hidden))[..., 0]


class Cosine(nn.Module):
    """Scores by cosine similarity times a learnt scale.

    Without the scale, scores from -1 to 1 could not concentrate a softmax over many positions.
    """

    @nn.compact
    def __call__(self, query: Query, keys: Keys) -> Scores:
        scale = self.param("scale", nn.initializers.constant(10.0), ())
        return scale * dot(_unit_length(query), _unit_length(keys))


def _unit_length(x: Float[Array, "*any channels"]) -> Float[Array, "*any channels"]:
    x = x.astype(jnp.float32)
    return x * jax.lax.rsqrt((x**2).sum(axis=-1, keepdims=True) + 1e-6)


# Each entry builds the function. It is called inside a module, which then owns any weights.
BY_NAME: dict[str, Callable[[], CompatibilityFunction]] = {
    "dot": lambda: dot,
    "scaled": lambda: scaled,
    "additive": lambda: Additive(name="additive"),
    "cosine": lambda: Cosine(name="cosine"),
}
# This is the type of a model's `compatibility` field.
Compatibility = Annotated[str | CompatibilityFunction, one_of("", *BY_NAME)]


def chosen_compatibility(compatibility: Compatibility, is_scaled: bool) -> Compatibility:
    """Returns `compatibility`, or if it is empty, "scaled" or "dot" according to `is_scaled`."""
    return compatibility or ("scaled" if is_scaled else "dot")
