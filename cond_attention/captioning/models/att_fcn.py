"""The semantic attention captioner of You et al. 2016 (ATT-FCN)."""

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
from cond_attention.layers.matmul import Dense
from cond_attention.layers.shapes import Scalars
from cond_attention.settings.rules import Count


class AttFCN(LSTMBaseline):
    """The ATT-FCN of You et al. 2016: an LSTM that attends to words detected in the image.

    A detector predicts attribute words from the feature map. The LSTM's first input is the image,
    as in `NIC`. Each step then attends to the embeddings of the `top` attributes twice: at the
    LSTM's input (alpha) and at its output (beta). The model has no spatial attention.

    `losses` trains the detector, with the captions' words as its targets, and regularises the
    attention. The decoder sees only predicted attributes, even in training.
    """

    attributes: Count = 1000  # Number of attribute words that the detector can predict.
    top: Count = 10  # Number of the most probable attributes that the decoder attends to.
    spread: float = 0.001  # Weight of the regulariser on the attention.

    def setup(self) -> None:
        super().setup()
        self.detector = Dense(
            len(self.candidates),
            dtype=self.dtype,
            kernel_init=nn.initializers.zeros,
            bias_init=nn.initializers.constant(-8.0),  # Every attribute starts as improbable.
        )
        self.projection = self.image_projection(self.word_width)
        self.lstm = LSTM(self.lstm_dropout, self.dtype)
        self.input_key = self.dense(self.word_width, bias=False)  # The paper's U.
        self.output_key, self.output_value = (self.dense(self.hidden, bias=False) for _ in range(2))
        self.input_gain = self.param("input_gain", nn.initializers.ones, self.word_width)
        self.output_gain = self.param("output_gain", nn.initializers.ones, self.hidden)

    @property
    def candidates(self) -> np.ndarray:
        """The ids of the attribute words, which are the most frequent words.

        They exclude the special tokens, and up to a dozen of the first words, such as "a" and "on".
        """
        return np.arange(2 + min(12, self.num_classes // 100), self.num_classes)[: self.attributes]

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        layer = self.map(features)
        logits = self.detector(layer * layer.shape[-1] ** -0.25).astype(jnp.float32)
        log_absent = nn.log_sigmoid(-logits).sum(axis=(1, 2))  # A noisy-OR over spatial positions.
        _, best = jax.lax.top_k(-log_absent, min(self.top, len(self.candidates)))
        detected = self.embedding(jnp.take(self.candidates, best))
        # These are the keys and values for the attention at the LSTM's input and at its output.
        on_input = self.input_key(detected), detected
        on_output = self.output_key(jnp.tanh(detected)), self.output_value(detected)
        image = self.projected(self.vector(features, train), train)
        state, _ = self.lstm(zero_state(len(detected), self.hidden), image, train)
        return (on_input, on_output, log_absent), state

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        on_input, on_output, _ = memory
        alpha, attended = _attend(embedding, *on_input)
        state, h = self.lstm(state, embedding + self.input_gain * attended, train)
        beta, attended = _attend(h, *on_output)
        return state, h + self.output_gain * attended, Aux(extras=(alpha, beta))

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        """Returns the detector's binary cross entropy, and the regulariser on the attention."""
        *_, log_absent = unrolled.memory
        words, mask = unrolled.words, unrolled.mask
        log_absent = log_absent.clip(max=-1e-7)
        in_captions = ((words[..., None] == self.candidates) & mask[..., None]).any(axis=(1, 2))
        detector_loss = -jnp.where(in_captions, jnp.log(-jnp.expm1(log_absent)), log_absent)
        # Every attribute should be attended to at some step, and few of them at any one step.
        weights = jnp.stack(unrolled.extras) * mask[..., None]
        uneven = jnp.sqrt((weights.sum(axis=-2) ** 2).sum(axis=-1) + 1e-6)
        diffuse = (jnp.sqrt(weights + 1e-6).sum(axis=-1) ** 2).sum(axis=-1, where=mask)
        spread = (uneven + diffuse).sum(where=mask[..., 0]) / mean_count(mask, self.axis_name)
        return {"detector": detector_loss.sum(axis=-1).mean() / 50, "spread": self.spread * spread}


def _attend(query: Hidden, keys: Local, values: Local) -> tuple[Weights, Hidden]:
    """Returns the weights of dot-product attention, and the weighted mean of the values."""
    weights = nn.softmax((query @ keys.mT).astype(jnp.float32))
    return weights, weights @ values
