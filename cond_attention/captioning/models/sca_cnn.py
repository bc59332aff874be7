"""The spatial and channel-wise attention captioner of Chen et al. 2017 (SCA-CNN)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from cond_attention.captioning.models.baseline import LSTMBaseline
from cond_attention.captioning.models.decoder import Aux, Features, Outputs, StepResult
from cond_attention.layers.additive import Hidden, Local
from cond_attention.layers.lstm import LSTM, zero_state
from cond_attention.settings.rules import Count


class SCACNN(LSTMBaseline):
    """The SCA-CNN of Chen et al. 2017: an LSTM with channel-wise and spatial attention.

    At each step, the LSTM's previous state first weighs the feature map's channels (beta), and then
    the spatial positions of the reweighted map (alpha). The LSTM takes the attended features
    together with the previous word. The spatial attention maps are returned as "places".

    This is the one-layer form, which attends only to the encoder's last feature map.
    """

    attention_width: Count = 512  # Width of the networks that score attention.
    project: bool = False  # Project the feature map to `hidden` channels.

    def setup(self) -> None:
        super().setup()
        self.projection = self.image_projection(self.hidden)
        self.channel_key, self.place_key = (self.dense(self.attention_width) for _ in range(2))
        self.queries = self.dense(2 * self.attention_width, bias=False)
        self.channel_score, self.place_score = (self.dense(1, bias=False) for _ in range(2))
        self.lstm = LSTM(self.lstm_dropout, self.dtype)
        self.output = self.dense(self.word_width)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        layer = self.projected(self.map(features), train) if self.project else self.map(features)
        keys = self.channel_key(layer.mean(axis=(1, 2))[..., None])
        return (layer, keys), zero_state(len(layer), self.hidden)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        layer, keys = memory
        batch, height, width, channels = layer.shape
        local = layer.reshape(batch, -1, channels)
        channel_query, spatial_query = jnp.split(self.queries(state.h)[:, :, None], 2, axis=-1)
        scores = self.channel_score(jnp.tanh(keys[:, None] + channel_query))[..., 0]
        beta = channels * nn.softmax(scores.astype(jnp.float32))  # Channel weights, with mean 1.
        keys = self._spatial_keys(local, beta)
        scores = self.place_score(jnp.tanh(keys + spatial_query))[..., 0]
        alpha = nn.softmax(scores.astype(jnp.float32))  # Spatial weights.
        attended = beta * (alpha @ local)
        attended *= jax.lax.rsqrt((attended**2).mean(axis=-1, keepdims=True) + 1e-6)
        state, h = self.lstm(state, jnp.concatenate([embedding, attended], axis=-1), train)
        aux = Aux({"places": alpha.reshape(batch, -1, height, width)})
        return state, jnp.concatenate([embedding, h], axis=-1), aux

    def _spatial_keys(self, local: Local, beta: Hidden) -> Float[Array, "batch n positions width"]:
        """Returns `place_key(beta * local)`, the attention keys of the reweighted feature map.

        A single einsum can apply beta to the feature map or to the kernel, whichever is smaller.
        """
        bias = self.place_key(jnp.zeros(local.shape[-1]))
        factors = local, beta, self.place_key.variables["params"]["kernel"]
        return jnp.einsum("bpc,bnc,cw->bnpw", *(x.astype(self.dtype) for x in factors)) + bias

    def readout(self, output: Outputs, train: bool) -> Outputs:
        word, h = jnp.split(output, [self.word_width], axis=-1)
        return super().readout(jnp.tanh(word + self.output(self.drop(h, not train))), train)
