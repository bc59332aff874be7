"""The loss of a reader, on one replica's batch."""

import functools

import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float, PyTree

from cond_attention.engine.step import Keys, Loss, with_terms
from cond_attention.layers.endings import up_to_end
from cond_attention.layers.shapes import Scalar
from cond_attention.reading.models.base import as_output, labels_argument
from cond_attention.reading.reader import Reader
from cond_attention.reading.training.augment import augmented_input, overlong
from cond_attention.runtime.devices import AXIS


def reading_loss(model: Reader, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    view = functools.partial(
        augmented_input, trim=model.config.data.trim, settings=model.config.augment
    )
    pixels, too_long = _some_overlong(model, batch, keys)
    views, labels = jax.vmap(view)(pixels, keys.examples), batch["labels"]
    mutable = [kind for kind in variables if kind != "params"]
    module = model.build(AXIS)
    result, changed = module.apply(
        variables, views, True, **labels_argument(module, labels), rngs=keys.model, mutable=mutable
    )
    logits, attention, stops, losses, has_cross_entropy, _ = as_output(result)
    errors = optax.softmax_cross_entropy_with_integer_labels(logits.astype(jnp.float32), labels)
    # Eq. 3.8. Blank positions count too, unless the model stops at the first.
    counted = up_to_end(labels, logits.shape[-1] - 1) if stops else 1
    terms = dict(losses(labels, errors) if losses else {})
    if too_long is not None:  # No answer is right for these, so the target is to be unsure.
        log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
        unsure = -log_p.mean(axis=-1) - jnp.log(logits.shape[-1])
        errors = jnp.where(too_long[:, None], unsure, errors)
        terms = {name: x * ~too_long if jnp.ndim(x) else x for name, x in terms.items()}
    if weight := model.config.train.attention_loss:
        terms["attention"] = weight * sum(
            attention_box_loss(x, batch["boxes"]) for x in attention.values()
        )
    mean = functools.partial(log_damped_mean, model.config.train.loss_knee / labels.shape[1])
    main = mean((errors * counted).mean(axis=1)) if has_cross_entropy else 0.0
    loss, metrics = with_terms(main, jax.tree.map(mean, terms))
    for name, maps in attention.items():  # Near 0, the softmax has saturated.
        metrics[f"attention_entropy/{name}"] = entr(maps).sum(axis=(-2, -1)).mean()
    return loss, (changed, metrics)


def _some_overlong(
    model: Reader, batch: PyTree, keys: Keys
) -> tuple[Array, Bool[Array, " batch"] | None]:
    """Makes some of the longest texts longer still, and returns the pixels and which those are.

    A reader with a fixed number of positions would otherwise drop a character with confidence.
    """
    pixels, labels, share = batch["inputs"], batch["labels"], model.config.augment.overlong
    if not share or getattr(model.module, "reads_any_length", False):
        return pixels, None

    def one(image: Array, key: Array, last: Array) -> tuple[Array, Array]:
        choice_key, place_key = jax.random.split(jax.random.fold_in(key, 4))
        chosen = jax.random.bernoulli(choice_key, share) & (last < len(model.spec.vocabulary))
        return jnp.where(chosen, overlong(image, place_key, labels.shape[1]), image), chosen

    return jax.vmap(one)(pixels, keys.examples, labels[:, -1])


def log_damped_mean(knee: float, each: Float[Array, "*batch"]) -> Scalar:
    """Past the knee, an image's own loss grows only as its logarithm."""
    return jnp.mean(knee * jnp.log1p(each / knee) if knee and jnp.ndim(each) else each)


def attention_box_loss(
    maps: Float[Array, "batch length h w"], boxes: Float[Array, "batch length 4"]
) -> Scalar:
    """Minus the log of each map's share that is near its character. A box of zeros has none."""

    def nearness(middle: Array, reach: Array, count: int) -> Array:
        distance = (jnp.arange(count) + 0.5) / count - middle[..., None]
        closeness = -((distance / (reach[..., None] + 0.5 / count)) ** 2)
        return jnp.exp(closeness - closeness.max(axis=-1, keepdims=True))

    x, y, across, down = jnp.moveaxis(boxes, -1, 0)
    near = nearness(y, down, maps.shape[2]), nearness(x, across, maps.shape[3])
    shares = (maps * near[0][..., None] * near[1][..., None, :]).sum(axis=(2, 3))
    return -jnp.where(across > 0, jnp.log(shares + 1e-6), 0).mean()
