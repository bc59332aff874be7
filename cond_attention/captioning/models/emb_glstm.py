"""The guiding LSTM of Jia et al. 2015, with a semantic embedding as its guidance (emb-gLSTM)."""

from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from cond_attention.captioning.models.baseline import LSTMBaseline
from cond_attention.captioning.models.cca import cca, tf_idf
from cond_attention.captioning.models.decoder import Aux, Features, StepResult, image_vector
from cond_attention.layers.lstm import LSTM, zero_state
from cond_attention.settings.rules import Count


class EmbGLSTM(LSTMBaseline):
    """The emb-gLSTM of Jia et al. 2015: an LSTM that is guided by an embedding of the image.

    The LSTM's first input is the projected image, as in `NIC`. Every step also gets the same
    guidance vector, which is the image in a space that it shares with its captions' TF-IDF vectors.

    That space is found by canonical correlation analysis (CCA), and is not trained by gradients.
    `fit` returns it as the collection "cca". After `init` alone, the guidance is zero.
    """

    dimensions: Count = 200  # Number of dimensions of the CCA space.
    squash: bool = False  # Output o * tanh(c) from the LSTM; False is the paper's o * c.

    def setup(self) -> None:
        super().setup()
        self.projection = self.image_projection(self.word_width)
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash)

    @nn.nowrap
    def fit(self, features: Iterator[np.ndarray], captions: Sequence[Sequence[Any]]) -> PyTree:
        """Returns the collection "cca": the images' mean, and their map into the CCA space."""
        images = (
            np.asarray(image_vector(jnp.asarray(batch), self.standardise), float)
            for batch in features
        )
        # The text vectors count the 3,000 most frequent words, which follow the two special tokens.
        text = tf_idf(captions, range(2, min(self.num_classes, 3002)))
        mean, directions, correlations = cca(images, text, self.dimensions)
        return {"cca": {"mean": np.float32(mean), "map": np.float32(directions * correlations**4)}}

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = image_vector(features, self.standardise)
        if self.is_initializing():
            width = image.shape[-1]
            self.put_variable("cca", "mean", jnp.zeros(width))
            self.put_variable("cca", "map", jnp.zeros((width, min(self.dimensions, width))))
        guidance = (image - self.get_variable("cca", "mean")) @ self.get_variable("cca", "map")
        guidance *= jax.lax.rsqrt((guidance**2).mean(axis=-1, keepdims=True) + 1e-12)
        inputs = jnp.concatenate(
            [self.projected(self.vector(features, train), train), guidance], axis=-1
        )
        state, _ = self.lstm(zero_state(len(image), self.hidden), inputs, train)
        return guidance, state

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        guidance = jnp.repeat(memory[:, None], embedding.shape[1], axis=1)
        return *self.lstm(state, jnp.concatenate([embedding, guidance], axis=-1), train), Aux()
