"""He et al. 2019, Figure 2: read one character a step, each from where the LSTM looks next."""

import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PyTree

from cond_attention.layers.attention import ConditionalAttention, sweep_prior, with_positions
from cond_attention.layers.cnn import CNN
from cond_attention.layers.lstm import LSTM, InitialState, LSTMState
from cond_attention.layers.mixer import Mixer
from cond_attention.layers.shapes import Images, Map, Vectors
from cond_attention.reading.models.base import LayerNames, Logits, Multiplier, Output, ReaderModel
from cond_attention.settings.rules import Count, Counts, Share

Memory = dict[str, Map]  # The layers L, by name.
Maps = dict[str, Float[Array, "batch height width"]]
Carry = tuple[LSTMState, Vectors]  # And the query CG.


class Glance(nn.Module):
    """Attends to every layer with the current query, then makes the next query."""

    scaled: bool
    dropout: float
    dtype: DTypeLike
    train: bool

    @nn.compact
    def __call__(
        self, carry: Carry, memory: Memory, priors: PyTree
    ) -> tuple[Carry, tuple[Vectors, Vectors, Maps]]:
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
        return (state, query), (g, query, maps)


class ConditionalReader(ReaderModel):
    """The defaults are the paper's att2."""

    attend: LayerNames = ("conv4_3", "conv5_3")  # The layers to attend to, by block and layer.
    widths: Counts = (64, 128, 256, 512, 512, 512, 512)  # Channels of each block of the CNN.
    depths: Counts = (2, 2, 3, 3, 3, 1, 1)  # Convolutions in each block.
    pools: Counts = (1, 1, 2, 2, 2, 2, 2)  # Max pooling after each block; 1 is none.
    first_stride: Count = 1  # Stride of the first convolution.
    hidden: Count = 512  # Width of the global feature and the LSTM.
    scaled: bool = False  # Divide attention scores by the square root of the channels.
    positions: bool = False  # Add a sinusoidal code of each place to the attended layers.
    sweep: float = 0.0  # A bonus for the places where evenly spaced text would be at each step.
    shared_classifier: bool = True  # One for all positions (the paper), or one each (its code).
    cnn_dropout: Multiplier = 1.0  # Times the paper's dropout rates in the CNN.
    decoder_dropout: Multiplier = 1.0  # Times those around the LSTM.
    norm_momentum: Share = 0.99  # Of batch norm's running statistics.
    column_pools: int = 0  # Only so many of the first blocks pool across; 0 is all.
    mixers: int = 0  # Blocks of self-attention over each attended layer.
    any_size: bool = False  # The global feature comes from those layers' means, at any image size.
    context: bool = False  # The classifier sees the LSTM's output beside the glimpse.
    stops: bool = False  # The first blank ends the text, and later steps are not trained.
    ctc: float = 0.0

    @nn.compact
    def __call__(self, images: Images, train: bool) -> Output:
        dense = 0 if self.any_size else self.hidden
        layout = self.widths, self.depths, self.pools, dense, self.first_stride
        options = self.cnn_dropout, self.norm_momentum, self.dtype, self.axis_name
        features = CNN(*layout, *options, self.column_pools, name="encoder")(images, train)
        memory, summary = {name: features.layer(name) for name in self.attend}, features.summary
        if self.positions:
            memory = {name: with_positions(layer) for name, layer in memory.items()}
        if self.mixers:
            mixer = functools.partial(Mixer, self.mixers, self.dtype)
            memory = {name: mixer(name=f"mixer_{name}")(layer) for name, layer in memory.items()}
        if self.any_size:
            means = jnp.concatenate([layer.mean(axis=(1, 2)) for layer in memory.values()], axis=1)
            summary = nn.Dense(self.hidden, dtype=self.dtype, name="summary")(means)
        priors = {
            name: self.sweep * sweep_prior(self.length, *layer.shape[1:3])
            for name, layer in memory.items()
        }

        c = InitialState(0.5 * self.decoder_dropout, self.dtype, name="initial_c")(summary, train)
        h = InitialState(0.5 * self.decoder_dropout, self.dtype, name="initial_h")(summary, train)
        steps = nn.scan(
            Glance,
            variable_broadcast="params",
            split_rngs={"params": False, "dropout": True},
            in_axes=(nn.broadcast, 0),
            out_axes=1,
            unroll=5 if train else 1,  # XLA then sums five steps' gradients of a layer in one pass.
        )(self.scaled, 0.3 * self.decoder_dropout, self.dtype, train, name="step")
        # The first query is the global feature itself (section 3.1).
        start = LSTMState(c, h), summary.astype(jnp.float32)
        _, (glimpses, queries, maps) = steps(start, memory, priors)
        seen = jnp.concatenate([glimpses, queries], axis=-1) if self.context else glimpses
        losses = None
        if self.ctc:
            import optax

            logits = nn.Dense(self.num_classes, name="ctc")(memory[self.attend[-1]].mean(axis=1))

            def losses(labels, _):
                blank = self.num_classes - 1
                each = optax.ctc_loss(
                    logits,
                    jnp.zeros(logits.shape[:2]),
                    labels,
                    (labels == blank).astype(float),
                    blank_id=blank,
                )
                return {"ctc": self.ctc * jnp.where(each < 1000, each, 0).mean() / self.length}

        return Output(self._classify(seen), maps, self.stops, losses)

    def _classify(self, g: Float[Array, "batch length channels"]) -> Logits:
        """Eq. 3.5, in float32."""
        dense: Any = nn.Dense
        if not self.shared_classifier:
            dense = nn.vmap(dense, {"params": 0}, {"params": True}, in_axes=1, out_axes=1)
        init = nn.initializers.truncated_normal(0.01)
        return dense(self.num_classes, kernel_init=init, dtype=jnp.float32, name="classifier")(g)
