"""VGG-16 (Simonyan and Zisserman 2015), under timm's names."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.errors import InputError
from cond_attention.models import winograd

_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_WINOGRAD_CHANNELS = 256  # The maps before are so large that it is no faster on them.


class VGG16(nn.Module):
    pooled: bool = False  # Return fc7, not the map conv5_3.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width 3"], train: bool
    ) -> Float[Array, "batch *places channels"]:
        index = 0  # timm numbers the ReLUs and pools too.
        for width, depth in _BLOCKS:
            for _ in range(depth):
                fast = winograd.convolution if x.shape[-1] >= _WINOGRAD_CHANNELS else None
                name = f"features_{index}"
                conv = nn.Conv(
                    width, (3, 3), dtype=self.dtype, conv_general_dilated=fast, name=name
                )
                x = local = nn.relu(conv(x))
                index += 2
            x = nn.max_pool(x, (2, 2), (2, 2))
            index += 1
        if not self.pooled:
            return local
        if x.shape[1:3] != (7, 7):
            raise InputError(
                "VGG-16's fc7 needs a 224x224 view; change data.height and data.width."
            )
        for name, size in (("pre_logits_fc1", (7, 7)), ("pre_logits_fc2", (1, 1))):
            x = nn.Conv(4096, size, padding="VALID", dtype=self.dtype, name=name)(x)
            # Across nn.relu, XLA fuses the two layers on a CPU, and VGG takes ten times as long.
            x = jnp.where(x < 0, 0, x)
        return x[:, 0, 0]
