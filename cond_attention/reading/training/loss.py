"""The loss of a reader, on one replica's batch."""

import functools

import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float, PyTree

from cond_attention.engine.step import Keys, Loss, add_loss_terms
from cond_attention.layers.endings import up_to_end
from cond_attention.layers.shapes import Scalar
from cond_attention.reading.models.base import as_output, labels_argument
from cond_attention.reading.reader import Reader
from cond_attention.reading.training.augment import augmented_input, lengthen_text
from cond_attention.runtime.devices import AXIS


def reading_loss(model: Reader, variables: PyTree, batch: PyTree, keys: Keys) -> Loss:
    """Augments a batch, and returns the loss, the updated collections and the metrics."""
    augment = functools.partial(
        augmented_input, trim=model.config.data.trim, settings=model.config.augment
    )
    pixels, too_long = _lengthen_some_texts(model, batch, keys)
    views = jax.vmap(augment)(pixels, keys.examples)
    labels = batch["labels"]
    mutable = [collection for collection in variables if collection != "params"]
    module = model.build(AXIS)
    if model.config.data.keep_aspect:  # A batch of narrow images has shorter labels.
        module = module.clone(length=labels.shape[1])
    result, updates = module.apply(
        variables, views, True, **labels_argument(module, labels), rngs=keys.model, mutable=mutable
    )
    logits, attention, stops, losses, has_cross_entropy, _ = as_output(result)
    errors = optax.softmax_cross_entropy_with_integer_labels(logits.astype(jnp.float32), labels)
    # This is eq. 3.8. Every blank position counts too, unless the model stops at the first blank.
    counted = up_to_end(labels, logits.shape[-1] - 1) if stops else 1
    terms = dict(losses(labels, errors) if losses else {})
    if not has_cross_entropy:
        errors = jnp.zeros_like(errors)
    if too_long is not None:
        # No answer is correct for these images, so their target is the uniform distribution.
        log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
        kl_from_uniform = -log_p.mean(axis=-1) - jnp.log(logits.shape[-1])
        errors = jnp.where(too_long[:, None], kl_from_uniform, errors)
        terms = {name: term * ~too_long if jnp.ndim(term) else term for name, term in terms.items()}
    if weight := model.config.train.attention_loss:
        terms["attention"] = weight * sum(
            attention_box_loss(maps, batch["boxes"]) for maps in attention.values()
        )
    mean = functools.partial(log_damped_mean, model.config.train.loss_knee / labels.shape[1])
    cross_entropy = mean((errors * counted).mean(axis=1))
    loss, metrics = add_loss_terms(cross_entropy, jax.tree.map(mean, terms))
    for name, maps in attention.items():  # An entropy near 0 shows that the softmax has saturated.
        metrics[f"attention_entropy/{name}"] = entr(maps).sum(axis=(-2, -1)).mean()
    return loss, (updates, metrics)


def _lengthen_some_texts(
    model: Reader, batch: PyTree, keys: Keys
) -> tuple[Array, Bool[Array, " batch"] | None]:
    """Makes a random fraction of the texts of maximum length too long for the reader.

    It returns the pixels and a mask of the changed images, which is None if this augmentation does
    not apply. Without it, a reader with a fixed number of positions would drop a character from a
    longer text and still be confident.
    """
    pixels = batch["inputs"]
    labels = batch["labels"]
    probability = model.config.augment.overlong
    if not probability or getattr(model.module, "reads_any_length", False):
        return pixels, None

    def maybe_lengthen(image: Array, key: Array, last_label: Array) -> tuple[Array, Array]:
        choice_key, strip_key = jax.random.split(jax.random.fold_in(key, 4))
        sampled = jax.random.bernoulli(choice_key, probability)
        has_max_length = last_label < len(model.spec.vocabulary)
        chosen = sampled & has_max_length
        return jnp.where(chosen, lengthen_text(image, strip_key, labels.shape[1]), image), chosen

    return jax.vmap(maybe_lengthen)(pixels, keys.examples, labels[:, -1])


def log_damped_mean(knee: float, losses: Float[Array, "*batch"]) -> Scalar:
    """Returns the mean of per-image losses, each damped to grow logarithmically past `knee`.

    Nothing is damped if `knee` is 0 or the loss is a scalar.
    """
    return jnp.mean(knee * jnp.log1p(losses / knee) if knee and jnp.ndim(losses) else losses)


def attention_box_loss(
    maps: Float[Array, "batch length h w"], boxes: Float[Array, "batch length 4"]
) -> Scalar:
    """Returns the mean negative log of the attention that falls near each step's character.

    Each box is a character's centre (x, y), half width and half height, in fractions of the image.
    A box of zeros marks a step without a character, and adds no loss.
    """

    def window(centre: Array, half_size: Array, count: int) -> Array:
        """Returns a Gaussian window over `count` cells of one axis, with a maximum of 1."""
        distance = (jnp.arange(count) + 0.5) / count - centre[..., None]
        closeness = -((distance / (half_size[..., None] + 0.5 / count)) ** 2)
        return jnp.exp(closeness - closeness.max(axis=-1, keepdims=True))

    x, y, half_width, half_height = jnp.moveaxis(boxes, -1, 0)
    row_weights = window(y, half_height, maps.shape[2])
    column_weights = window(x, half_width, maps.shape[3])
    attention_near = (maps * row_weights[..., None] * column_weights[..., None, :]).sum(axis=(2, 3))
    return -jnp.where(half_width > 0, jnp.log(attention_near + 1e-6), 0).mean()
