"""The base classes of the recurrent baseline captioners."""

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
from cond_attention.layers.matmul import Dense
from cond_attention.layers.projection import SlowProjection
from cond_attention.layers.shapes import FeatureMap, Vectors
from cond_attention.settings.rules import Count, Share


class Baseline(Decoder):
    """A decoder with the parts that the baselines share: a word embedding and a linear classifier.

    A subclass defines `start` and `step`, and reads the image's features with `vector` or `map`.
    """

    hidden: Count = 512  # Width of the recurrent state.
    word_width: Count = 512  # Width of the word embedding.
    standardise: bool = False  # Standardise the features, which for a ResNet are unevenly scaled.
    normalise: bool = False  # Image projections learn slowly, with batch norm and no dropout.
    dropout: Share = 0.5  # Dropout in the dense layers.
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        self.embedding = word_embedding(self.num_classes, self.word_width, self.normalise)
        self.classifier = self.dense(self.num_classes)
        self.drop = nn.Dropout(self.dropout)

    @nn.nowrap
    def dense(self, width: int, bias: bool = True) -> nn.Dense:
        return Dense(width, use_bias=bias, dtype=self.dtype)

    @nn.nowrap
    def image_projection(self, width: int) -> nn.Module:
        """Returns a linear layer for `projected` to apply to the image's features."""
        if self.normalise:
            return SlowProjection(width, self.dtype, self.axis_name)
        return self.dense(width)

    def projected(self, features: Array, train: bool) -> Array:
        """Applies `self.projection`, which `image_projection` made."""
        return self.projection(features, train) if self.normalise else self.projection(features)

    def vector(self, features: Features, train: bool) -> Vectors:
        """Returns one vector for each image, with dropout if only `standardise` is set."""
        drops = train and self.standardise and not self.normalise
        return self.drop(image_vector(features, self.standardise), not drops)

    def map(self, features: Features) -> FeatureMap:
        """Returns the feature map in the compute dtype, standardised if `standardise` is set."""
        feature_map = image_map(features).astype(self.dtype)
        return nn.standardize(feature_map) if self.standardise else feature_map

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words)

    def readout(self, output: Outputs, train: bool) -> Outputs:
        return self.classifier(self.drop(output, not train))


class LSTMBaseline(Baseline):
    """The base class of the baselines whose recurrent layer is an LSTM."""

    lstm_dropout: Share = 0.0  # Dropout on the LSTM's input, output and hidden state.
