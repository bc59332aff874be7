"""Connectionist temporal classification (Graves et al. 2006): a class or a blank a column."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.tree_util import Partial
from jaxtyping import Array, Float

from cond_attention.layers.shapes import FeatureMap, Images, Scalars
from cond_attention.reading.models.base import Errors, Ids, Logits, ReaderOutput, checks_images
from cond_attention.reading.models.layered import LayeredReader

Columns = Float[Array, "batch columns classes"]
_IMPOSSIBLE = 1e4  # optax gives a text with too few columns a loss of 1e5 or more.
_CERTAIN = 60.0


def column_logits(layer: FeatureMap, classes: int) -> Columns:
    return nn.Dense(classes, dtype=jnp.float32, name="ctc")(layer.mean(axis=1))


def ctc_loss(columns: Columns, labels: Ids) -> Float[Array, " batch"]:
    """For each position of the labels, as the cross entropy is."""
    blank = columns.shape[-1] - 1
    padding = jnp.zeros(columns.shape[:2]), (labels == blank).astype(jnp.float32)
    each = optax.ctc_loss(columns, padding[0], labels, padding[1], blank_id=blank)
    return jnp.where(each < _IMPOSSIBLE, each, 0) / labels.shape[1]


def ctc_term(weight: float, columns: Columns, labels: Ids, errors: Errors) -> Scalars:
    """Returns the CTC loss in the form of `ReaderOutput.losses`."""
    return {"ctc": weight * ctc_loss(columns, labels)}


def collapsed(columns: Columns, length: int) -> Logits:
    """The columns at which the best path starts a character. The text's length is then certain."""
    best, blank = columns.argmax(axis=-1), columns.shape[-1] - 1
    starts = (best != blank) & (jnp.diff(best, prepend=blank) != 0)
    chosen = starts[:, None] & (starts.cumsum(axis=1)[:, None] == jnp.c_[1 : length + 1])
    logits = jnp.take_along_axis(columns, chosen.argmax(axis=-1)[..., None], axis=1)
    certain = _CERTAIN * nn.one_hot(blank, blank + 1)
    return jnp.where(chosen.any(axis=-1, keepdims=True), logits - certain, certain)


class CTCReader(LayeredReader):
    """It has no attention, and reads the last layer in `attend`."""

    reads_any_length = True

    @nn.compact
    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        memory, _ = self.encode(images, 0, train)
        columns = column_logits(memory[self.attend[-1]], self.num_classes)
        logits = jax.lax.stop_gradient(collapsed(columns, self.length))
        return ReaderOutput(
            logits,
            stops=True,
            losses=Partial(ctc_term, 1.0, columns),
            cross_entropy=False,
        )
