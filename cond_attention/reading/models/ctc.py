"""A reader that uses connectionist temporal classification, or CTC (Graves et al. 2006)."""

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
_IMPOSSIBLE_LOSS = 1e4  # optax gives a text with too few columns a loss of 1e5 or more.
_CERTAIN_LOGIT = 60.0  # A lead of this much makes a class certain after the softmax.


def column_logits(layer: FeatureMap, classes: int) -> Columns:
    """Averages a feature map over its rows, and returns the logits of each column."""
    return nn.Dense(classes, dtype=jnp.float32, name="ctc")(layer.mean(axis=1))


def ctc_loss(columns: Columns, labels: Ids) -> Float[Array, " batch"]:
    """Returns each image's CTC loss, divided by the padded label length like the cross entropy.

    The loss is 0 for a label that needs more columns than there are.
    """
    blank = columns.shape[-1] - 1
    column_padding = jnp.zeros(columns.shape[:2])
    label_padding = (labels == blank).astype(jnp.float32)
    per_image = optax.ctc_loss(columns, column_padding, labels, label_padding, blank_id=blank)
    return jnp.where(per_image < _IMPOSSIBLE_LOSS, per_image, 0) / labels.shape[1]


def ctc_term(weight: float, columns: Columns, labels: Ids, errors: Errors) -> Scalars:
    """Returns the CTC loss in the form of `ReaderOutput.losses`."""
    return {"ctc": weight * ctc_loss(columns, labels)}


def greedy_logits(columns: Columns, length: int) -> Logits:
    """Decodes the columns greedily, and returns logits for `length` output positions.

    Each position takes the logits of the column at which the best path starts that character. The
    positions after the last character are certain to be blank. Since the greedy path fixes the
    text's length, only the characters remain uncertain.
    """
    best_path = columns.argmax(axis=-1)
    blank = columns.shape[-1] - 1
    starts = (best_path != blank) & (jnp.diff(best_path, prepend=blank) != 0)
    chosen = starts[:, None] & (starts.cumsum(axis=1)[:, None] == jnp.c_[1 : length + 1])
    logits = jnp.take_along_axis(columns, chosen.argmax(axis=-1)[..., None], axis=1)
    certain_blank = _CERTAIN_LOGIT * nn.one_hot(blank, blank + 1)
    return jnp.where(chosen.any(axis=-1, keepdims=True), logits - certain_blank, certain_blank)


class CTCReader(LayeredReader):
    """Reads a text with connectionist temporal classification (Graves et al. 2006).

    It has the same CNN as `ConditionalReader`, but no attention decoder. It predicts a character or
    a blank for each column of the last layer in `attend`, and then merges repeats and drops blanks.

    The output's logits are the result of that greedy decoding, and have no gradient. Train the
    model on the output's `losses` instead. docs/models.md describes the fields.
    """

    reads_any_length = True

    @nn.compact
    @checks_images
    def __call__(self, images: Images, train: bool = False) -> ReaderOutput:
        """Reads a batch of standardised images, of shape (batch, height, width, 3)."""
        memory, _ = self.encode(images, 0, train)
        columns = column_logits(memory[self.attend[-1]], self.num_classes)
        logits = jax.lax.stop_gradient(greedy_logits(columns, self.length))
        return ReaderOutput(
            logits,
            stops=True,
            losses=Partial(ctc_term, 1.0, columns),
            cross_entropy=False,
        )
