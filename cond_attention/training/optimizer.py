"""Adam, with the paper's L2 term or with decoupled weight decay."""

import jax
import optax
from jaxtyping import PyTree
from ml_collections import ConfigDict


def learning_rate(settings: ConfigDict, steps: int) -> optax.Schedule:
    peak = settings.learning_rate
    if settings.schedule == "constant":
        return optax.constant_schedule(peak)
    return optax.warmup_cosine_decay_schedule(peak / 25, peak, steps // 10, steps, peak / 1000)


def make_optimizer(settings: ConfigDict, steps: int) -> optax.GradientTransformation:
    """Every part is always there, so that the state has the same stored names in every run."""
    clip = settings.clip_norm
    return optax.named_chain(
        ("l2", optax.add_decayed_weights(settings.l2, _is_matrix)),  # Gradient of l2 * |w|^2 / 2.
        ("clip", optax.clip_by_global_norm(clip) if clip else optax.identity()),
        ("adam", optax.scale_by_adam()),
        ("decay", optax.add_decayed_weights(settings.weight_decay, _is_matrix)),
        ("rate", optax.scale_by_learning_rate(learning_rate(settings, steps))),
    )


def _is_matrix(params: PyTree) -> PyTree:
    """Biases and batch-norm parameters are not decayed."""
    return jax.tree.map_with_path(lambda path, x: x.ndim > 1 and path[-1].key != "bias", params)
