"""Conditional attention: He et al. 2019, section 3.2."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cond_attention.errors import InputError, suggest
from cond_attention.layers.compatibility import BY_NAME, CompatibilityFunction
from cond_attention.layers.matmul import Dense
from cond_attention.layers.shapes import FeatureMap

# The distances, in columns, at which `LocationPrior` learns a bonus. It interpolates between them.
_KNOTS = np.array([-8, -1, 0, 1, 2, 3, 5, 8, 13, 21])


class ConditionalAttention(nn.Module):
    """Attends to the spatial positions of one layer whose features match a query.

    Attributes:
      compatibility: How a position is scored: "dot" (the paper's), "scaled", "additive", "cosine",
        or a function of the query, (batch, n, 1, channels), and the features,
        (batch, 1, positions, channels), that returns scores of shape (batch, n, positions).
    """

    compatibility: str | CompatibilityFunction = "dot"

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "batch positions channels"],
        query: Float[Array, "batch *n hidden"],
        prior: Float[Array, "*batch positions"] | float = 0.0,
    ) -> tuple[Float[Array, "batch *n channels"], Float[Array, "batch *n positions"]]:
        """Returns the attended features and the weights. `prior` is added to the scores."""
        if features.ndim != 3 or query.ndim < 2 or len(query) != len(features):
            raise InputError(
                "ConditionalAttention takes features of shape (batch, positions, channels) and a "
                f"query of shape (batch, hidden), but got {features.shape} and {query.shape}."
            )
        batch, positions, channels = features.shape
        dtype = features.dtype
        if query.shape[-1] != channels:
            # This is the paper's mapping A. A bias would add a saliency term that ignores the
            # query.
            query = Dense(channels, use_bias=False, dtype=dtype, name="mapping")(query)
        queries = query.astype(dtype).reshape(batch, -1, 1, channels)
        scores = self._compatibility_function()(queries, features[:, None])  # Eq. 3.2
        if scores.shape != (batch, queries.shape[1], positions):
            raise InputError(
                "A compatibility function must return scores of shape (batch, n, positions), "
                f"here {(batch, queries.shape[1], positions)}, but returned {scores.shape}."
            )
        scores = scores.astype(jnp.float32).reshape(*query.shape[:-1], positions)
        weights = nn.softmax(scores + prior)  # Eq. 3.3
        glimpse = jnp.einsum("b...p,bpc->b...c", weights.astype(dtype), features)  # Eq. 3.4
        return glimpse, weights

    @nn.nowrap
    def _compatibility_function(self) -> CompatibilityFunction:
        if isinstance(self.compatibility, nn.Module):
            # Several layers may be given the same module, and each gets weights of its own.
            return self.compatibility.copy(name="custom")
        if isinstance(self.compatibility, type):
            name = self.compatibility.__name__
            raise InputError(f"compatibility is a class; give an instance of it, as in {name}().")
        if callable(self.compatibility):
            return self.compatibility
        if self.compatibility not in BY_NAME:
            suggestion = suggest(self.compatibility, BY_NAME)
            raise InputError(f"There is no compatibility {self.compatibility!r}; {suggestion}")
        return BY_NAME[self.compatibility]()


class LocationPrior(nn.Module):
    """Computes a bonus for each column, from its distance to the previous step's attention.

    This is location-aware attention (Chorowski et al. 2015). The bonus is a piecewise linear
    function of the distance, and the query adjusts its values. Attention by content alone finds the
    next character only after long training, and repeats or skips letters until then.
    """

    @nn.compact
    def __call__(
        self, previous_map: Float[Array, "batch height width"], query: Float[Array, "batch hidden"]
    ) -> Float[Array, "batch positions"]:
        _, height, width = previous_map.shape
        adjustments = nn.Dense(len(_KNOTS), kernel_init=nn.initializers.zeros, name="shape")(query)
        bonuses = adjustments + np.where(_KNOTS > 0, -_KNOTS / 5, -4)
        # The bonus at a distance d is the first knot's, plus its rise at each distance up to d.
        distances = np.arange(_KNOTS[0], _KNOTS[-1] + 1)
        basis = np.array([np.interp(distances, _KNOTS, row) for row in np.eye(len(_KNOTS))])
        rises = bonuses @ np.diff(basis)
        # Entry n is the previous attention on the columns up to n - 2. At the first step the map is
        # all zeros, which counts as attention on an extra column just left of the image.
        so_far = jnp.pad(previous_map.sum(axis=1).cumsum(axis=1), [(0, 0), (1, 0)])
        so_far = jnp.pad(so_far + 1 - so_far[:, -1:], [(0, 0), (1, 0)])
        # For each distance and column, this is the attention at least that far to its left.
        far_enough = so_far[:, (np.arange(width) + 2 - distances[1:, None]).clip(0, width + 1)]
        return jnp.tile(bonuses[:, :1] + (rises[..., None] * far_enough).sum(axis=1), height)


def sweep_prior(length: int, height: int, width: int) -> Float[np.ndarray, "length positions"]:
    """Returns a bump of height 1 for each step, centred on its character in evenly spaced text.

    With a long text, uniform attention gives every step the same glimpse, and training can stay at
    chance for thousands of steps. A small bonus breaks the tie, and learnt scores soon outweigh it.
    """
    distance = (np.arange(width) + 0.5) / width * length - (np.arange(length)[:, None] + 0.5)
    return np.tile(np.exp(-(distance**2)), height)


def with_positions(layer: FeatureMap) -> FeatureMap:
    """Adds a sinusoidal position encoding to a feature map."""
    return layer + position_code(*layer.shape[1:]).astype(layer.dtype)


def position_code(height: int, width: int, channels: int) -> Float[np.ndarray, "h w channels"]:
    """Returns a sinusoidal encoding of the column and row of each spatial position.

    Attention selects positions by their content, so without this encoding it cannot tell apart two
    equal characters in a long string. The periods run from four times the map's side down to four
    positions. If the number of channels is not a multiple of 4, the remaining ones are zero.
    """
    num_periods = channels // 4
    rows, columns = np.mgrid[:height, :width] + 0.5
    code = []
    for coordinate, side in ((columns, width), (rows, height)):
        angle = 2 * np.pi * coordinate[..., None] / np.geomspace(4 * side, 4, num_periods)
        code += [np.sin(angle), np.cos(angle)]
    return np.concatenate([*code, np.zeros((height, width, channels % 4))], axis=-1)
