"""The CNN of He et al. 2019, and the layers of it that a head reads from."""

import functools

from cond_attention.layers.attention import with_positions
from cond_attention.layers.cnn import CNN
from cond_attention.layers.mixer import Mixer
from cond_attention.layers.shapes import FeatureMap, Images, Vectors
from cond_attention.reading.models.base import LayerNames, Multiplier, ReaderModel
from cond_attention.settings.rules import Count, Counts, Share

Memory = dict[str, FeatureMap]  # The layers L, by name.


class LayeredReader(ReaderModel):
    attend: LayerNames = ("conv4_3", "conv5_3")  # The layers to attend to, by block and layer.
    widths: Counts = (64, 128, 256, 512, 512, 512, 512)  # Channels of each block of the CNN.
    depths: Counts = (2, 2, 3, 3, 3, 1, 1)  # Convolutions in each block.
    pools: Counts = (1, 1, 2, 2, 2, 2, 2)  # Max pooling after each block; 1 is none.
    column_pools: int = 0  # Only so many of the first blocks pool across; 0 is all.
    first_stride: Count = 1  # Stride of the first convolution.
    positions: bool = False  # Add a sinusoidal code of each place to the attended layers.
    mixers: int = 0  # Blocks of self-attention over each attended layer.
    cnn_dropout: Multiplier = 1.0  # Times the paper's dropout rates in the CNN.
    norm_momentum: Share = 0.99  # Of batch norm's running statistics.
    fixed_norm: bool = False  # Training uses those statistics too, and leaves them as they are.

    def encode(self, images: Images, dense: int, train: bool) -> tuple[Memory, Vectors]:
        """The layers, and the global feature from a last layer that is `dense` wide."""
        layout = self.widths, self.depths, self.pools, dense, self.first_stride
        options = self.cnn_dropout, self.norm_momentum, self.dtype, self.axis_name
        cnn = CNN(*layout, *options, self.column_pools, self.fixed_norm, name="encoder")
        features = cnn(images, train)
        memory = {name: features.layer(name) for name in self.attend}
        if self.positions:
            memory = {name: with_positions(layer) for name, layer in memory.items()}
        if self.mixers:
            mixer = functools.partial(Mixer, self.mixers, self.dtype)
            memory = {name: mixer(name=f"mixer_{name}")(layer) for name, layer in memory.items()}
        return memory, features.summary
