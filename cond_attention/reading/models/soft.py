"""He et al.'s soft-attention baselines: Xu et al.'s decoder on one layer of the reader's CNN."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PyTree

from cond_attention.errors import InputError
from cond_attention.models.attention import with_positions
from cond_attention.models.baselines.additive import AdditiveAttention
from cond_attention.models.baselines.layers import head
from cond_attention.models.cnn import CNN
from cond_attention.models.lstm import LSTM, State


class SoftReader(nn.Module):
    num_classes: int
    length: int
    attend: Sequence[str] = ("conv5_3",)
    widths: Sequence[int] = (64, 128, 256, 512, 512)
    depths: Sequence[int] = (2, 2, 3, 3, 3)
    pools: Sequence[int] = (2, 2, 2, 2, 1)
    first_stride: int = 1
    hidden: int = 512
    positions: bool = False
    cnn_dropout: float = 1.0
    decoder_dropout: float = 1.0
    norm_momentum: float = 0.99
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        layout = self.widths, self.depths, self.pools, 0, self.first_stride, self.cnn_dropout
        self.encoder = CNN(*layout, self.norm_momentum, self.dtype, self.axis_name)
        self.initial = nn.Dense(2 * self.hidden, dtype=self.dtype)
        self.attention = AdditiveAttention(self.hidden, self.dtype)
        self.lstm = LSTM(0.3 * self.decoder_dropout, self.dtype)
        self.output = nn.Dense(self.hidden, dtype=self.dtype)
        self.drop = nn.Dropout(0.5 * self.decoder_dropout)
        self.classifier = head(self.num_classes, "classifier")

    def __call__(
        self, images: Float[Array, "batch height width 3"], train: bool
    ) -> tuple[Float[Array, "batch length classes"], dict[str, Any]]:
        if len(self.attend) != 1:
            raise InputError("soft_reader attends to one layer; name one in model.attend.")
        layer = self.encoder(images, train).layer(self.attend[0])
        batch, height, width, channels = layer.shape
        local = (with_positions(layer) if self.positions else layer).reshape(batch, -1, channels)
        keys = self.attention.keys(local)

        def step(reader: SoftReader, state: State, _: None) -> tuple[State, PyTree]:
            weights = reader.attention.weights(keys, state[1])
            z = reader.attention.glimpse(local, weights, state[1])
            state, h = reader.lstm(state, z, train)
            return state, (
                jnp.concatenate([h, z], axis=-1)[:, 0],
                weights.reshape(-1, height, width),
            )

        c, h = jnp.split(jnp.tanh(self.initial(local.mean(1, keepdims=True))).astype(float), 2, -1)
        rngs: Any = {"params": False, "dropout": True}
        steps = nn.scan(
            step, variable_broadcast="params", split_rngs=rngs, length=self.length, out_axes=1
        )
        _, (outputs, maps) = steps(self, (c, h), None)
        logits = self.classifier(self.drop(jnp.tanh(self.output(outputs)), not train))
        return logits, {"attention": {self.attend[0]: maps}}
