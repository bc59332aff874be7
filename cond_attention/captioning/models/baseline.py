"""What the baseline captioners share: an embedding, a classifier, and their view of the image."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Int, PyTree

from cond_attention.captioning.models.decoder import (
    Decoder,
    Features,
    Outputs,
    image_map,
    image_vector,
    word_embedding,
)
from cond_attention.layers.shapes import FeatureMap, Vectors
from cond_attention.settings.rules import Count, Share


class Baseline(Decoder):
    hidden: Count = 512  # Width of the recurrent state.
    word_width: Count = 512  # Width of the embedding.
    standardise: bool = False  # Standardise the features, which for a ResNet are unevenly scaled.
    dropout: Share = 0.5  # Dropout in the dense layers.
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        normalise = getattr(self, "normalise", False)  # Only the attention models have this field.
        self.embedding = word_embedding(self.num_classes, self.word_width, normalise)
        self.classifier = self.dense(self.num_classes)
        self.drop = nn.Dropout(self.dropout)

    @nn.nowrap
    def dense(self, width: int, bias: bool = True) -> nn.Dense:
        return nn.Dense(width, use_bias=bias, dtype=self.dtype)

    def vector(self, features: Features, train: bool) -> Vectors:
        return self.drop(image_vector(features, self.standardise), not (train and self.standardise))

    def map(self, features: Features) -> FeatureMap:
        local = image_map(features).astype(self.dtype)
        return nn.standardize(local) if self.standardise else local

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words)

    def readout(self, output: Outputs, train: bool) -> Outputs:
        return self.classifier(self.drop(output, not train))


class LSTMBaseline(Baseline):
    lstm_dropout: Share = 0.0  # Dropout around the LSTM.
