"""The training step, written as a function of one replica with a named axis for collectives."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from cond_attention.engine.dropout_keys import dropout_key
from cond_attention.layers.shapes import Scalar, Scalars
from cond_attention.runtime.devices import AXIS
from cond_attention.storage.trees import with_updates


class State(NamedTuple):
    """The training state, which is stored in the latest checkpoint."""

    step: Int[Array, ""]  # Steps taken so far.
    variables: PyTree  # "params", and collections such as "batch_stats".
    optimizer: optax.OptState


class SeedAndRate(NamedTuple):
    """The run's seed and one step's learning rate.

    They are arguments of the step, so that one compiled program serves every seed and schedule.
    """

    seed: Any
    rate: Any


class Keys(NamedTuple):
    """The random keys of one training step."""

    examples: PRNGKeyArray  # One key for each example, the same on any number of devices.
    model: dict[str, PRNGKeyArray]  # Flax's random streams, which differ between replicas.


# The mean loss, followed by a pair of the updated variable collections and the metrics.
Loss = tuple[Scalar, tuple[PyTree, Scalars]]
Objective = Callable[[PyTree, PyTree, Keys], Loss]  # Takes the variables, the batch and the keys.
TrainStep = Callable[[State, PyTree, SeedAndRate], tuple[State, Scalars]]


def add_loss_terms(cross_entropy: Scalar | float, terms: Scalars) -> tuple[Scalar, Scalars]:
    """Returns the sum of the cross-entropy and a model's loss terms, and the terms as metrics."""
    loss = jnp.asarray(cross_entropy + sum(terms.values()))
    return loss, {f"loss/{name}": term for name, term in terms.items()}


def replica_step(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    groups: Sequence[str],
    micro_batches: int = 1,
) -> TrainStep:
    """Returns a training step for one replica, which must run under the named axis `AXIS`.

    The step trains the named top-level `groups` of the parameters, and computes no gradient for the
    other groups. It accumulates the gradient over at most `micro_batches` equal parts of the batch.
    """

    def step(state: State, batch: PyTree, seed_and_rate: SeedAndRate) -> tuple[State, Scalars]:
        keys = _step_keys(seed_and_rate.seed, state.step, local_size=len(jax.tree.leaves(batch)[0]))
        params = {group: state.variables["params"][group] for group in groups}
        with_gradient = jax.value_and_grad(
            lambda params, batch, keys: objective(
                with_updates(state.variables, {"params": params}), batch, keys
            ),
            has_aux=True,
        )
        (loss, (updated_collections, metrics)), grads = _mean_over_parts(
            functools.partial(with_gradient, params), batch, keys, micro_batches
        )
        metrics |= {"loss": loss}
        # With one replica, `pmean` would change nothing, but XLA would still copy every gradient.
        if jax.lax.axis_size(AXIS) > 1:
            grads, metrics = jax.lax.pmean((grads, metrics), AXIS)
        updated_collections = jax.tree.map(_mean_over_replicas, updated_collections)
        updates, optimizer_state = optimizer.update(grads, state.optimizer, params)
        params = optax.apply_updates(params, optax.tree.scale(seed_and_rate.rate, updates))
        variables = with_updates(state.variables, updated_collections | {"params": params})
        metrics |= {"gradient_norm": optax.tree.norm(grads), "learning_rate": seed_and_rate.rate}
        return State(state.step + 1, variables, optimizer_state), metrics

    return step


def _mean_over_parts(
    function: Callable[[PyTree, Keys], PyTree], batch: PyTree, keys: Keys, max_parts: int
) -> PyTree:
    """Applies a function to equal parts of a batch, one after another, and averages its results."""
    count = math.gcd(max_parts, len(keys.examples))
    if count == 1:
        return function(batch, keys)
    parts, examples = jax.tree.map(
        lambda x: x.reshape(count, -1, *x.shape[1:]), (batch, keys.examples)
    )
    streams = {name: jax.random.split(key, count) for name, key in keys.model.items()}
    inputs = parts, Keys(examples, streams)
    shapes = jax.eval_shape(function, *jax.tree.map(lambda x: x[0], inputs))
    total, _ = jax.lax.scan(
        lambda total, part: (optax.tree.add(total, function(*part)), None),
        optax.tree.zeros_like(shapes),
        inputs,
    )
    return optax.tree.scale(1 / count, total)


def _step_keys(seed: Any, step: Int[Array, ""], local_size: int) -> Keys:
    """Derives this replica's keys from the seed and the step. `local_size` is its batch size."""
    data_key, model_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), step))
    replica = jax.lax.axis_index(AXIS)
    batch_indices = replica * local_size + jnp.arange(local_size)
    examples = jax.vmap(jax.random.fold_in, (None, 0))(data_key, batch_indices)
    # `nn.scan` splits the "dropout" stream, so that each time step has its own key. Flax falls
    # back on the "params" stream for any other stream that a model asks for.
    dropout, other_streams = jax.random.split(jax.random.fold_in(model_key, replica))
    return Keys(examples, {"dropout": dropout_key(dropout), "params": other_streams})


def _mean_over_replicas(value: Array) -> Array:
    """Averages a floating-point variable over the replicas, and returns any other unchanged.

    This keeps the replicas equal even if a model does not synchronise the variable itself.
    """
    return jax.lax.pmean(value, AXIS) if jnp.issubdtype(value.dtype, jnp.floating) else value
