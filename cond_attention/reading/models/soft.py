"""He et al.'s soft-attention baselines: Xu et al.'s decoder on one layer of the reader's CNN."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.layers.additive import AdditiveAttention
from cond_attention.layers.attention import with_positions
from cond_attention.layers.cnn import CNN
from cond_attention.layers.lstm import LSTM, LSTMState
from cond_attention.layers.matmul import Dense
from cond_attention.layers.scanning import scan_steps
from cond_attention.layers.shapes import Images
from cond_attention.reading.models.base import (
    LayerNames,
    Multiplier,
    ReaderModel,
    ReaderOutput,
    checks_images,
)
from cond_attention.reading.models.plain import head
from cond_attention.settings.rules import Count, Counts, Share


class SoftReader(ReaderModel):
    """Reads a text one character at a time, with the soft attention of Xu et al. 2015.

    This is He et al.'s baseline. At each step, an LSTM's hidden state attends to one layer of the
    CNN by gated additive attention. The character is predicted from the attended features and the
    LSTM's output. The LSTM is not fed the previous character.

    The output has the logits and that layer's attention maps. docs/models.md describes the fields.
    """

    attend: LayerNames = ("conv5_3",)  # The one layer to attend to.
    widths: Counts = (64, 128, 256, 512, 512)  # Channels of each block of the CNN.
    depths: Counts = (2, 2, 3, 3, 3)  # Convolutions in each block.
    pools: Counts = (2, 2, 2, 2, 1)  # Max pooling size after each block; 1 is none.
    first_stride: Count = 1  # Stride of the first convolution.
    hidden: Count = 512  # Width of the LSTM and of the scoring network.
    positions: bool = False  # Add a sinusoidal position encoding to the attended layer.
    cnn_dropout: Multiplier = 1.0  # Multiplier of He et al.'s dropout rates in the CNN.
    decoder_dropout: Multiplier = 1.0  # Multiplier of He et al.'s dropout rates in the decoder.
    norm_momentum: Share = 0.99  # Momentum of batch norm's running statistics.

    def setup(self) -> None:
        self.encoder = CNN(
            widths=self.widths,
            depths=self.depths,
            pools=self.pools,
            hidden=0,
            first_stride=self.first_stride,
            dropout=self.cnn_dropout,
            norm_momentum=self.norm_momentum,
            dtype=self.dtype,
            axis_name=self.axis_name,
        )
        self.initial = Dense(2 * self.hidden, dtype=self.dtype)
        self.attention = AdditiveAttention(self.hidden, self.dtype)
        self.lstm = LSTM(0.3 * self.decoder_dropout, self.dtype)
        self.output = Dense(self.hidden, dtype=self.dtype)
        self.drop = nn.Dropout(0.5 * self.decoder_dropout)
        self.classifier = head(self.num_classes, "classifier")

    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        """Reads a batch of standardised images, of shape (batch, height, width, 3)."""
        if len(self.attend) != 1:
            raise InputError("soft_reader attends to one layer; name one in model.attend.")
        layer = self.encoder(images, train).layer(self.attend[0])
        batch, height, width, channels = layer.shape
        local = (with_positions(layer) if self.positions else layer).reshape(batch, -1, channels)
        keys = self.attention.keys(local)

        def step(reader: SoftReader, state: LSTMState, _: None) -> tuple[LSTMState, PyTree]:
            weights = reader.attention.weights(keys, state.h)
            glimpse = reader.attention.glimpse(local, weights, state.h)
            state, h = reader.lstm(state, glimpse, train)
            output = jnp.concatenate([h, glimpse], axis=-1)[:, 0]
            return state, (output, weights.reshape(-1, height, width))

        c, h = jnp.split(jnp.tanh(self.initial(local.mean(1, keepdims=True))).astype(float), 2, -1)
        steps = scan_steps(step, length=self.length, out_axes=1)
        _, (outputs, maps) = steps(self, LSTMState(c, h), None)
        logits = self.classifier(self.drop(jnp.tanh(self.output(outputs)), not train))
        return ReaderOutput(logits, {self.attend[0]: maps})
