"""Adam, with the papers' L2 terms and clipping, or with decoupled weight decay."""

import jax
import optax
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.settings.stages import Stage


def _learning_rate(settings: ConfigDict, stage: Stage) -> optax.Schedule:
    """A function of the steps taken in this stage."""
    peak, steps = settings.learning_rate, len(stage.steps)
    if settings.schedule == "constant":
        return optax.constant_schedule(peak)
    return optax.warmup_cosine_decay_schedule(peak / 25, peak, steps // 10, steps, peak / 1000)


def logged_rate(settings: ConfigDict, stage: Stage) -> optax.Schedule:
    """A function of the steps taken in the whole run."""
    return lambda step: stage.rate * _learning_rate(settings, stage)(step - stage.steps.start)


def make_optimizer(settings: ConfigDict, stage: Stage) -> optax.GradientTransformation:
    """Every part is always there, so that the state has the same stored names in every run."""
    norm, value = settings.clip_norm, settings.clip_value

    def by_group(updates: PyTree, _: PyTree) -> PyTree:
        return {group: optax.tree.scale(stage.rate_of(group), updates[group]) for group in updates}

    return optax.named_chain(
        ("l2", optax.add_decayed_weights(settings.l2, _decayed)),  # The gradient of l2 |w|^2 / 2.
        ("encoder_l2", optax.add_decayed_weights(settings.get("encoder_l2", 0.0), _in_encoder)),
        ("clip_norm", optax.clip_by_global_norm(norm) if norm else optax.identity()),
        ("clip_value", optax.clip(value) if value else optax.identity()),
        ("adam", optax.scale_by_adam(settings.beta1, eps=settings.epsilon)),
        ("decay", optax.add_decayed_weights(settings.weight_decay, _decayed)),
        ("rate", optax.scale_by_learning_rate(_learning_rate(settings, stage))),
        ("groups", optax.stateless(by_group)),
    )


def _decayed(params: PyTree) -> PyTree:
    """Not biases, normalisation, or the text-conditional masks, which rest at 1."""
    return jax.tree.map_with_path(lambda path, _: path[-1].key in ("kernel", "embedding"), params)


def _in_encoder(params: PyTree) -> PyTree:
    return {group: group == "encoder" for group in params}
