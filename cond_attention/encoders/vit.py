"""A vision transformer (Dosovitskiy et al. 2021), as SigLIP 2 and DINOv2 have it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.shapes import FeatureMap, Images, Vectors

Tokens = Float[Array, "batch tokens width"]
_small = nn.initializers.normal(0.02)

# From Transformers' names to ours, in this order. What becomes empty is not needed.
SIGLIP_NAMES = (
    (r"^(text_model|logit)_.*|^(vision_model_)?(encoder_|embeddings_)?", ""),
    (r"^layers_", "block"),
    (r"^patch_embedding", "patches"),
    (r"^position_embedding_weight", "positions"),
    (r"self_attn_|attention_|layer_|post_|_proj|layer(?=norm)", ""),
)
DINOV2_NAMES = (
    (r".*mask_token|^embeddings_", ""),
    (r"^encoder_layer_", "block"),
    (r"^patch_embeddings_projection", "patches"),
    (r"^position_embeddings", "positions"),
    (r"attention_attention_(.)[a-z]+", r"\1"),
    (r"attention_output_dense", "out"),
    (r"layer_|_lambda1|^layer", ""),
)


class ViT(nn.Module):
    width: int
    heads: int
    patch: int
    grid: int  # Patches along a side of the images that it learnt its positions on.
    depth: int = 12
    dino: bool = False  # A class token, scaled residuals, and the exact GELU.
    vector: bool = False  # Return its own summary of the image, not the grid of patches.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Images, train: bool) -> FeatureMap | Vectors:
        batch, *sides, _ = images.shape
        height, width = (max(round(side / self.patch), 1) for side in sides)
        whole = batch, height * self.patch, width * self.patch, 3
        images = jax.image.resize(images, whole, "bilinear")  # So the patches cover all the view.
        size = self.patch, self.patch
        x = nn.Conv(self.width, size, size, "VALID", dtype=self.dtype, name="patches")(images)
        positions = self.param("positions", _small, (self.dino + self.grid**2, self.width))
        learnt = positions[self.dino :].reshape(self.grid, self.grid, -1)
        rows, columns = (_bicubic(self.grid, side) for side in (height, width))
        x += jnp.einsum("hr,wc,rcd->hwd", rows, columns, learnt, precision="highest")
        x = x.reshape(batch, -1, self.width)
        if self.dino:
            token = self.param("cls_token", _small, (self.width,)) + positions[0]
            x = jnp.concatenate([jnp.tile(token, (batch, 1, 1)), x], axis=1)
        for index in range(self.depth):
            x = self._block(x, f"block{index}")
        x = self._norm(x, "norm")
        if self.vector:
            return (x if self.dino else self._head(x))[:, 0]
        return x[:, self.dino :].reshape(batch, height, width, -1)

    def _block(self, x: Tokens, name: str) -> Tokens:
        y = self._norm(x, f"{name}_norm1")
        y = self._attend(*(self._dense(y, f"{name}_{letter}") for letter in "qkv"))
        x += self._scaled(self._dense(y, f"{name}_out"), f"{name}_scale1")
        return x + self._scaled(self._mlp(self._norm(x, f"{name}_norm2"), name), f"{name}_scale2")

    def _head(self, x: Tokens) -> Tokens:
        """SigLIP's summary, which it aligns with text: a learnt query attends to the patches."""
        probe = jnp.tile(self.param("head_probe", _small, (self.width,)), (len(x), 1, 1))
        q, k, v = jnp.split(self._dense(jnp.append(probe, x, axis=1), "head_in", 3), 3, axis=-1)
        x = self._dense(self._attend(q[:, :1], k[:, 1:], v[:, 1:]), "head_out")
        return x + self._mlp(self._norm(x, "head_norm"), "head")

    def _attend(self, q: Tokens, k: Tokens, v: Tokens) -> Tokens:
        q, k, v = (x.reshape(*x.shape[:2], self.heads, -1) for x in (q, k, v))
        found = nn.dot_product_attention(q, k, v, force_fp32_for_softmax=True)
        return found.reshape(len(q), -1, self.width)

    def _mlp(self, x: Tokens, name: str) -> Tokens:
        x = nn.gelu(self._dense(x, f"{name}_mlp_fc1", 4), approximate=not self.dino)
        return self._dense(x, f"{name}_mlp_fc2")

    def _dense(self, x: Tokens, name: str, times: int = 1) -> Tokens:
        return nn.Dense(times * self.width, dtype=self.dtype, name=name)(x)

    def _norm(self, x: Tokens, name: str) -> Tokens:
        return nn.LayerNorm(1e-6, use_fast_variance=False, name=name)(x)

    def _scaled(self, x: Tokens, name: str) -> Tokens:
        return x * self.param(name, nn.initializers.ones, (self.width,)) if self.dino else x


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's resampling of an axis. `jax.image` has another kernel, and other edges."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    d, a = abs(taps - centres), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1).astype(int)])
