"""The LSTM of both papers' code: one matrix for the four gates, and a forget bias of 1."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

State = tuple[Float[Array, "batch hidden"], Float[Array, "batch hidden"]]  # (c, h), in float32


def _uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    return jax.random.uniform(key, shape, dtype, -0.08, 0.08)


class LSTM(nn.Module):
    """One step, with independent dropout on the input, the output and the carried h."""

    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, state: State, x: Float[Array, "batch inputs"], train: bool
    ) -> tuple[State, Float[Array, "batch hidden"]]:
        c, h = state
        drop = nn.Dropout(self.dropout, deterministic=not train)
        gates = nn.Dense(4 * h.shape[-1], kernel_init=_uniform, dtype=self.dtype, name="gates")(
            jnp.concatenate([drop(x), h], axis=-1)
        )
        i, f, g, o = jnp.split(gates.astype(jnp.float32), 4, axis=-1)
        c = nn.sigmoid(f + 1) * c + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (c, drop(h)), drop(h)
