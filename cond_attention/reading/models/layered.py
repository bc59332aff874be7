"""The base class of the readers that use the CNN of He et al. 2019."""

import functools

from cond_attention.layers.attention import with_positions
from cond_attention.layers.cnn import CNN
from cond_attention.layers.mixer import Mixer
from cond_attention.layers.shapes import FeatureMap, Images, Vectors
from cond_attention.reading.models.base import LayerNames, Multiplier, ReaderModel
from cond_attention.settings.rules import Count, Counts, Share

Memory = dict[str, FeatureMap]  # The attended feature maps (the paper's L), by layer name.


class LayeredReader(ReaderModel):
    """A base class for readers that decode from chosen layers of He et al.'s CNN.

    It holds the encoder's fields. A subclass calls `encode` and adds its own decoder.
    """

    attend: LayerNames = ("conv4_3", "conv5_3")  # The layers to attend to, by block and layer.
    widths: Counts = (64, 128, 256, 512, 512, 512, 512)  # Channels of each block of the CNN.
    depths: Counts = (2, 2, 3, 3, 3, 1, 1)  # Convolutions in each block.
    pools: Counts = (1, 1, 2, 2, 2, 2, 2)  # Max pooling size after each block; 1 is none.
    column_pools: int = 0  # How many of the first blocks also pool horizontally; 0 means all.
    first_stride: Count = 1  # Stride of the first convolution.
    positions: bool = False  # Add a sinusoidal position encoding to the attended layers.
    mixers: int = 0  # Number of self-attention blocks over each attended layer.
    reach: int = 0  # How many columns the self-attention sees on each side; 0 means all.
    layer_norm: bool = False  # Use layer norm in the CNN, in place of batch norm.
    cnn_dropout: Multiplier = 1.0  # Multiplier of the paper's dropout rates in the CNN.
    norm_momentum: Share = 0.99  # Momentum of batch norm's running statistics.
    fixed_norm: bool = False  # Freeze batch norm's running statistics, and use them in training.

    def encode(self, images: Images, dense: int, train: bool) -> tuple[Memory, Vectors]:
        """Returns the feature maps of the layers in `attend`, and the global feature.

        The global feature comes from a final dense layer of width `dense`. If that is 0, it is the
        CNN's flattened output.
        """
        cnn = CNN(
            widths=self.widths,
            depths=self.depths,
            pools=self.pools,
            hidden=dense,
            first_stride=self.first_stride,
            dropout=self.cnn_dropout,
            norm_momentum=self.norm_momentum,
            dtype=self.dtype,
            axis_name=self.axis_name,
            column_pools=self.column_pools,
            fixed_norm=self.fixed_norm,
            layer_norm=self.layer_norm,
            name="encoder",
        )
        features = cnn(images, train)
        memory = {name: features.layer(name) for name in self.attend}
        if self.positions:
            memory = {name: with_positions(layer) for name, layer in memory.items()}
        if self.mixers:
            mixer = functools.partial(Mixer, self.mixers, self.dtype, self.reach)
            memory = {name: mixer(name=f"mixer_{name}")(layer) for name, layer in memory.items()}
        return memory, features.summary
