"""A vision transformer (Dosovitskiy et al. 2021), in the variants of SigLIP 2 and DINOv2."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cond_attention.layers.materialise import materialised
from cond_attention.layers.matmul import Dense, matmul, rounds_inputs
from cond_attention.layers.shapes import FeatureMap, Images, Vectors

Tokens = Float[Array, "batch tokens width"]
_normal_init = nn.initializers.normal(0.02)

# Regex substitutions, applied in order, that turn the weight names of Hugging Face Transformers
# into this module's. A weight whose name becomes empty is not needed.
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
    patch: int  # The side of a patch, in pixels.
    grid: int  # The side, in patches, of the grid of learnt position embeddings.
    depth: int = 12
    dino: bool = False  # Whether to use DINOv2's class token, LayerScale and exact GELU.
    vector: bool = False  # Whether to return one vector per image instead of the grid of patches.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Images, train: bool) -> FeatureMap | Vectors:
        batch, *sides, _ = images.shape
        height, width = (max(round(side / self.patch), 1) for side in sides)
        # Resize to a whole number of patches, so that the patches cover the entire image.
        resized_shape = batch, height * self.patch, width * self.patch, 3
        images = jax.image.resize(images, resized_shape, "bilinear")
        size = self.patch, self.patch
        x = nn.Conv(self.width, size, size, "VALID", dtype=self.dtype, name="patches")(images)
        class_tokens = 1 if self.dino else 0
        positions = self.param("positions", _normal_init, (class_tokens + self.grid**2, self.width))
        # Interpolate the position embeddings to this image's grid of patches.
        position_grid = positions[class_tokens:].reshape(self.grid, self.grid, -1)
        rows, columns = (_bicubic_matrix(self.grid, side) for side in (height, width))
        x += jnp.einsum("hr,wc,rcd->hwd", rows, columns, position_grid, precision="highest")
        x = x.reshape(batch, -1, self.width)
        if self.dino:
            token = self.param("cls_token", _normal_init, (self.width,)) + positions[0]
            x = jnp.concatenate([jnp.tile(token, (batch, 1, 1)), x], axis=1)
        for index in range(self.depth):
            x = self._block(x, f"block{index}")
        x = self._norm(x, "norm")
        if self.vector:
            return (x if self.dino else self._attention_pool(x))[:, 0]
        return x[:, class_tokens:].reshape(batch, height, width, -1)

    def _block(self, x: Tokens, name: str) -> Tokens:
        y = self._norm(x, f"{name}_norm1")
        y = self._attend(*(self._dense(y, f"{name}_{letter}") for letter in "qkv"))
        x += self._layer_scale(self._dense(y, f"{name}_out"), f"{name}_scale1")
        return x + self._layer_scale(
            self._mlp(self._norm(x, f"{name}_norm2"), name), f"{name}_scale2"
        )

    def _attention_pool(self, x: Tokens) -> Tokens:
        """Pools the patches into one token by letting a learnt query attend to them.

        This is SigLIP's image embedding, which its training aligns with text.
        """
        probe = jnp.tile(self.param("head_probe", _normal_init, (self.width,)), (len(x), 1, 1))
        q, k, v = jnp.split(self._dense(jnp.append(probe, x, axis=1), "head_in", 3), 3, axis=-1)
        x = self._dense(self._attend(q[:, :1], k[:, 1:], v[:, 1:]), "head_out")
        return x + self._mlp(self._norm(x, "head_norm"), "head")

    def _attend(self, q: Tokens, k: Tokens, v: Tokens) -> Tokens:
        """Applies multi-head attention to queries, keys and values that are already projected."""
        q, k, v = (x.reshape(*x.shape[:2], self.heads, -1) for x in (q, k, v))
        if rounds_inputs(q):
            # On a CPU it is faster to normalise the result than the much larger weights.
            q, k, v = (x.swapaxes(1, 2) for x in (q * q.shape[-1] ** -0.5, k, v))
            scores = matmul(q, k.mT)
            weights = jnp.exp(scores - scores.max(axis=-1, keepdims=True))
            attended = materialised(matmul(weights, v) / weights.sum(axis=-1, keepdims=True))
            attended = attended.swapaxes(1, 2)
        else:
            attended = nn.dot_product_attention(q, k, v, force_fp32_for_softmax=True)
        return attended.reshape(len(q), -1, self.width)

    def _mlp(self, x: Tokens, name: str) -> Tokens:
        x = nn.gelu(self._dense(x, f"{name}_mlp_fc1", 4), approximate=not self.dino)
        return self._dense(x, f"{name}_mlp_fc2")

    def _dense(self, x: Tokens, name: str, expansion: int = 1) -> Tokens:
        return Dense(expansion * self.width, dtype=self.dtype, name=name)(x)

    def _norm(self, x: Tokens, name: str) -> Tokens:
        return nn.LayerNorm(1e-6, use_fast_variance=False, name=name)(x)

    def _layer_scale(self, x: Tokens, name: str) -> Tokens:
        """Multiplies each channel by a learnt scale in DINOv2, and does nothing otherwise."""
        return x * self.param(name, nn.initializers.ones, (self.width,)) if self.dino else x


def _bicubic_matrix(old_size: int, new_size: int) -> Float[np.ndarray, "new old"]:
    """Returns the matrix that resizes one axis as PyTorch's bicubic interpolation does.

    `jax.image` uses a different kernel and treats the edges differently.
    """
    centres = (np.arange(new_size)[:, None] + 0.5) * old_size / new_size - 0.5
    taps = np.floor(centres) + np.arange(-1, 3)
    d = abs(taps - centres)
    a = -0.75  # The parameter of the cubic convolution kernel in PyTorch.
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum(
        "nt,nto->no", weights, np.eye(old_size)[taps.clip(0, old_size - 1).astype(int)]
    )
