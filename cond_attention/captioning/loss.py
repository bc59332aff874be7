"""Each task's loss on one replica's batch. It needs neither tfds nor Grain."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import entr
from jaxtyping import Array, Float, PyTree

from cond_attention.data.augment import random_framing, random_view, random_window
from cond_attention.inference.captioner import Captioner, decoder_module
from cond_attention.inference.finder import Finder, finder_module
from cond_attention.inference.parts import joined, part
from cond_attention.inference.reader import Reader, reader_module
from cond_attention.models import box_finder
from cond_attention.models.decoder import EOS, Mask, Words, mean_count
from cond_attention.models.endings import up_to_end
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
    logits, labels = logits.astype(jnp.float32), batch["labels"]
    errors = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    if "criterion" in aux:  # The model's own loss takes the place of the cross entropy.
        loss, metrics = _with_terms(0.0, {"losses": aux["criterion"](labels, errors)})
    else:  # Eq. 3.8. Blank positions count too, unless the model stops at the first.
        counted = up_to_end(labels, logits.shape[-1] - 1) if aux.get("stops") else 1
        loss, metrics = _with_terms((errors * counted).mean(), aux)
    for name, maps in aux.get("attention", {}).items():  # Near 0, the softmax has saturated.
        metrics[f"attention_entropy/{name}"] = entr(maps).sum(axis=(-2, -1)).mean()
    return loss, (changed, metrics)


def captioning(model: Captioner, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    config, features = model.config, batch["inputs"]
    if features.dtype == jnp.uint8:  # Pixels: each image is encoded once for all its captions.
        window = jax.vmap(lambda pixels, key: random_window(pixels, key, config.data.trim))
        features = model.features(variables, window(features, keys.examples), train=True)
    decoder, module = part(variables, "decoder"), decoder_module(model.spec, AXIS)
    errors, mask, aux, changed = _word_errors(
        module, decoder, features, batch["words"], keys, config.train.label_smoothing
    )
    terms, changed = module.apply(
        decoder | changed, aux, errors, mask, mutable=list(changed), method="reinforcement"
    )
    loss, metrics = _with_terms(
        errors.sum() / mean_count(mask, AXIS), {"losses": aux["losses"] | terms}
    )
    return loss, (joined(decoder=changed), metrics)


def self_critical(model: Captioner, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    """REINFORCE on sampled captions. Dropout is off, as it was when they were drawn."""
    decoder, module = part(variables, "decoder"), decoder_module(model.spec, AXIS)
    errors, mask, *_ = _word_errors(module, decoder, batch["inputs"], batch["words"], None, 0.0)
    rewards, others = batch["rewards"], batch["rewards"].shape[1] - 1
    baselines = (rewards.sum(axis=1, keepdims=True) - rewards) / others
    loss = ((rewards - baselines) * errors.sum(axis=-1)).sum() / mean_count(mask, AXIS)
    return loss, ({}, {"reward": rewards.mean()})


def locating(model: Finder, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    views, boxes = jax.vmap(
        functools.partial(random_framing, colours=model.config.augment.colours)
    )(batch["inputs"], batch["boxes"], keys.examples)
    module = finder_module(model.config, AXIS)
    places, changed = module.apply(variables, views, True, mutable=["batch_stats"])
    loss, metrics = _with_terms(0.0, {"losses": box_finder.losses(places, boxes)})
    return loss, (changed, metrics)


def _word_errors(
    module: Any,
    decoder: PyTree,
    features: Array,
    padded: Words,
    keys: Keys | None,
    smoothing: float,
) -> tuple[Float[Array, "batch captions time"], Mask, dict[str, Any], PyTree]:
    """Each word's cross entropy, the mask, aux and changed collections. Keys turn dropout on."""
    words, mask = jnp.maximum(padded, EOS), padded != PADDING
    train, streams = keys is not None, keys.model if keys else {}
    mutable = [kind for kind in decoder if kind != "params"]
    (outputs, aux), changed = module.apply(
        decoder, features, words, mask, train, rngs=streams, mutable=mutable, method="unroll"
    )

    # JAX 0.7 cannot keep a key for the gradient of a conditional, so the pieces get its bits.
    bits = {name: jax.random.key_data(key) for name, key in streams.items()}

    def errors(piece: int, outputs: Array, words: Array) -> Float[Array, " words"]:
        rngs = {
            name: jax.random.fold_in(
                jax.random.wrap_key_data(bits[name], impl=jax.random.key_impl(key)), piece
            )
            for name, key in streams.items()
        }
        logits = module.apply(decoder, outputs, train, rngs=rngs, method="readout")
        logits = logits.astype(jnp.float32)
        target = jnp.take_along_axis(logits, words[:, None], axis=-1)[:, 0]
        if smoothing:
            target += smoothing * (logits.mean(axis=-1) - target)
        return jax.nn.logsumexp(logits, axis=-1) - target

    return _for_real_words(errors, outputs, words, mask), mask, aux, changed


def _for_real_words(
    errors: Callable[[int, Array, Array], Float[Array, " words"]],
    outputs: Float[Array, "batch captions time outputs"],
    words: Words,
    mask: Mask,
) -> Float[Array, "batch captions time"]:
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


def _with_terms(
    cross_entropy: Float[Array, ""] | float, aux: dict[str, Any]
) -> tuple[Array, Metrics]:
    """Adds the model's own loss terms, and names them for the log."""
    terms = aux.get("losses", {})
    loss = jnp.asarray(cross_entropy + sum(terms.values()))
    return loss, {f"loss/{k}": term for k, term in terms.items()}
