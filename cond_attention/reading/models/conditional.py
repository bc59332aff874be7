"""He et al. 2019, Figure 2: read one character a step, each from where the LSTM looks next."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.models.attention import ConditionalAttention, sweep_prior, with_positions
from cond_attention.models.cnn import CNN
from cond_attention.models.lstm import LSTM, InitialState, State

Memory = dict[str, Float[Array, "batch height width channels"]]  # The layers L, by name.
Maps = dict[str, Float[Array, "batch height width"]]
Carry = tuple[State, Float[Array, "batch hidden"]]  # The LSTM's state, and the query CG.


class Step(nn.Module):
    """Attends to every layer with the current query, then makes the next query."""

    scaled: bool
    dropout: float
    dtype: DTypeLike
    train: bool

    @nn.compact
    def __call__(
        self, carry: Carry, memory: Memory, priors: dict[str, Float[Array, " places"]]
    ) -> tuple[Carry, tuple[Float[Array, "batch channels"], Maps]]:
        state, query = carry
        glimpses, maps = [], {}
        for name, layer in sorted(memory.items()):
            batch, height, width, channels = layer.shape
            attention = ConditionalAttention(self.scaled, name=f"attention_{name}")
            glimpse, weights = attention(layer.reshape(batch, -1, channels), query, priors[name])
            glimpses.append(glimpse)
            maps[name] = weights.reshape(batch, height, width)
        g = jnp.concatenate(glimpses, axis=-1)
        state, query = LSTM(self.dropout, self.dtype, name="lstm")(state, g, self.train)  # Eq. 3.1
        return (state, query), (g, maps)


class ConditionalReader(nn.Module):
    """The defaults are the paper's att2. docs/configs.md explains each field."""

    num_classes: int
    length: int
    attend: Sequence[str] = ("conv4_3", "conv5_3")
    widths: Sequence[int] = (64, 128, 256, 512, 512, 512, 512)
    depths: Sequence[int] = (2, 2, 3, 3, 3, 1, 1)
    pools: Sequence[int] = (1, 1, 2, 2, 2, 2, 2)
    first_stride: int = 1
    hidden: int = 512
    scaled: bool = False
    positions: bool = False
    sweep: float = 0.0
    shared_classifier: bool = True
    cnn_dropout: float = 1.0
    decoder_dropout: float = 1.0
    norm_momentum: float = 0.99
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, images: Float[Array, "batch height width 3"], train: bool
    ) -> tuple[Float[Array, "batch length classes"], dict[str, Any]]:
        features = CNN(
            self.widths,
            self.depths,
            self.pools,
            self.hidden,
            self.first_stride,
            self.cnn_dropout,
            self.norm_momentum,
            self.dtype,
            self.axis_name,
            name="encoder",
        )(images, train)
        memory, summary = {name: features.layer(name) for name in self.attend}, features.summary
        if self.positions:
            memory = {name: with_positions(layer) for name, layer in memory.items()}
        priors = {
            name: self.sweep * sweep_prior(self.length, *layer.shape[1:3])
            for name, layer in memory.items()
        }

        c = InitialState(0.5 * self.decoder_dropout, self.dtype, name="initial_c")(summary, train)
        h = InitialState(0.5 * self.decoder_dropout, self.dtype, name="initial_h")(summary, train)
        steps = nn.scan(
            Step,
            variable_broadcast="params",
            split_rngs={"params": False, "dropout": True},
            in_axes=(nn.broadcast, 0),
            out_axes=1,
            unroll=5 if train else 1,  # XLA then sums five steps' gradients of a layer in one pass.
        )(self.scaled, 0.3 * self.decoder_dropout, self.dtype, train, name="step")
        # The first query is the global feature itself (section 3.1).
        _, (glimpses, maps) = steps(((c, h), summary.astype(jnp.float32)), memory, priors)
        return self._classify(glimpses), {"attention": maps}

    def _classify(
        self, g: Float[Array, "batch length channels"]
    ) -> Float[Array, "batch length classes"]:
        """Eq. 3.5, in float32."""
        dense: Any = nn.Dense
        if not self.shared_classifier:
            dense = nn.vmap(
                dense,
                in_axes=1,
                out_axes=1,
                variable_axes={"params": 0},
                split_rngs={"params": True},
            )
        init = nn.initializers.truncated_normal(0.01)
        return dense(self.num_classes, kernel_init=init, dtype=jnp.float32, name="classifier")(g)
