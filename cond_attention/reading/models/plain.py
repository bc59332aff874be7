"""The fields and layers that the convolutional readers without attention share."""

import flax.linen as nn
from jaxtyping import Array, Float

from cond_attention.layers.convolution import convolve
from cond_attention.layers.matmul import Dense
from cond_attention.layers.shapes import FeatureMap
from cond_attention.reading.models.base import Multiplier, ReaderModel
from cond_attention.settings.rules import Count, Counts, Share

he = nn.initializers.he_uniform()


class PlainReader(ReaderModel):
    """A base class for readers that classify all positions at once from a CNN's output.

    It holds the fields and the layer helpers of `Goodfellow` and `SpatialTransformerCNN`.
    """

    widths: Counts = (48, 64, 128, 160, 192, 192, 192, 192)  # Channels of each convolution.
    pools: Counts = (2, 1, 2, 1, 2, 1, 2, 1)  # Stride of the pooling after each convolution.
    kernel: Count = 5  # Kernel size of the convolutions.
    first_stride: Count = 1  # Stride of the first convolution.
    dense: Count = 3072  # Width of the dense layers.
    batch_norm: bool = False  # Add batch norm (not in the paper), so `:small` learns in minutes.
    cnn_dropout: Multiplier = 1.0  # Multiplier of the dropout rates.
    norm_momentum: Share = 0.99  # Momentum of batch norm's running statistics.

    def convolve(self, x: FeatureMap, width: int, index: int, train: bool) -> FeatureMap:
        """Applies the convolution with this zero-based index, and then any batch norm."""
        options = {"kernel_init": he, "dtype": self.dtype, "name": f"conv{index + 1}"}
        x = convolve(x, width, self.kernel, 1 if index else self.first_stride, train, **options)
        return self.normalise(x, f"norm{index + 1}", train)

    def normalise(self, x: Array, name: str, train: bool) -> Array:
        """Applies batch norm if the field `batch_norm` is true."""
        if not self.batch_norm:
            return x
        options = {"momentum": self.norm_momentum, "epsilon": 1e-3, "dtype": self.dtype}
        return nn.BatchNorm(not train, axis_name=self.axis_name, name=name, **options)(x)  # type: ignore[arg-type]

    def drop(self, x: Array, rate: float, train: bool) -> Array:
        """Applies dropout at `rate` times the field `cnn_dropout`."""
        return nn.Dropout(rate * self.cnn_dropout, deterministic=not train)(x)

    def dense_layers(self, x: FeatureMap, layers: int, train: bool) -> Float[Array, "batch dense"]:
        """Flattens a feature map, and applies `layers` dense layers with ReLU and dropout."""
        x = x.reshape(len(x), -1)
        for number in range(1, layers + 1):
            x = Dense(self.dense, kernel_init=he, dtype=self.dtype, name=f"fc{number}")(x)
            x = self.drop(nn.relu(self.normalise(x, f"fc_norm{number}", train)), 0.5, train)
        return x


def head(shape: int | tuple[int, ...], name: str) -> nn.Module:
    """Returns a linear output layer with small initial weights, computed in full precision."""
    return nn.DenseGeneral(shape, kernel_init=nn.initializers.normal(0.01), dtype=float, name=name)
