"""The deep recurrent attention model (DRAM) of Ba, Mnih and Kavukcuoglu 2015."""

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
from cond_attention.layers.matmul import Dense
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

GreyImages = Float[Array, "batch height width"]
Locations = Float[Array, "batch 2"]  # (y, x), from -1 to 1 across the image.


class PolicyOutputs(NamedTuple):
    """The values that the REINFORCE loss needs from each glimpse."""

    # The log-density of each sampled location, up to a constant.
    log_p: Float[Array, "batch length glimpses"]
    baseline: Float[Array, "batch length glimpses"]  # The predicted reward.


def _resampling_weights(
    centres: Float[Array, " batch"], side: int, count: int, step: float
) -> Array:
    """Returns the weights, (batch, count, side), that resample one axis of an image.

    The `count` samples lie `step` pixels apart around each centre, and each averages over about
    `step` pixels.
    """
    centre_pixels = (centres[:, None] + 1) / 2 * (side - 1)
    coordinates = centre_pixels + (jnp.arange(count) - (count - 1) / 2) * step
    return nn.relu(1 - abs(coordinates[..., None] - jnp.arange(side)) / step) / step


def _patch(images: GreyImages, locations: Locations, count: int, step: float) -> GreyImages:
    """Returns a square patch of `count` samples a side, `step` pixels apart, at each location."""
    rows, columns = (
        _resampling_weights(locations[:, i], images.shape[1 + i], count, step) for i in (0, 1)
    )
    return rows @ images @ columns.mT


class Convolutions(nn.Module):
    """Encodes a square patch as a normalised vector, with three convolutions and a dense layer.

    The convolutions are written as matrix multiplications over patches, because XLA's convolutions
    are very slow inside a loop on a CPU.
    """

    widths: Sequence[int]
    strides: Sequence[int]
    norm: Callable[..., nn.Module] | None
    dtype: DTypeLike
    outputs: int

    @nn.compact
    def __call__(self, x: FeatureMap, train: bool) -> Vectors:
        for width, size, stride in zip(self.widths, (5, 3, 3), self.strides, strict=True):
            side = x.shape[1]
            x = jnp.pad(x, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
            spans = [slice(i, i + side, stride) for i in range(size)]
            x = jnp.concatenate([x[:, rows, columns] for rows in spans for columns in spans], -1)
            x = Dense(width, kernel_init=he, dtype=self.dtype)(x)
            x = nn.relu(self.norm(not train)(x) if self.norm else x)
        x = Dense(self.outputs, dtype=self.dtype)(x.reshape(len(x), -1))
        return (self.norm(not train) if self.norm else nn.LayerNorm())(x).astype(float)


class DRAM(ReaderModel):
    """Reads a text from a few small glimpses per character (Ba, Mnih and Kavukcuoglu 2015).

    This is the deep recurrent attention model. Each glimpse is a pair of greyscale patches, one
    fine and one coarse, around a chosen location. A lower LSTM accumulates the glimpses for the
    classifier. An upper LSTM, which starts from a low-resolution view of the whole image, chooses
    the next location.

    With `train=True` the locations are sampled, using the "dropout" random stream, and the output's
    `losses` train them by REINFORCE. The attention maps show the area that the fine patches
    covered. docs/models.md describes the fields.
    """

    widths: Counts = (64, 64, 128)  # Channels of the three convolutions.
    pools: Counts = (1, 1, 1)  # Strides of the three convolutions.
    hidden: Count = 512  # Width of the two LSTMs.
    dense: Count = 1024  # Width of the glimpse network and the classifier.
    glimpses: Count = 3  # Number of glimpses for each character.
    patch: Count = 20  # Side of a glimpse patch, in pixels.
    zoom: Positive = 1.0  # Image pixels per pixel of the fine patch; doubled for the coarse one.
    sigma: Positive = 0.1  # Standard deviation of a sampled location; the image spans -1 to 1.
    reinforce: float = 1.0  # The weight of the policy loss.
    batch_norm: bool = False  # Add batch norm (not in the paper), so `:small` learns in minutes.
    norm_momentum: Share = 0.99  # Momentum of batch norm's running statistics.

    def setup(self) -> None:
        if not len(self.widths) == len(self.pools) == 3:
            raise InputError("DRAM has three convolutions; give 3 model.widths and model.pools.")
        norm = functools.partial(
            nn.BatchNorm, momentum=self.norm_momentum, axis_name=self.axis_name, dtype=self.dtype
        )
        convolutions = functools.partial(
            Convolutions, self.widths, self.pools, norm if self.batch_norm else None, self.dtype
        )
        self.what = convolutions(self.dense)
        self.context = convolutions(self.hidden)
        self.where = Dense(self.dense, bias_init=nn.initializers.ones, dtype=self.dtype)
        self.lower = LSTM(dtype=self.dtype)
        self.upper = LSTM(dtype=self.dtype)
        self.emission = nn.Dense(2, kernel_init=nn.initializers.zeros, dtype=float)
        self.baseline = nn.Dense(1, kernel_init=nn.initializers.zeros, dtype=float)
        self.mlp = Dense(self.dense, dtype=self.dtype)
        self.classifier = head(self.num_classes, "classifier")

    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        """Reads a batch of standardised images, of shape (batch, height, width, 3)."""
        grey = images.mean(axis=-1)
        # Only the upper LSTM sees the context, so the whole image can guide the glimpses but cannot
        # reach the classifier directly.
        thumbnail = jax.image.resize(grey, (len(grey), self.patch, self.patch), "linear")
        context = self.context(thumbnail[..., None], train)
        state = zero_state(*context.shape), LSTMState(context, jnp.tanh(context))
        steps = scan_steps(
            lambda dram, state, _: dram.glimpse_step(state, grey, train),
            updates_batch_stats=train,
            length=self.length * self.glimpses,
            out_axes=1,
        )
        _, outputs = steps(self, state, None)
        features, policy_outputs, maps = jax.tree.map(
            lambda x: x.reshape(len(x), self.length, self.glimpses, *x.shape[2:]), outputs
        )
        logits = self.classifier(nn.relu(self.mlp(features[:, :, -1])))
        maps = maps.sum(axis=2) + 1e-9
        attention = {"glimpses": maps / maps.sum(axis=(-2, -1), keepdims=True)}
        loss_terms = Partial(losses, logits, policy_outputs, self.reinforce)
        return ReaderOutput(logits, attention, stops=True, losses=loss_terms, cross_entropy=False)

    def glimpse_step(self, state: PyTree, grey: GreyImages, train: bool) -> tuple[PyTree, PyTree]:
        """Chooses a location, takes a glimpse there, and updates both LSTMs.

        It returns the new state, and a tuple of the lower LSTM's output, the values for REINFORCE
        and a map of the area that the fine patch covered.
        """
        lower, upper = state
        # Dividing by 32 makes the locations learn slowly. Adam moves a weight as far on noise as on
        # signal, so at the full learning rate, REINFORCE's noise drives every glimpse to the
        # image's edge before there is any reward to learn from.
        mean = jnp.tanh(self.emission(upper.h) / 32)
        noise = jax.random.normal(self.make_rng("dropout"), mean.shape) if train else 0
        location = jax.lax.stop_gradient(mean + self.sigma * noise)
        policy_outputs = PolicyOutputs(
            -(((location - mean) / self.sigma) ** 2).sum(axis=-1) / 2,
            self.baseline(jax.lax.stop_gradient(upper.h))[:, 0],
        )
        patches = jnp.stack(
            [_patch(grey, location, self.patch, self.zoom * n) for n in (1, 2)], axis=-1
        )
        lower, features = self.lower(
            lower, nn.relu(self.what(patches, train)) * self.where(location), train
        )
        upper, _ = self.upper(upper, features, train)
        rows, columns = (
            _resampling_weights(location[:, i], grey.shape[1 + i], self.patch, self.zoom).sum(
                axis=1
            )
            for i in (0, 1)
        )
        return (lower, upper), (features, policy_outputs, rows[:, :, None] * columns[:, None])


def losses(
    logits: Logits, policy_outputs: PolicyOutputs, weight: float, labels: Ids, errors: Errors
) -> Scalars:
    """Returns the cross entropy and the REINFORCE terms, each with a value for every image.

    An image is trained only up to and including its first wrong prediction. The reward at each
    position is the number of correct predictions so far.
    """
    correct = logits.argmax(axis=-1) == labels
    in_label = up_to_end(labels, logits.shape[-1] - 1)
    counted = in_label & before_any(~correct)
    advantage = jnp.cumsum(correct, axis=1)[..., None] - policy_outputs.baseline
    policy = reinforce(policy_outputs.log_p, -advantage).sum(axis=-1)
    return {
        "cross_entropy": (errors * counted).mean(axis=1),
        "policy": weight * (policy * counted).mean(axis=1),
        "baseline": ((advantage**2).mean(axis=-1) * counted).mean(axis=1),
    }
