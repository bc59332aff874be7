"""Ba, Mnih and Kavukcuoglu 2015: DRAM reads from a few glimpses, which REINFORCE steers."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PyTree

from cond_attention.errors import InputError
from cond_attention.layers.endings import before_any, up_to_end
from cond_attention.layers.losses import reinforce
from cond_attention.layers.lstm import LSTM, LSTMState, zero_state
from cond_attention.layers.scanning import scan_steps
from cond_attention.layers.shapes import FeatureMap, Images, Scalars, Vectors
from cond_attention.reading.models.base import (
    Errors,
    Ids,
    Logits,
    ReaderModel,
    ReaderOutput,
    checks_images,
)
from cond_attention.reading.models.plain import he, head
from cond_attention.settings.rules import Count, Counts, Positive, Share

Grey = Float[Array, "batch height width"]
Spot = Float[Array, "batch 2"]  # (y, x), from -1 to 1 across the image.


class Looks(NamedTuple):
    log_p: Float[Array, "batch length glimpses"]  # Of each sampled location.
    baseline: Float[Array, "batch length glimpses"]


def _taps(centres: Float[Array, " batch"], side: int, count: int, step: float) -> Array:
    """(batch, count, side): the weights that resample one axis, averaging over `step` pixels."""
    at = (centres[:, None] + 1) / 2 * (side - 1) + (jnp.arange(count) - (count - 1) / 2) * step
    return nn.relu(1 - abs(at[..., None] - jnp.arange(side)) / step) / step


def _patch(images: Grey, at: Spot, count: int, step: float) -> Grey:
    rows, columns = (_taps(at[:, i], images.shape[1 + i], count, step) for i in (0, 1))
    return rows @ images @ columns.mT


class Convolutions(nn.Module):
    """Three, as products over patches: inside a loop, a CPU's convolutions are very slow."""

    widths: Sequence[int]
    strides: Sequence[int]
    norm: Callable[..., nn.Module] | None
    dtype: DTypeLike
    outputs: int

    @nn.compact
    def __call__(self, x: FeatureMap, train: bool) -> Vectors:
        for width, size, stride in zip(self.widths, (5, 3, 3), self.strides, strict=True):
            side, x = x.shape[1], jnp.pad(x, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
            spans = [slice(i, i + side, stride) for i in range(size)]
            x = jnp.concatenate([x[:, rows, columns] for rows in spans for columns in spans], -1)
            x = nn.Dense(width, kernel_init=he, dtype=self.dtype)(x)
            x = nn.relu(self.norm(not train)(x) if self.norm else x)
        x = nn.Dense(self.outputs, dtype=self.dtype)(x.reshape(len(x), -1))
        return (self.norm(not train) if self.norm else nn.LayerNorm())(x).astype(float)


class DRAM(ReaderModel):
    widths: Counts = (64, 64, 128)  # Channels of the three convolutions.
    pools: Counts = (1, 1, 1)  # Their strides.
    hidden: Count = 512  # Width of the two LSTMs.
    dense: Count = 1024  # Width of the glimpse network and the classifier.
    glimpses: Count = 3  # For each character.
    patch: Count = 20  # A patch's side.
    zoom: Positive = 1.0  # Image pixels for each of the fine patch's. The coarse has twice that.
    sigma: Positive = 0.1  # The deviation of a sampled location, where the image spans 2.
    reinforce: float = 1.0  # The weight of the policy loss.
    batch_norm: bool = False  # It is not in the paper, and lets `:small` learn in minutes.
    norm_momentum: Share = 0.99  # Of batch norm's running statistics.

    def setup(self) -> None:
        if not len(self.widths) == len(self.pools) == 3:
            raise InputError("DRAM has three convolutions; give 3 model.widths and model.pools.")
        norm = functools.partial(
            nn.BatchNorm, momentum=self.norm_momentum, axis_name=self.axis_name, dtype=self.dtype
        )
        convolutions = functools.partial(
            Convolutions, self.widths, self.pools, norm if self.batch_norm else None, self.dtype
        )
        self.what, self.context = convolutions(self.dense), convolutions(self.hidden)
        self.where = nn.Dense(self.dense, bias_init=nn.initializers.ones, dtype=self.dtype)
        self.lower, self.upper = LSTM(dtype=self.dtype), LSTM(dtype=self.dtype)
        self.emission = nn.Dense(2, kernel_init=nn.initializers.zeros, dtype=float)
        self.baseline = nn.Dense(1, kernel_init=nn.initializers.zeros, dtype=float)
        self.mlp = nn.Dense(self.dense, dtype=self.dtype)
        self.classifier = head(self.num_classes, "classifier")

    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        grey = images.mean(axis=-1)
        # Only the upper LSTM sees the context, so the whole image can steer but not classify.
        small = jax.image.resize(grey, (len(grey), self.patch, self.patch), "linear")
        context = self.context(small[..., None], train)
        state = zero_state(*context.shape), LSTMState(context, jnp.tanh(context))
        steps = scan_steps(
            lambda dram, state, _: dram.look(state, grey, train),
            updates_batch_stats=train,
            length=self.length * self.glimpses,
            out_axes=1,
        )
        _, outputs = steps(self, state, None)
        seen, looks, maps = jax.tree.map(
            lambda x: x.reshape(len(x), self.length, self.glimpses, *x.shape[2:]), outputs
        )
        logits = self.classifier(nn.relu(self.mlp(seen[:, :, -1])))
        maps = maps.sum(axis=2) + 1e-9
        attention = {"glimpses": maps / maps.sum(axis=(-2, -1), keepdims=True)}
        own = Partial(losses, logits, looks, self.reinforce)
        return ReaderOutput(logits, attention, stops=True, losses=own)

    def look(self, state: PyTree, grey: Grey, train: bool) -> tuple[PyTree, PyTree]:
        lower, upper = state
        # Adam moves a weight as far on noise as on signal. At the full rate, REINFORCE's noise
        # drives every glimpse to the image's edge before there is any reward to steer by.
        mean = jnp.tanh(self.emission(upper.h) / 32)
        noise = jax.random.normal(self.make_rng("dropout"), mean.shape) if train else 0
        at = jax.lax.stop_gradient(mean + self.sigma * noise)
        looks = Looks(
            -(((at - mean) / self.sigma) ** 2).sum(axis=-1) / 2,
            self.baseline(jax.lax.stop_gradient(upper.h))[:, 0],
        )
        patches = jnp.stack([_patch(grey, at, self.patch, self.zoom * n) for n in (1, 2)], axis=-1)
        lower, seen = self.lower(lower, nn.relu(self.what(patches, train)) * self.where(at), train)
        upper, _ = self.upper(upper, seen, train)
        rows, columns = (
            _taps(at[:, i], grey.shape[1 + i], self.patch, self.zoom).sum(axis=1) for i in (0, 1)
        )
        return (lower, upper), (seen, looks, rows[:, :, None] * columns[:, None])


def losses(logits: Logits, looks: Looks, weight: float, labels: Ids, errors: Errors) -> Scalars:
    """Learning stops after the first wrong target. The reward counts the right ones so far."""
    right = logits.argmax(axis=-1) == labels
    real = up_to_end(labels, logits.shape[-1] - 1)
    counted = real & before_any(~right)
    advantage = jnp.cumsum(right, axis=1)[..., None] - looks.baseline
    return {
        "unlearnt": -(errors * (real & ~counted)).mean(),  # Out of the cross entropy again.
        "policy": weight * (reinforce(looks.log_p, -advantage).sum(axis=-1) * counted).mean(),
        "baseline": ((advantage**2).mean(axis=-1) * counted).mean(),
    }
