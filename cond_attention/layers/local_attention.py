"""Self-attention between nearby columns, whose cost grows only in proportion to the width."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Heads = Float[Array, "batch positions heads channels"]  # The positions are in row-major order.


class LocalAttention(nn.Module):
    """Lets each position of a feature map attend to those within `reach` columns of its own.

    Each head learns a bias for how many columns away a position is, and for whether it is above,
    level or below. No weight depends on the map's size or on absolute positions, so a model that is
    trained on short lines also reads long ones.
    """

    rows: int
    reach: int

    @nn.compact
    def __call__(self, query: Heads, key: Heads, value: Heads) -> Heads:
        batch, positions, heads, channels = query.shape
        rows = self.rows
        columns = positions // rows
        # The queries of each chunk of columns see its keys, and those of `margin` chunks on each
        # side. Cutting a narrow map would cost more than it saves, so that is one chunk.
        size, margin = (columns, 0) if columns <= 4 * self.reach else (self.reach, 1)
        chunks = -(-columns // size)

        def in_chunks(x: Heads, margin: int) -> Array:
            padding = margin * size, (chunks + margin) * size - columns
            x = jnp.pad(x.reshape(batch, rows, columns, -1), [(0, 0), (0, 0), padding, (0, 0)])
            x = x.reshape(batch, rows, -1, size, heads, channels)
            x = jnp.concatenate([x[:, :, i : i + chunks] for i in range(2 * margin + 1)], axis=3)
            return x.transpose(0, 2, 4, 1, 3, 5).reshape(batch, chunks, heads, -1, channels)

        scores = in_chunks(query * channels**-0.5, 0) @ in_chunks(key, margin).mT
        key_columns = np.arange(-margin * size, (margin + 1) * size)  # From the start of a chunk.
        scores = scores.astype(jnp.float32) + self._bias(heads, size, key_columns)
        in_map = np.isin(key_columns + np.arange(0, columns, size)[:, None], np.arange(columns))
        weights = nn.softmax(scores + _mask(np.tile(in_map, rows))[:, None, None])
        y = weights.astype(value.dtype) @ in_chunks(value, margin)
        y = y.reshape(batch, chunks, heads, rows, size, channels).transpose(0, 3, 1, 4, 2, 5)
        return y.reshape(batch, rows, -1, heads, channels)[:, :, :columns].reshape(query.shape)

    def _bias(
        self, heads: int, size: int, key_columns: np.ndarray
    ) -> Float[Array, "heads queries keys"]:
        """Returns the learnt bias within a chunk, which masks the keys that are out of reach."""
        rows, reach = self.rows, self.reach
        distances = np.arange(-reach, reach + 1)
        # At first, the heads prefer near columns to different degrees (Press et al. 2022).
        slopes = np.geomspace(1, 1 / reach, heads)[:, None, None] * np.ones((3, 1))
        table = self.param("bias", lambda _: jnp.asarray(-slopes * abs(distances), jnp.float32))

        is_distance = (key_columns - np.arange(size)[:, None])[..., None] == distances
        is_side = np.sign(np.arange(rows) - np.arange(rows)[:, None])[..., None] == [-1, 0, 1]
        selectors = is_side.astype(np.float32), is_distance.astype(np.float32)
        bias = jnp.einsum("hsd,rts,qkd->hrqtk", table, *selectors, precision="highest")
        return (bias + _mask(is_distance.any(axis=-1))[:, None]).reshape(heads, rows * size, -1)


def _mask(is_allowed: np.ndarray) -> np.ndarray:
    """Returns a bias that leaves no attention to whatever is not allowed."""
    return np.where(is_allowed, 0, -1e9).astype(np.float32)
