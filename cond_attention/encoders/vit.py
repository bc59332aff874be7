"""A vision transformer (Dosovitskiy et al. 2021), in the variants of SigLIP 2 and DINOv2."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from cond_attention.encoders.transformer import Tokens, Transformer, normal_init
from cond_attention.errors import InputError
from cond_attention.layers.shapes import FeatureMap, Images, Vectors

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


class ViT(Transformer):
    """Returns the grid of patches, one vector for each image, or both, as `output` says.

    "both" gives a sequence of tokens: the vector, and then a square grid's patches row by row.
    """

    patch: int = 16  # The side of a patch, in pixels.
    grid: int = 14  # The side, in patches, of the grid of learnt position embeddings.
    output: str = "map"

    @nn.compact
    def __call__(self, images: Images, train: bool) -> FeatureMap | Vectors | Tokens:
        batch, *sides, _ = images.shape
        height, width = (max(round(side / self.patch), 1) for side in sides)
        # Resize to a whole number of patches, so that the patches cover the entire image.
        resized_shape = batch, height * self.patch, width * self.patch, 3
        images = jax.image.resize(images, resized_shape, "bilinear")
        size = self.patch, self.patch
        x = nn.Conv(self.width, size, size, "VALID", dtype=self.dtype, name="patches")(images)
        class_tokens = 1 if self.dino else 0
        positions = self.param("positions", normal_init, (class_tokens + self.grid**2, self.width))
        # Interpolate the position embeddings to this image's grid of patches.
        position_grid = positions[class_tokens:].reshape(self.grid, self.grid, -1)
        rows, columns = (_bicubic_matrix(self.grid, side) for side in (height, width))
        x += jnp.einsum("hr,wc,rcd->hwd", rows, columns, position_grid, precision="highest")
        x = x.reshape(batch, -1, self.width)
        if self.dino:
            token = self.param("cls_token", normal_init, (self.width,)) + positions[0]
            x = jnp.concatenate([jnp.tile(token, (batch, 1, 1)), x], axis=1)
        x = self._blocks(x)
        patches = x[:, class_tokens:]
        if self.output == "map":
            return patches.reshape(batch, height, width, -1)
        vector = x[:, :1] if self.dino else self._attention_pool(x)
        if self.output == "vector":
            return vector[:, 0]
        if height != width:
            raise InputError("encoder.output=both needs data.height and data.width to be equal.")
        return jnp.concatenate([vector, patches], axis=1)

    def _attention_pool(self, x: Tokens) -> Tokens:
        """Pools the patches into one token by letting a learnt query attend to them.

        This is SigLIP's image embedding, which its training aligns with text.
        """
        probe = jnp.tile(self.param("head_probe", normal_init, (self.width,)), (len(x), 1, 1))
        q, k, v = jnp.split(self._dense(jnp.append(probe, x, axis=1), "head_in", 3), 3, axis=-1)
        x = self._dense(self._attend(q[:, :1], k[:, 1:], v[:, 1:]), "head_out")
        return x + self._mlp(self._norm(x, "head_norm"), "head")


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
