"""You et al. 2016 (ATT-FCN): attention over the words that a detector predicts for the image.

The captions are only the detector's targets. The decoder never sees an attribute taken from them.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from cond_attention.captioning.models.baseline import LSTMBaseline
from cond_attention.captioning.models.decoder import Aux, Features, StepResult, Unrolled, WordErrors
from cond_attention.layers.additive import Hidden, Local, Weights
from cond_attention.layers.losses import mean_count
from cond_attention.layers.lstm import LSTM, zero_state
from cond_attention.layers.shapes import Scalars
from cond_attention.settings.rules import Count


class AttFCN(LSTMBaseline):
    attributes: Count = 1000  # Words that the detector knows.
    top: Count = 10  # Words that are attended to.
    spread: float = 0.001  # The weight of the regulariser on the attention.

    def setup(self) -> None:
        super().setup()
        rare = {"kernel_init": nn.initializers.zeros, "bias_init": nn.initializers.constant(-8.0)}
        self.detector = nn.Dense(len(self.candidates), dtype=self.dtype, **rare)  # type: ignore[arg-type]
        self.projection = self.dense(self.word_width)
        self.lstm = LSTM(self.lstm_dropout, self.dtype)
        self.input_key = self.dense(self.word_width, bias=False)  # U
        self.output_key, self.output_value = (self.dense(self.hidden, bias=False) for _ in range(2))
        self.input_gain = self.param("input_gain", nn.initializers.ones, self.word_width)
        self.output_gain = self.param("output_gain", nn.initializers.ones, self.hidden)

    @property
    def candidates(self) -> np.ndarray:
        """The commonest words, less the special tokens and a dozen such as "a" and "on"."""
        return np.arange(2 + min(12, self.num_classes // 100), self.num_classes)[: self.attributes]

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        layer = self.map(features)
        logits = self.detector(layer * layer.shape[-1] ** -0.25).astype(jnp.float32)
        log_absent = nn.log_sigmoid(-logits).sum(axis=(1, 2))  # Noisy-OR over the places.
        _, best = jax.lax.top_k(-log_absent, min(self.top, len(self.candidates)))
        e = self.embedding(jnp.take(self.candidates, best))
        sides = (self.input_key(e), e), (self.output_key(jnp.tanh(e)), self.output_value(e))
        image = self.projection(self.vector(features, train))
        state, _ = self.lstm(zero_state(len(e), self.hidden), image, train)
        return (*sides, log_absent), state

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        on_input, on_output, _ = memory
        alpha, attended = _attend(embedding, *on_input)
        state, h = self.lstm(state, embedding + self.input_gain * attended, train)
        beta, attended = _attend(h, *on_output)
        return state, h + self.output_gain * attended, Aux(extras=(alpha, beta))

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        (*_, log_absent), words, mask = unrolled.memory, unrolled.words, unrolled.mask
        log_absent = log_absent.clip(max=-1e-7)
        said = ((words[..., None] == self.candidates) & mask[..., None]).any(axis=(1, 2))
        missed = -jnp.where(said, jnp.log(-jnp.expm1(log_absent)), log_absent)
        # Every attribute should be used at some time, and few of them at any one time.
        a = jnp.stack(unrolled.extras) * mask[..., None]
        uneven = jnp.sqrt((a.sum(axis=-2) ** 2).sum(axis=-1) + 1e-6)
        blurred = (jnp.sqrt(a + 1e-6).sum(axis=-1) ** 2).sum(axis=-1, where=mask)
        spread = (uneven + blurred).sum(where=mask[..., 0]) / mean_count(mask, self.axis_name)
        return {"detector": missed.sum(axis=-1).mean() / 50, "spread": self.spread * spread}


def _attend(query: Hidden, keys: Local, values: Local) -> tuple[Weights, Hidden]:
    weights = nn.softmax((query @ keys.mT).astype(jnp.float32))
    return weights, weights @ values
