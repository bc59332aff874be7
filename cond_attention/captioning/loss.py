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
from cond_attention.engine.step import Keys, Loss, add_loss_terms
from cond_attention.layers.losses import mean_count
from cond_attention.layers.shapes import Scalar, Scalars
from cond_attention.layers.windows import random_crop
from cond_attention.runtime.devices import AXIS
from cond_attention.storage.trees import get_part, join_parts

PADDING = -1  # The word id after a caption's end, and throughout a missing caption.


def captioning_loss(model: Captioner, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    """Returns the mean cross entropy of the words plus any extra terms, with updates and metrics.

    The batch's inputs are cached features, or pixels if the encoder is being trained.
    """
    config = model.config
    features = batch["inputs"]
    encoder_updates = join_parts()  # There are none if the features are cached.
    if features.dtype == jnp.uint8:  # Each image is encoded once for all of its captions.
        crop = jax.vmap(lambda pixels, key: random_crop(pixels, key, config.data.trim))
        crops = crop(features, keys.examples)
        features, encoder_updates = model.features(variables, crops, keys.model)
    (errors, terms), decoder_updates = _word_errors(
        model, variables, features, batch, keys.model, config.train.label_smoothing
    )
    loss, metrics = add_loss_terms(
        errors.sum() / mean_count(batch["words"] != PADDING, AXIS), terms
    )
    return loss, (join_parts(encoder=encoder_updates, decoder=decoder_updates), metrics)


def self_critical_loss(model: Captioner, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    """Returns the REINFORCE loss of sampled captions. Dropout is off, as it was in sampling."""
    words, rewards = batch["words"], batch["rewards"]
    (errors, _), _ = _word_errors(model, variables, batch["inputs"], batch, None, 0.0)
    baselines = (rewards.sum(axis=1, keepdims=True) - rewards) / (rewards.shape[1] - 1)
    loss = ((rewards - baselines) * errors.sum(axis=-1)).sum() / mean_count(words != PADDING, AXIS)
    return loss, ({}, {"reward": rewards.mean()})


def _word_errors(
    model: Captioner, variables: PyTree, features: Array, batch: PyTree, rngs: Any, smoothing: float
) -> tuple[tuple[WordErrors, Scalars], PyTree]:
    """Returns each word's cross entropy, the extra loss terms, and the updated collections.

    The decoder runs in training mode if `rngs` is given. `smoothing` is the label smoothing.
    """
    module = model.build_for_training(AXIS)
    decoder_variables = get_part(variables, "decoder")
    train = rngs is not None
    words = jnp.maximum(batch["words"], EOS)
    mask = batch["words"] != PADDING

    # JAX 0.7 cannot save a random key for the gradient of a conditional, so each chunk rebuilds the
    # keys from their raw data.
    key_data = {name: jax.random.key_data(key) for name, key in (rngs or {}).items()}

    def cross_entropy(chunk: int, outputs: Array, words: Array) -> Float[Array, " words"]:
        keys = {
            name: jax.random.wrap_key_data(data, impl=jax.random.key_impl(rngs[name]))
            for name, data in key_data.items()
        }
        keys = {name: jax.random.fold_in(key, chunk) for name, key in keys.items()}
        logits = module.apply(decoder_variables, outputs, train, rngs=keys, method="readout")
        logits = logits.astype(jnp.float32)
        target = jnp.take_along_axis(logits, words[:, None], axis=-1)[:, 0]
        if smoothing:
            target += smoothing * (logits.mean(axis=-1) - target)
        return jax.nn.logsumexp(logits, axis=-1) - target

    def errors_and_terms(decoder: Decoder) -> tuple[WordErrors, Scalars]:
        unrolled = decoder.unroll(features, words, mask, train)
        errors = _for_real_words(cross_entropy, unrolled.outputs, words, mask)
        terms = decoder.losses(unrolled, errors) if train else {}
        if "covered" in batch:
            term = attention_loss(unrolled.attention, batch["covered"])
            terms = {**terms, "attention": model.config.train.attention_loss * term}
        return errors, terms

    mutable = [kind for kind in decoder_variables if kind != "params"]
    return module.apply(decoder_variables, rngs=rngs, mutable=mutable, method=errors_and_terms)


def attention_loss(maps: Mapping[str, Array], box_masks: Mapping[str, Array]) -> Scalar:
    """Returns the negative log of the fraction of a word's attention that is inside its boxes.

    The loss is averaged over the words that have boxes, and then over the named maps.
    """

    def map_loss(name: str) -> Scalar:
        inside = (box_masks[name] * maps[name]).sum((-2, -1))
        has_box = box_masks[name].any((-2, -1))
        return -jnp.log(inside + 1e-6).sum(where=has_box) / mean_count(has_box, AXIS).clip(1e-9)

    return jnp.stack([map_loss(name) for name in box_masks]).mean()


def _for_real_words(
    cross_entropy: Callable[[int, Array, Array], Array], outputs: Outputs, words: Words, mask: Mask
) -> WordErrors:
    """Returns each real word's cross entropy, and 0 for padding, most of which it skips.

    The readout is the most expensive layer, and a third to a half of a batch is padding. The real
    words are therefore sorted to the front, and the batch is cut into chunks of fixed sizes. A
    chunk that has only padding is skipped at run time, so every batch uses the same compiled code.
    `cross_entropy` takes a chunk's index, its outputs and its words.
    """
    order = jnp.argsort(~mask.ravel())
    outputs, words, is_real = jax.tree.map(
        lambda x: x.reshape(mask.size, *x.shape[3:])[order], (outputs, words, mask)
    )
    # A third to a half of a batch is padding, so the first 9/16 is nearly always needed, the next
    # 3/16 often, and the last quarter seldom.
    bounds = sorted({mask.size * sixteenths // 16 for sixteenths in (0, 9, 12, 16)})

    def chunk_errors(chunk: int) -> Float[Array, " words"]:
        rows = slice(bounds[chunk], bounds[chunk + 1])
        return cross_entropy(chunk, *jax.tree.map(lambda x: x[rows], (outputs, words)))

    def errors_from(chunk: int) -> Float[Array, " words"]:
        """Returns the errors of this chunk and the later ones, or zeros if they are all padding."""
        zeros = jnp.zeros(mask.size - bounds[chunk])
        if chunk == len(bounds) - 1:
            return zeros
        compute: Callable[[], Array] = functools.partial(chunk_errors, chunk)
        if chunk == len(bounds) - 2:
            # The last chunk is seldom needed. Recomputing it in the backward pass avoids filling
            # its residuals with zeros whenever it is skipped.
            compute = jax.checkpoint(compute)
        return jax.lax.cond(
            is_real[bounds[chunk]],
            lambda: jnp.append(compute(), errors_from(chunk + 1)),
            lambda: zeros,
        )

    unsorted = jnp.append(chunk_errors(0), errors_from(1))[jnp.argsort(order)]
    return jnp.where(mask, unsorted.reshape(mask.shape), 0)
