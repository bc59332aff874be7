"""Conditional attention: He et al. 2019, section 3.2."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


class ConditionalAttention(nn.Module):
    """Looks at the places of one layer whose features align with the query."""

    scaled: bool = False  # Divide the scores by sqrt(channels). The paper does not.

    @nn.compact
    def __call__(
        self, local: Float[Array, "batch places channels"], query: Float[Array, "batch hidden"]
    ) -> tuple[Float[Array, "batch channels"], Float[Array, "batch places"]]:
        channels = local.shape[-1]
        if query.shape[-1] != channels:
            # The mapping A. A bias would add a saliency term that ignores the query.
            query = nn.Dense(channels, use_bias=False, dtype=local.dtype, name="mapping")(query)
        scores = jnp.einsum(  # Eq. 3.2
            "bpc,bc->bp", local, query.astype(local.dtype), preferred_element_type=jnp.float32
        )
        weights = nn.softmax(scores * channels**-0.5 if self.scaled else scores)  # Eq. 3.3
        glimpse = jnp.einsum("bp,bpc->bc", weights.astype(local.dtype), local)  # Eq. 3.4
        return glimpse, weights


def position_code(
    height: int, width: int, channels: int
) -> Float[np.ndarray, "height width channels"]:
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
