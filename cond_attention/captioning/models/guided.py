"""Zhou et al. 2017: an LSTM guided by the image (gLSTM), under a mask from the text (td-gLSTM)."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.models.decoder import Aux, Decoder, Features, image_vector
from cond_attention.models.lstm import LSTM
from cond_attention.models.text_mask import TRANSFERS, mean_mask, near_one, no_history


class GuidedCaptioner(Decoder):
    """The defaults are the paper's sentence-conditional model; see docs/configs.md."""

    num_classes: int
    hidden: int = 512
    conditional: bool = True
    ngram: int = 0
    transfer: str = "tanh"
    standardise: bool = False
    rectify: bool = False
    squash: bool = True
    lstm_dropout: float = 0.0
    dropout: float = 0.5
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        small = nn.initializers.normal(0.01)
        self.embedding = nn.Embed(self.num_classes, self.hidden, embedding_init=small)  # W_e
        self.text_mask = self.param("text_mask", near_one, (self.num_classes, self.hidden))  # W_c
        self.projection = nn.Dense(self.hidden, dtype=self.dtype)
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash)
        self.classifier = nn.Dense(self.num_classes, dtype=self.dtype)
        self.drop = nn.Dropout(self.dropout)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        pooled = image_vector(features, self.standardise)
        pooled = self.drop(pooled, not (train and self.standardise))
        image = self.projection(pooled).astype(jnp.float32)  # I
        image = nn.relu(image) if self.rectify else image
        zeros = jnp.zeros_like(image)
        # The authors' code shows the LSTM the image once before the first word.
        lstm, _ = self.lstm((zeros, zeros), jnp.concatenate([image, image], axis=-1), train)
        return image, (lstm, no_history(len(image), self.ngram, self.hidden))

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words), jnp.take(self.text_mask, words, axis=0)

    def step(
        self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool
    ) -> tuple[PyTree, Float[Array, "batch captions hidden"], Aux]:
        (lstm, history), (word, mask) = state, embedding
        guidance, aux = jnp.broadcast_to(memory[:, None], word.shape), {}  # Eq. 1
        if self.conditional:
            history, mean = mean_mask(history, mask, self.ngram)
            guidance = TRANSFERS[self.transfer](guidance * mean)  # Eq. 5 and 6
            aux = {"attention": {"channels": mean}}
        lstm, output = self.lstm(lstm, jnp.concatenate([word, guidance], axis=-1), train)  # Eq. 2
        return (lstm, history), output, aux

    def readout(
        self, output: Float[Array, "*any hidden"], train: bool
    ) -> Float[Array, "*any classes"]:
        return self.classifier(self.drop(output, not train))
