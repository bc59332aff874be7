"""The LSTM of both papers' code: one matrix for the four gates, and a constant forget bias."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from cond_attention.layers.matmul import Dense
from cond_attention.layers.shapes import Vectors

Units = Float[Array, "*batch units"]
_xavier = nn.initializers.xavier_uniform()


def uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    """Initialises weights uniformly between -0.08 and 0.08."""
    return jax.random.uniform(key, shape, dtype, -0.08, 0.08)


class LSTMState(NamedTuple):
    c: Units  # The cell state, in float32.
    h: Units  # The hidden state, in float32.


def zero_state(*shape: int) -> LSTMState:
    return LSTMState(jnp.zeros(shape), jnp.zeros(shape))


class LSTM(nn.Module):
    """Runs one LSTM step, with independent dropout on the input, the output and the carried h."""

    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    squash: bool = True  # True gives h = o * tanh(c). False gives o * c, as Zhou et al. print it.
    forget_bias: float = 1.0

    @nn.compact
    def __call__(self, state: LSTMState, x: Units, train: bool) -> tuple[LSTMState, Units]:
        c, h = state
        drop = nn.Dropout(self.dropout, deterministic=not train)
        gates = Dense(4 * h.shape[-1], kernel_init=uniform, dtype=self.dtype, name="gates")(
            jnp.concatenate([drop(x), h], axis=-1)
        )
        i, f, g, o = jnp.split(gates.astype(jnp.float32), 4, axis=-1)
        c = nn.sigmoid(f + self.forget_bias) * c + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * (jnp.tanh(c) if self.squash else c)
        return LSTMState(c, drop(h)), drop(h)


class InitialState(nn.Module):
    """Predicts c_0 or h_0 from the global feature (He et al., section 4.1)."""

    dropout: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Vectors, train: bool) -> Vectors:
        hidden = x.shape[-1]
        x = jnp.tanh(Dense(hidden, kernel_init=_xavier, dtype=self.dtype, name="fc1")(x))
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        x = Dense(hidden, kernel_init=_xavier, dtype=self.dtype, name="fc2")(x)
        return x.astype(jnp.float32)
