"""Adam, Muon or SGD, with the papers' L2 terms and clipping, or with decoupled weight decay."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree
from ml_collections import ConfigDict

from cond_attention.engine.stages import Stage

_LAST_LAYERS = ("classifier", "ctc")


def learning_rates(settings: ConfigDict, stage: Stage) -> Float[np.ndarray, " steps"]:
    """Of all the stage's steps at once, so that no step waits for the device to compute its own."""
    peak, count = stage.rate * settings.learning_rate, len(stage.steps)
    if settings.schedule == "constant":
        return np.full(count, peak, np.float32)
    if settings.schedule == "trapezoid":  # A run can be lengthened until its fall begins.
        step = np.arange(count)
        rise, fall = (step + 1) / min(0.1 * count, 300), (count - step) / (0.4 * count)
        return (peak * np.minimum(rise, fall).clip(max=1)).astype(np.float32)
    cycle = optax.warmup_cosine_decay_schedule(0.04 * peak, peak, count // 10, count, 0.001 * peak)
    return np.asarray(cycle(np.arange(count)), np.float32)


def make_optimizer(settings: ConfigDict, stage: Stage) -> optax.GradientTransformation:
    """Its updates are for a rate of 1.

    Every part is always there, so that the state has the same stored names in every run.
    """
    norm, value = settings.clip_norm, settings.clip_value

    def by_group(updates: PyTree, _: PyTree) -> PyTree:
        return {g: optax.tree.scale(-stage.rate_of(g) / stage.rate, updates[g]) for g in updates}

    return optax.named_chain(
        ("l2", optax.add_decayed_weights(settings.l2, _decayed)),  # The gradient of l2 |w|^2 / 2.
        ("encoder_l2", optax.add_decayed_weights(settings.get("encoder_l2", 0.0), _in_encoder)),
        ("clip_norm", optax.clip_by_global_norm(norm) if norm else optax.identity()),
        ("clip_value", optax.clip(value) if value else optax.identity()),
        ("adam", _direction(settings)),
        ("decay", optax.add_decayed_weights(settings.weight_decay, _decayed)),
        ("groups", optax.stateless(by_group)),
    )


def _direction(settings: ConfigDict) -> optax.GradientTransformation:
    if settings.get("name") == "sgd":
        return optax.trace(settings.beta1, nesterov=True)
    adam = optax.scale_by_adam(settings.beta1, eps=settings.epsilon)
    return _with_muon(adam, settings.beta1) if settings.get("name") == "muon" else adam


def _with_muon(adam: optax.GradientTransformation, momentum: float) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for inner kernels, in steps of Adam's size (Liu et al. 2025).

    `optax.contrib.muon` cannot replace this. It has one `nesterov` flag for both halves, where we
    use Nesterov momentum for Muon alone, and its state would not fit the stored checkpoints.
    """

    def matrices(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x.reshape(-1, x.shape[-1]), tree)

    def like(gradient: Array, step: Array) -> Array:
        return 0.2 * max(step.shape) ** 0.5 * step.reshape(gradient.shape)

    def update(grads: PyTree, state: PyTree, _: PyTree = None) -> tuple[PyTree, PyTree]:
        steps, state = muon.update(matrices(grads), state)
        return jax.tree.map(like, grads, steps), state

    def kind(path: Any, _: Array) -> str:
        inner = path[-1].key == "kernel" and path[-2].key not in _LAST_LAYERS
        return "muon" if inner else "adam"

    plain = functools.partial(jax.tree.map, lambda _: optax.contrib.MuonDimensionNumbers())
    muon = optax.contrib.scale_by_muon(beta=momentum, weight_dimension_numbers=plain)
    inner = optax.GradientTransformation(lambda params: muon.init(matrices(params)), update)
    kinds = functools.partial(jax.tree.map_with_path, kind)
    return optax.partition({"muon": inner, "adam": adam}, kinds)


def _decayed(params: PyTree) -> PyTree:
    """Not biases, normalisation, or the text-conditional masks, which rest at 1."""
    return jax.tree.map_with_path(lambda path, _: path[-1].key in ("kernel", "embedding"), params)


def _in_encoder(params: PyTree) -> PyTree:
    return {group: group == "encoder" for group in params}
