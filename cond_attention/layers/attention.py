"""Conditional attention: He et al. 2019, section 3.2."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cond_attention.errors import InputError, suggest
from cond_attention.layers.compatibility import BY_NAME, CompatibilityFunction
from cond_attention.layers.shapes import FeatureMap

_KNOTS = np.array([-8, -1, 0, 1, 2, 3, 5, 8, 13, 21])  # In columns; the bonus is linear between.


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
            # This is the mapping A. A bias would add a saliency term that ignores the query.
            query = nn.Dense(channels, use_bias=False, dtype=dtype, name="mapping")(query)
        queries = query.astype(dtype).reshape(batch, -1, 1, channels)
        scores = self._function()(queries, features[:, None])  # Eq. 3.2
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
    def _function(self) -> CompatibilityFunction:
        if callable(self.compatibility):
            return self.compatibility
        if self.compatibility not in BY_NAME:
            nearest = suggest(self.compatibility, BY_NAME)
            raise InputError(f"There is no compatibility {self.compatibility!r}; {nearest}")
        return BY_NAME[self.compatibility]()


class LocationPrior(nn.Module):
    """A bonus for each column by how far it is past the last look, which the query shapes.

    It is location-aware attention (Chorowski et al. 2015). Content alone finds the next character
    only after long training, and doubles or skips letters until then.
    """

    @nn.compact
    def __call__(
        self, last: Float[Array, "batch height width"], query: Float[Array, "batch hidden"]
    ) -> Float[Array, "batch places"]:
        _, height, width = last.shape
        distance = np.arange(width) - np.arange(-1, width)[:, None]
        tents = np.hstack([np.interp(distance, _KNOTS, one) for one in np.eye(len(_KNOTS))])
        shaped = nn.Dense(len(_KNOTS), kernel_init=nn.initializers.zeros, name="shape")(query)
        bonuses = shaped + np.where(_KNOTS > 0, -_KNOTS / 5, -4)
        # Before the first look, the map is zeros, and counts as just left of the image.
        columns = jnp.hstack([1 - last.sum(axis=(1, 2))[:, None], last.sum(axis=1)])
        near = (columns @ tents).reshape(-1, len(_KNOTS), width)  # Of each knot's distance.
        return jnp.tile((bonuses[..., None] * near).sum(axis=1), height)


def sweep_prior(length: int, height: int, width: int) -> Float[np.ndarray, "length places"]:
    """For each step, a bump of height 1 on the columns where evenly spaced text would have it.

    With a long text, even attention gives every step the same glimpse, and training can stay at
    chance for thousands of steps. A small bonus breaks the tie, and learnt scores soon outweigh it.
    """
    distance = (np.arange(width) + 0.5) / width * length - (np.arange(length)[:, None] + 0.5)
    return np.tile(np.exp(-(distance**2)), height)


def with_positions(layer: FeatureMap) -> FeatureMap:
    return layer + position_code(*layer.shape[1:]).astype(layer.dtype)


def position_code(height: int, width: int, channels: int) -> Float[np.ndarray, "h w channels"]:
    """Sines and cosines of each place's column and row, zero in any channels left over.

    Attention finds places by their content, so without this two equal characters in a long
    string look the same to it. Periods run from four times the map's side down to four places.
    """
    waves = channels // 4
    rows, columns = np.mgrid[:height, :width] + 0.5
    code = []
    for place, side in ((columns, width), (rows, height)):
        angle = 2 * np.pi * place[..., None] / np.geomspace(4 * side, 4, waves)
        code += [np.sin(angle), np.cos(angle)]
    return np.concatenate([*code, np.zeros((height, width, channels % 4))], axis=-1)
