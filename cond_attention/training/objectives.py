"""Each task's loss on one replica's batch. It needs neither tfds nor Grain."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import entr
from jaxtyping import Array, Float, PyTree

from cond_attention.data.augment import random_view, random_window
from cond_attention.inference.captioner import Captioner, decoder_module, joined, part
from cond_attention.inference.reader import Reader, reader_module
from cond_attention.models.decoder import EOS, Mask, Words, mean_count
from cond_attention.runtime.devices import AXIS
from cond_attention.training.step import Keys, Loss, Metrics

PADDING = -1  # After a caption's end, and in place of a missing caption.


def reading(model: Reader, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    config = model.config
    views = jax.vmap(lambda x, key: random_view(x, key, config.data.trim, config.augment))(
        batch["inputs"], keys.examples
    )
    mutable = [kind for kind in variables if kind != "params"]
    module: Any = reader_module(model.spec, AXIS)
    (logits, aux), changed = module.apply(variables, views, True, rngs=keys.model, mutable=mutable)
    errors = optax.softmax_cross_entropy_with_integer_labels(
        logits.astype(jnp.float32), batch["labels"]
    )
    loss, metrics = _with_terms(errors.mean(), aux)  # Eq. 3.8: blank positions count too.
    for name, maps in aux.get("attention", {}).items():  # Near 0, the softmax has saturated.
        metrics[f"attention_entropy/{name}"] = entr(maps).sum(axis=(-2, -1)).mean()
    return loss, (changed, metrics)


def captioning(model: Captioner, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    config, features = model.config, batch["inputs"]
    if features.dtype == jnp.uint8:  # Pixels: each image is encoded once for all its captions.
        window = jax.vmap(lambda pixels, key: random_window(pixels, key, config.data.trim))
        features = model.features(variables, window(features, keys.examples), train=True)
    words, mask = jnp.maximum(batch["words"], EOS), batch["words"] != PADDING
    decoder = part(variables, "decoder")
    mutable = [kind for kind in decoder if kind != "params"]
    module = decoder_module(model.spec, AXIS)
    (outputs, aux), changed = module.apply(
        decoder, features, words, mask, True, rngs=keys.model, mutable=mutable, method="unroll"
    )

    def errors(piece: int, outputs: Array, words: Array) -> Float[Array, " words"]:
        rngs = {name: jax.random.fold_in(key, piece) for name, key in keys.model.items()}
        logits = module.apply(decoder, outputs, True, rngs=rngs, method="readout")
        logits, smoothing = logits.astype(jnp.float32), config.train.label_smoothing
        target = jnp.take_along_axis(logits, words[:, None], axis=-1)[:, 0]
        if smoothing:
            target += smoothing * (logits.mean(axis=-1) - target)
        return jax.nn.logsumexp(logits, axis=-1) - target

    total = _sum_over_real_words(errors, outputs, words, mask)
    loss, metrics = _with_terms(total / mean_count(mask, AXIS), aux)
    return loss, (joined(decoder=changed), metrics)


def _sum_over_real_words(
    errors: Callable[[int, Array, Array], Float[Array, " words"]],
    outputs: Float[Array, "batch captions time outputs"],
    words: Words,
    mask: Mask,
) -> Float[Array, ""]:
    """The readout is the dearest layer, and a third to a half of a batch is padding.

    So the real words go first, and a piece that holds none is skipped, all in one compiled shape.
    """
    order = jnp.argsort(~mask.ravel())
    outputs, words, real = (
        x.reshape(mask.size, *x.shape[3:])[order] for x in (outputs, words, mask)
    )
    ends = sorted({mask.size * parts // 16 for parts in (0, 9, 12, 16)})

    def summed(piece: int) -> Float[Array, ""]:
        rows = slice(ends[piece], ends[piece + 1])
        return errors(piece, outputs[rows], words[rows]).sum(where=real[rows])

    def rest(piece: int) -> Float[Array, ""]:
        """This piece and those after it, unless it is all padding."""
        if piece == len(ends) - 1:
            return jnp.zeros(())
        # The last is seldom needed. Recomputing it then spares filling its residuals with zeros.
        own: Callable[[], Array] = functools.partial(summed, piece)
        own = jax.checkpoint(own) if piece == len(ends) - 2 else own
        return jax.lax.cond(real[ends[piece]], lambda: own() + rest(piece + 1), lambda: 0.0)

    return summed(0) + rest(1)


def _with_terms(cross_entropy: Float[Array, ""], aux: dict[str, Any]) -> tuple[Array, Metrics]:
    """Adds the model's own loss terms, and names them for the log."""
    terms = aux.get("losses", {})
    return cross_entropy + sum(terms.values()), {f"loss/{k}": term for k, term in terms.items()}
