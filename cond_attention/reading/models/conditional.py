"""He et al. 2019, Figure 2: read one character a step, each from where the LSTM looks next."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.tree_util import Partial
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PyTree

from cond_attention.layers.attention import ConditionalAttention, LocationPrior, sweep_prior
from cond_attention.layers.compatibility import Compatibility, chosen_compatibility
from cond_attention.layers.lstm import LSTM, InitialState, LSTMState
from cond_attention.layers.scanning import scan_steps
from cond_attention.layers.shapes import Images, Vectors
from cond_attention.reading.models.base import Logits, Multiplier, ReaderOutput, checks_images
from cond_attention.reading.models.ctc import column_logits, ctc_term
from cond_attention.reading.models.layered import LayeredReader, Memory
from cond_attention.settings.rules import Count

Maps = dict[str, Float[Array, "batch height width"]]
Carry = tuple[LSTMState, Vectors, Maps]  # With the query CG, and the last maps if they are used.


class Step(NamedTuple):
    query: Vectors  # The conditional global feature CG with which this step attends.
    glimpse: Vectors  # The attended features g of all the layers.
    lstm_output: Vectors  # This is the next step's query.
    maps: Maps


class AttentionStep(nn.Module):
    """Attends to every layer with the current query, then makes the next query."""

    compatibility: Compatibility
    dropout: float
    dtype: DTypeLike
    train: bool

    @nn.compact
    def __call__(self, carry: Carry, memory: Memory, priors: PyTree) -> tuple[Carry, Step]:
        state, query, last = carry
        glimpses, maps = [], {}
        for name, layer in sorted(memory.items()):
            batch, height, width, channels = layer.shape
            attention = ConditionalAttention(self.compatibility, name=f"attention_{name}")
            prior = priors[name]
            if last:
                prior += LocationPrior(name=f"onward_{name}")(last[name], query)
            glimpse, weights = attention(layer.reshape(batch, -1, channels), query, prior)
            glimpses.append(glimpse)
            maps[name] = weights.reshape(batch, height, width)
        g = jnp.concatenate(glimpses, axis=-1)
        lstm = LSTM(self.dropout, self.dtype, name="lstm")
        state, next_query = lstm(state, g, self.train)  # Eq. 3.1
        return (state, next_query, last and maps), Step(query, g, next_query, maps)


class ConditionalReader(LayeredReader):
    """The defaults are the paper's att2."""

    hidden: Count = 512  # Width of the global feature and the LSTM.
    any_size: bool = False  # The global feature comes from the layers' means, at any image size.
    scaled: bool = False  # Divide attention scores by the square root of the channels.
    compatibility: Compatibility = ""  # dot, scaled, additive or cosine; empty follows `scaled`.
    sweep: float = 0.0  # A bonus for the places where evenly spaced text would be at each step.
    onward: bool = False  # A learnt bonus for each column, by its distance from the last look.
    shared_classifier: bool = True  # One for all positions (the paper), or one each (its code).
    context: bool = False  # The classifier sees the LSTM's output beside the glimpse.
    stops: bool = False  # The first blank ends the text, and later steps are not trained.
    ctc: float = 0.0  # Weight of a CTC loss on the last layer in `attend`, for training only.
    decoder_dropout: Multiplier = 1.0  # Times the paper's dropout rates around the LSTM.

    @property
    def reads_any_length(self) -> bool:
        return self.stops and self.shared_classifier and not self.sweep

    @nn.compact
    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        memory, summary = self.encode(images, 0 if self.any_size else self.hidden, train)
        if self.any_size:
            means = jnp.concatenate([layer.mean(axis=(1, 2)) for layer in memory.values()], axis=1)
            summary = nn.Dense(self.hidden, dtype=self.dtype, name="summary")(means)
        priors = {
            name: self.sweep * sweep_prior(self.length, *layer.shape[1:3])
            for name, layer in memory.items()
        }

        c = InitialState(0.5 * self.decoder_dropout, self.dtype, name="initial_c")(summary, train)
        h = InitialState(0.5 * self.decoder_dropout, self.dtype, name="initial_h")(summary, train)
        # With five steps unrolled, XLA sums their gradients for a layer in one pass.
        scanned = scan_steps(
            AttentionStep, in_axes=(nn.broadcast, 0), out_axes=1, unroll=5 if train else 1
        )
        compatibility = chosen_compatibility(self.compatibility, self.scaled)
        run = scanned(compatibility, 0.3 * self.decoder_dropout, self.dtype, train, name="step")
        # The first query is the global feature itself (section 3.1).
        unseen = {name: jnp.zeros_like(layer[..., 0], float) for name, layer in memory.items()}
        start = LSTMState(c, h), summary.astype(jnp.float32), unseen if self.onward else {}
        _, steps = run(start, memory, priors)

        features = steps.glimpse
        if self.context:
            features = jnp.concatenate([features, steps.lstm_output], axis=-1)
        output = ReaderOutput(
            self._classify(features),
            steps.maps,
            self.stops,
            conditional_global_feature=steps.query,
        )
        if not self.ctc:
            return output
        columns = column_logits(memory[self.attend[-1]], self.num_classes)
        return output._replace(losses=Partial(ctc_term, self.ctc, columns))

    def _classify(self, g: Float[Array, "batch length channels"]) -> Logits:
        """Eq. 3.5, in float32."""
        dense: Any = nn.Dense
        if not self.shared_classifier:
            dense = nn.vmap(dense, {"params": 0}, {"params": True}, in_axes=1, out_axes=1)
        init = nn.initializers.truncated_normal(0.01)
        return dense(self.num_classes, kernel_init=init, dtype=jnp.float32, name="classifier")(g)
