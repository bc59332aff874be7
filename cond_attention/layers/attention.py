"""Conditional attention: He et al. 2019, section 3.2."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cond_attention.layers.shapes import FeatureMap

_KNOTS = np.array([-8, -1, 0, 1, 2, 3, 5, 8, 13, 21])  # In columns; the bonus is linear between.


class ConditionalAttention(nn.Module):
    """Looks at the places of one layer whose features align with the query."""

    scaled: bool = False  # Divide the scores by sqrt(channels). The paper does not.

    @nn.compact
    def __call__(
        self,
        local: Float[Array, "batch places channels"],
        query: Float[Array, "batch *beams hidden"],
        prior: Float[Array, "*batch places"] | float = 0.0,
    ) -> tuple[Float[Array, "batch *beams channels"], Float[Array, "batch *beams places"]]:
        channels = local.shape[-1]
        if query.shape[-1] != channels:
            # The mapping A. A bias would add a saliency term that ignores the query.
            query = nn.Dense(channels, use_bias=False, dtype=local.dtype, name="mapping")(query)
        scores = jnp.einsum(  # Eq. 3.2
            "bpc,b...c->b...p", local, query.astype(local.dtype), preferred_element_type=jnp.float32
        )
        scale = channels**-0.5 if self.scaled else 1.0
        weights = nn.softmax(scores * scale + prior)  # Eq. 3.3
        glimpse = jnp.einsum("b...p,bpc->b...c", weights.astype(local.dtype), local)  # Eq. 3.4
        return glimpse, weights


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
