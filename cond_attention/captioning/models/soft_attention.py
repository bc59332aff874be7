"""The soft attention captioner of Xu et al. 2015, "Show, Attend and Tell"."""

import jax.numpy as jnp
from jaxtyping import PyTree

from cond_attention.captioning.models.baseline import LSTMBaseline
from cond_attention.captioning.models.decoder import (
    Aux,
    Features,
    Outputs,
    StepResult,
    Unrolled,
    WordErrors,
)
from cond_attention.layers.additive import AdditiveAttention, Weights
from cond_attention.layers.losses import doubly_stochastic
from cond_attention.layers.lstm import LSTM, LSTMState
from cond_attention.layers.projection import SlowProjection
from cond_attention.layers.shapes import Scalars
from cond_attention.settings.rules import Count


class SoftAttention(LSTMBaseline):
    """The captioner of "Show, Attend and Tell" (Xu et al. 2015), with soft attention.

    At each step, additive attention weighs the feature map's spatial positions by the LSTM's
    previous state. The LSTM takes the gated, weighted mean of the features together with the
    previous word. The attention maps are returned as "places".

    `losses` has the doubly stochastic penalty, which encourages each position's attention to sum to
    1 over a caption. With `normalise`, the initial state and any projection of the feature map come
    from a `SlowProjection`, which learns at a tenth of the learning rate and has batch norm.
    """

    attention_width: Count = 512  # Width of the network that scores attention.
    project: bool = False  # Project the feature map to `hidden` channels.
    doubly_stochastic: float = 1.0  # Weight of the doubly stochastic attention penalty.

    def setup(self) -> None:
        super().setup()
        self.projection = self.dense(self.hidden)
        self.initial = self.dense(2 * self.hidden)
        # With `normalise`, these two replace `projection` and `initial`.
        self.steady = [SlowProjection(n * self.hidden, self.dtype, self.axis_name) for n in (1, 2)]
        self.attention = AdditiveAttention(self.attention_width, self.dtype)
        self.lstm = LSTM(self.lstm_dropout, self.dtype)
        self.output = self.dense(self.word_width)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        layer = self.map(features)
        if self.project:
            layer = self.steady[0](layer, train) if self.normalise else self.projection(layer)
        keys = self.attention.keys(layer.reshape(len(layer), -1, layer.shape[-1]))
        if self.normalise:
            initial = self.steady[1](self.vector(features, train), train)
        else:
            initial = self.initial(self.vector(features, train))
        c, h = jnp.split(jnp.tanh(initial).astype(float), 2, -1)
        return {"layer": layer, "keys": keys}, LSTMState(c, h)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        batch, height, width, channels = memory["layer"].shape
        weights = self.attention.weights(memory["keys"], state.h)
        applied_weights, extras = self.choose(memory, weights, train)
        local = memory["layer"].reshape(batch, -1, channels)
        context = self.attention.glimpse(local, applied_weights, state.h)  # The paper's z.
        state, h = self.lstm(state, jnp.concatenate([embedding, context], axis=-1), train)
        aux = Aux({"places": weights.reshape(batch, -1, height, width)}, extras)
        return state, jnp.concatenate([embedding, h, context], axis=-1), aux

    def choose(self, memory: PyTree, weights: Weights, train: bool) -> tuple[Weights, PyTree]:
        """Returns the weights to apply to the features, and any extras that `losses` needs.

        Soft attention applies the attention weights unchanged. `HardAttention` samples from them.
        """
        return weights, None

    def readout(self, output: Outputs, train: bool) -> Outputs:
        word, h_and_context = jnp.split(output, [self.word_width], axis=-1)
        hidden = jnp.tanh(word + self.output(self.drop(h_and_context, not train)))
        return super().readout(hidden, train)

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        term = doubly_stochastic(unrolled.attention["places"], unrolled.mask, self.axis_name)
        return {"doubly_stochastic": self.doubly_stochastic * term}
