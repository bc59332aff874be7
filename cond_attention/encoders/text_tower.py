"""SigLIP 2's text tower, which embeds a text in the same space as the image tower's vector."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from cond_attention.encoders.transformer import Transformer, normal_init
from cond_attention.encoders.vit import SIGLIP_NAMES
from cond_attention.encoders.weights import fetch, load_weights
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Vectors
from cond_attention.runtime.precision import Precision

_LENGTH = 64  # SigLIP pads every text to this many tokens, and attends to the padding too.
_NAMES = (
    (r"^(vision_model|logit)_.*|^text_model_(final_)?", ""),
    (r"^embeddings_token_embedding_weight", "tokens"),
    *SIGLIP_NAMES,
)


class TextTower(Transformer):
    pieces: int = 256_000  # The size of the tokeniser's vocabulary.

    @nn.compact
    def __call__(self, ids: Int[Array, "batch tokens"]) -> Vectors:
        tokens = self.param("tokens", normal_init, (self.pieces, self.width))
        positions = self.param("positions", normal_init, (_LENGTH, self.width))
        x = self._blocks(tokens[ids] + positions)
        return self._dense(x[:, -1:], "head")[:, 0]


class TextEmbedder:
    """Turns texts into unit vectors, with the tower's weights and the tokeniser from `source`."""

    def __init__(self, tower: TextTower, source: str, precision: Precision) -> None:
        import tokenizers

        file = fetch(source, "tokenizer.json")
        if not file:
            raise InputError(f"{source} has no tokenizer.json; add SigLIP 2's.")
        self._tokenizer = tokenizers.Tokenizer.from_file(str(file))
        self._tokenizer.enable_truncation(_LENGTH)
        self._tokenizer.enable_padding(length=_LENGTH)
        shapes = jax.eval_shape(tower.init, jax.random.key(0), np.zeros((1, _LENGTH), int))
        self._variables = jax.device_put(load_weights(source, shapes, _NAMES, "text_model"))
        self._apply = jax.jit(precision.applied(tower.apply))

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        ids = np.array([encoding.ids for encoding in self._tokenizer.encode_batch(texts)])
        vectors = np.asarray(self._apply(self._variables, ids), np.float32)
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
