"""The conditional attention reader of He et al. 2019 (Figure 2)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.tree_util import Partial
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PyTree

from cond_attention.layers.attention import ConditionalAttention, LocationPrior, sweep_prior
from cond_attention.layers.compatibility import Compatibility, chosen_compatibility
from cond_attention.layers.lstm import LSTM, InitialState, LSTMState
from cond_attention.layers.matmul import Dense
from cond_attention.layers.scanning import scan_steps
from cond_attention.layers.shapes import Images, Vectors
from cond_attention.reading.models.base import Logits, Multiplier, ReaderOutput, checks_images
from cond_attention.reading.models.ctc import column_logits, ctc_term
from cond_attention.reading.models.layered import LayeredReader, Memory
from cond_attention.settings.rules import Count

Maps = dict[str, Float[Array, "batch height width"]]
# The loop carries the LSTM's state, the query CG, and the previous step's attention maps. The maps
# are an empty dict unless the location prior needs them.
Carry = tuple[LSTMState, Vectors, Maps]


class Step(NamedTuple):
    """The outputs of one attention step."""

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
        state, query, previous_maps = carry
        glimpses = []
        maps = {}
        for name, layer in sorted(memory.items()):
            batch, height, width, channels = layer.shape
            attention = ConditionalAttention(self.compatibility, name=f"attention_{name}")
            prior = priors[name]
            if previous_maps:
                prior += LocationPrior(name=f"onward_{name}")(previous_maps[name], query)
            glimpse, weights = attention(layer.reshape(batch, -1, channels), query, prior)
            glimpses.append(glimpse)
            maps[name] = weights.reshape(batch, height, width)
        g = jnp.concatenate(glimpses, axis=-1)
        lstm = LSTM(self.dropout, self.dtype, name="lstm")
        state, next_query = lstm(state, g, self.train)  # Eq. 3.1
        carried_maps = maps if previous_maps else {}
        return (state, next_query, carried_maps), Step(query, g, next_query, maps)


class ConditionalReader(LayeredReader):
    """Reads a text one character at a time, with the conditional attention of He et al. 2019.

    A CNN encodes the image into feature maps and a global feature. At each step, a query attends to
    the layers in `attend`, and a classifier predicts one character from the attended features. An
    LSTM turns those features into the next query, the conditional global feature. The first query
    is the global feature itself.

    The output has the logits, the attention maps of each attended layer, and the queries. The
    defaults give the paper's att2 model. docs/models.md describes the fields.
    """

    hidden: Count = 512  # Width of the global feature and the LSTM.
    any_size: bool = False  # Make the global feature from the layers' means, for any image size.
    scaled: bool = False  # Divide attention scores by the square root of the channels.
    compatibility: Compatibility = ""  # dot, scaled, additive, cosine; if empty, see `scaled`.
    sweep: float = 0.0  # Weight of an attention bonus that expects evenly spaced characters.
    onward: bool = False  # Learn a bonus for each column by its distance from the last attention.
    shared_classifier: bool = True  # One classifier (the paper), or one per position (its code).
    context: bool = False  # The classifier sees the LSTM's output beside the glimpse.
    stops: bool = False  # The first blank ends the text, and later steps are not trained.
    ctc: float = 0.0  # Weight of a CTC loss on the last layer in `attend`, for training only.
    decoder_dropout: Multiplier = 1.0  # Multiplier of the paper's dropout rates around the LSTM.

    @property
    def reads_any_length(self) -> bool:
        """Whether the same weights can run for more steps than they were trained with."""
        return self.stops and self.shared_classifier and not self.sweep

    @nn.compact
    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        """Reads a batch of standardised images, of shape (batch, height, width, 3)."""
        # A width of 0 leaves out the dense layer that makes the global feature for a fixed size.
        memory, summary = self.encode(images, 0 if self.any_size else self.hidden, train)
        if self.any_size:
            means = jnp.concatenate([layer.mean(axis=(1, 2)) for layer in memory.values()], axis=1)
            summary = Dense(self.hidden, dtype=self.dtype, name="summary")(means)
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
        run_steps = scanned(
            compatibility, 0.3 * self.decoder_dropout, self.dtype, train, name="step"
        )
        zero_maps = {name: jnp.zeros_like(layer[..., 0], float) for name, layer in memory.items()}
        # The first query is the global feature itself (section 3.1).
        initial_carry = (
            LSTMState(c, h),
            summary.astype(jnp.float32),
            zero_maps if self.onward else {},
        )
        _, steps = run_steps(initial_carry, memory, priors)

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

    def _classify(self, features: Float[Array, "batch length channels"]) -> Logits:
        """Returns each position's logits, computed in float32 (eq. 3.5)."""
        dense: Any = nn.Dense
        if not self.shared_classifier:
            dense = nn.vmap(dense, {"params": 0}, {"params": True}, in_axes=1, out_axes=1)
        init = nn.initializers.truncated_normal(0.01)
        classifier = dense(self.num_classes, kernel_init=init, dtype=jnp.float32, name="classifier")
        return classifier(features)
