"""What the baseline captioners share: an embedding, a classifier, and their view of the image."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.models.decoder import Decoder, Features, image_map, image_vector
from cond_attention.models.lstm import uniform


class Baseline(Decoder):
    num_classes: int
    hidden: int = 512
    word_width: int = 512
    standardise: bool = False  # For `:small`, whose ResNet features are wide and unevenly scaled.
    dropout: float = 0.5
    lstm_dropout: float = 0.0
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        self.embedding = nn.Embed(self.num_classes, self.word_width, embedding_init=uniform)
        self.classifier = self.dense(self.num_classes)
        self.drop = nn.Dropout(self.dropout)

    @nn.nowrap
    def dense(self, width: int, bias: bool = True) -> nn.Dense:
        return nn.Dense(width, use_bias=bias, dtype=self.dtype)

    def vector(self, features: Features, train: bool) -> Float[Array, "batch channels"]:
        return self.drop(image_vector(features, self.standardise), not (train and self.standardise))

    def map(self, features: Features) -> Float[Array, "batch height width channels"]:
        local = image_map(features).astype(self.dtype)
        return nn.standardize(local) if self.standardise else local

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words)

    def readout(
        self, output: Float[Array, "*any outputs"], train: bool
    ) -> Float[Array, "*any classes"]:
        return self.classifier(self.drop(output, not train))
