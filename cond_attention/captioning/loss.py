"""A captioner's losses on one replica's batch."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.models.decoder import Decoder, Outputs, WordErrors
from cond_attention.decoding.words import EOS, Mask, Words
from cond_attention.engine.step import Keys, Loss, with_terms
from cond_attention.layers.losses import mean_count
from cond_attention.layers.shapes import Scalar, Scalars
from cond_attention.layers.windows import random_crop
from cond_attention.runtime.devices import AXIS
from cond_attention.storage.trees import get_part, join_parts

PADDING = -1  # After a caption's end, and in place of a missing caption.


def captioning_loss(model: Captioner, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    config, features, encoder = model.config, batch["inputs"], join_parts()
    if features.dtype == jnp.uint8:  # Pixels: each image is encoded once for all its captions.
        window = jax.vmap(lambda pixels, key: random_crop(pixels, key, config.data.trim))
        features, encoder = model.features(variables, window(features, keys.examples), keys.model)
    smoothing, words = config.train.label_smoothing, batch["words"]
    (errors, terms), decoder = _word_errors(
        model, variables, features, batch, keys.model, smoothing
    )
    loss, metrics = with_terms(errors.sum() / mean_count(words != PADDING, AXIS), terms)
    return loss, (join_parts(encoder=encoder, decoder=decoder), metrics)


def self_critical_loss(model: Captioner, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    """REINFORCE on sampled captions. Dropout is off, as it was when they were drawn."""
    words, rewards = batch["words"], batch["rewards"]
    (errors, _), _ = _word_errors(model, variables, batch["inputs"], batch, None, 0.0)
    baselines = (rewards.sum(axis=1, keepdims=True) - rewards) / (rewards.shape[1] - 1)
    loss = ((rewards - baselines) * errors.sum(axis=-1)).sum() / mean_count(words != PADDING, AXIS)
    return loss, ({}, {"reward": rewards.mean()})


def _word_errors(
    model: Captioner, variables: PyTree, features: Array, batch: PyTree, rngs: Any, smooth: float
) -> tuple[tuple[WordErrors, Scalars], PyTree]:
    """With the model's own terms, and changed collections. Random `rngs` turn training on."""
    module, decoder, train = model.build(AXIS), get_part(variables, "decoder"), rngs is not None
    words, mask = jnp.maximum(batch["words"], EOS), batch["words"] != PADDING

    # JAX 0.7 cannot keep a key for the gradient of a conditional, so the pieces get its bits.
    bits = {name: jax.random.key_data(key) for name, key in (rngs or {}).items()}

    def errors(piece: int, outputs: Array, words: Array) -> Float[Array, " words"]:
        wrap = jax.random.wrap_key_data
        keys = {name: wrap(bits[name], impl=jax.random.key_impl(rngs[name])) for name in bits}
        keys = {name: jax.random.fold_in(key, piece) for name, key in keys.items()}
        logits = module.apply(decoder, outputs, train, rngs=keys, method="readout")
        logits = logits.astype(jnp.float32)
        target = jnp.take_along_axis(logits, words[:, None], axis=-1)[:, 0]
        if smooth:
            target += smooth * (logits.mean(axis=-1) - target)
        return jax.nn.logsumexp(logits, axis=-1) - target

    def run(bound: Decoder) -> tuple[WordErrors, Scalars]:
        unrolled = bound.unroll(features, words, mask, train)
        found = _for_real_words(errors, unrolled.outputs, words, mask)
        terms = bound.losses(unrolled, found) if train else {}
        if "covered" in batch:
            term = attention_loss(unrolled.attention, batch["covered"])
            terms = {**terms, "attention": model.config.train.attention_loss * term}
        return found, terms

    mutable = [kind for kind in decoder if kind != "params"]
    return module.apply(decoder, rngs=rngs, mutable=mutable, method=run)


def attention_loss(maps: Mapping[str, Array], covered: Mapping[str, Array]) -> Scalar:
    """Minus the log of a map's share within its word's boxes: the mean over words that have any."""

    def of(name: str) -> Scalar:
        inside, boxed = (covered[name] * maps[name]).sum((-2, -1)), covered[name].any((-2, -1))
        return -jnp.log(inside + 1e-6).sum(where=boxed) / mean_count(boxed, AXIS).clip(1e-9)

    return jnp.stack([of(name) for name in covered]).mean()


def _for_real_words(
    errors: Callable[[int, Array, Array], Array], outputs: Outputs, words: Words, mask: Mask
) -> WordErrors:
    """The readout is the dearest layer, and a third to a half of a batch is padding.

    So the real words go first, and a piece that holds none is skipped, all in one compiled shape.
    """
    order = jnp.argsort(~mask.ravel())
    outputs, words, real = (
        x.reshape(mask.size, *x.shape[3:])[order] for x in (outputs, words, mask)
    )
    ends = sorted({mask.size * parts // 16 for parts in (0, 9, 12, 16)})

    def of(piece: int) -> Float[Array, " words"]:
        rows = slice(ends[piece], ends[piece + 1])
        return errors(piece, outputs[rows], words[rows])

    def rest(piece: int) -> Float[Array, " words"]:
        """This piece and those after it, unless it is all padding."""
        zeros = jnp.zeros(mask.size - ends[piece])
        if piece == len(ends) - 1:
            return zeros
        # The last is seldom needed. Recomputing it then spares filling its residuals with zeros.
        own: Callable[[], Array] = functools.partial(of, piece)
        own = jax.checkpoint(own) if piece == len(ends) - 2 else own
        return jax.lax.cond(
            real[ends[piece]], lambda: jnp.append(own(), rest(piece + 1)), lambda: zeros
        )

    unsorted = jnp.append(of(0), rest(1))[jnp.argsort(order)]
    return jnp.where(mask, unsorted.reshape(mask.shape), 0)
