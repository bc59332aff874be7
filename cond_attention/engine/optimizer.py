"""Adam, Muon or SGD, with the papers' L2 terms and clipping, or with decoupled weight decay."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree
from ml_collections import ConfigDict

from cond_attention.engine.stages import Stage

_OUTPUT_LAYERS = ("classifier", "ctc")  # Muon leaves the kernels of these layers to Adam.


def learning_rates(settings: ConfigDict, stage: Stage) -> Float[np.ndarray, " steps"]:
    """Returns the learning rate for each step of a stage.

    They are all computed in advance, so that no step waits for the device to compute its learning
    rate.
    """
    peak = stage.rate * settings.learning_rate
    count = len(stage.steps)
    if settings.schedule == "constant":
        return np.full(count, peak, np.float32)
    if settings.schedule == "trapezoid":  # A run can be lengthened until its decay begins.
        step = np.arange(count)
        warmup = (step + 1) / min(0.1 * count, 300)
        decay = (count - step) / (0.4 * count)
        return (peak * np.minimum(warmup, decay).clip(max=1)).astype(np.float32)
    cycle = optax.warmup_cosine_decay_schedule(0.04 * peak, peak, count // 10, count, 0.001 * peak)
    return np.asarray(cycle(np.arange(count)), np.float32)


def make_optimizer(settings: ConfigDict, stage: Stage) -> optax.GradientTransformation:
    """Returns a stage's optimiser, whose updates the caller must multiply by the learning rate.

    The chain always has every link, even an unused one, so that the optimiser's state is stored
    under the same names in every run.
    """
    max_norm = settings.clip_norm
    max_value = settings.clip_value

    def scale_by_group(updates: PyTree, _: PyTree) -> PyTree:
        """Negates the updates, and scales each group by its relative learning rate."""
        return {
            group: optax.tree.scale(-stage.rate_of(group) / stage.rate, updates[group])
            for group in updates
        }

    return optax.named_chain(
        # This adds the gradient of the penalty l2 |w|^2 / 2.
        ("l2", optax.add_decayed_weights(settings.l2, _decay_mask)),
        ("encoder_l2", optax.add_decayed_weights(settings.get("encoder_l2", 0.0), _encoder_mask)),
        ("clip_norm", optax.clip_by_global_norm(max_norm) if max_norm else optax.identity()),
        ("clip_value", optax.clip(max_value) if max_value else optax.identity()),
        ("adam", _update_rule(settings)),
        ("decay", optax.add_decayed_weights(settings.weight_decay, _decay_mask)),
        ("groups", optax.stateless(scale_by_group)),
    )


def _update_rule(settings: ConfigDict) -> optax.GradientTransformation:
    """Returns the transformation that turns gradients into updates: SGD, Adam, or Muon and Adam."""
    if settings.get("name") == "sgd":
        return optax.trace(settings.beta1, nesterov=True)
    adam = optax.scale_by_adam(settings.beta1, eps=settings.epsilon)
    return _with_muon(adam, settings.beta1) if settings.get("name") == "muon" else adam


def _with_muon(adam: optax.GradientTransformation, momentum: float) -> optax.GradientTransformation:
    """Returns an optimiser that uses Muon for the hidden layers' kernels, and Adam for the rest.

    Muon is from Jordan et al. (2024). Its updates are scaled to the size of Adam's, as in Liu et
    al. (2025).

    `optax.contrib.muon` cannot replace this function. It has one `nesterov` flag for both
    optimisers, whereas we use Nesterov momentum for Muon alone, and its state would not match the
    stored checkpoints.
    """

    def as_matrices(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x.reshape(-1, x.shape[-1]), tree)

    def rescale(gradient: Array, direction: Array) -> Array:
        """Scales an orthogonalised matrix to the size of Adam's update, and restores its shape."""
        return 0.2 * max(direction.shape) ** 0.5 * direction.reshape(gradient.shape)

    def update(grads: PyTree, state: PyTree, _: PyTree = None) -> tuple[PyTree, PyTree]:
        directions, state = muon.update(as_matrices(grads), state)
        return jax.tree.map(rescale, grads, directions), state

    def label(path: Any, _: Array) -> str:
        is_hidden_kernel = path[-1].key == "kernel" and path[-2].key not in _OUTPUT_LAYERS
        return "muon" if is_hidden_kernel else "adam"

    default_dimensions = functools.partial(
        jax.tree.map, lambda _: optax.contrib.MuonDimensionNumbers()
    )
    muon = optax.contrib.scale_by_muon(beta=momentum, weight_dimension_numbers=default_dimensions)
    reshaping_muon = optax.GradientTransformation(
        lambda params: muon.init(as_matrices(params)), update
    )
    labels = functools.partial(jax.tree.map_with_path, label)
    return optax.partition({"muon": reshaping_muon, "adam": adam}, labels)


def _decay_mask(params: PyTree) -> PyTree:
    """Marks the parameters that are regularised: the kernels and the embeddings.

    This leaves out biases, normalisation parameters, and the text-conditional masks, whose neutral
    value is 1.
    """
    return jax.tree.map_with_path(lambda path, _: path[-1].key in ("kernel", "embedding"), params)


def _encoder_mask(params: PyTree) -> PyTree:
    return {group: group == "encoder" for group in params}
