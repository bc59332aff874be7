"""The train step: one per-replica function with a named axis."""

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
    step: Int[Array, ""]  # Steps taken so far.
    variables: PyTree  # "params", and collections such as "batch_stats".
    optimizer: optax.OptState


class SeedAndRate(NamedTuple):
    """Given with each step, so that one compiled program serves every seed and schedule."""

    seed: Any
    rate: Any


class Keys(NamedTuple):
    examples: PRNGKeyArray  # One for each example, the same on any number of devices.
    model: dict[str, PRNGKeyArray]  # Flax's streams, different on each replica.


Loss = tuple[Scalar, tuple[PyTree, Scalars]]  # Mean loss, (changed collections, metrics)
Objective = Callable[[PyTree, PyTree, Keys], Loss]  # Of the variables, the batch and the keys.
TrainStep = Callable[[State, PyTree, SeedAndRate], tuple[State, Scalars]]


def with_terms(cross_entropy: Scalar | float, terms: Scalars) -> tuple[Scalar, Scalars]:
    """Adds a model's own loss terms, and names them for the log."""
    loss = jnp.asarray(cross_entropy + sum(terms.values()))
    return loss, {f"loss/{name}": term for name, term in terms.items()}


def replica_step(
    objective: Objective, optimizer: optax.GradientTransformation, groups: Sequence[str]
) -> TrainStep:
    """Trains the top-level `groups` of the parameters, and computes no gradient for the others."""

    def step(state: State, batch: PyTree, given: SeedAndRate) -> tuple[State, Scalars]:
        keys = _keys(given.seed, state.step, local_size=len(jax.tree.leaves(batch)[0]))
        params = {group: state.variables["params"][group] for group in groups}
        (loss, (changed, metrics)), grads = jax.value_and_grad(
            lambda params: objective(
                with_updates(state.variables, {"params": params}), batch, keys
            ),
            has_aux=True,
        )(params)
        metrics |= {"loss": loss}
        if jax.lax.axis_size(AXIS) > 1:  # For one replica XLA would still copy every gradient.
            grads, metrics = jax.lax.pmean((grads, metrics), AXIS)
        changed = jax.tree.map(_agreed, changed)
        updates, optimizer_state = optimizer.update(grads, state.optimizer, params)
        params = optax.apply_updates(params, optax.tree.scale(given.rate, updates))
        variables = with_updates(state.variables, changed | {"params": params})
        metrics |= {"gradient_norm": optax.tree.norm(grads), "learning_rate": given.rate}
        return State(state.step + 1, variables, optimizer_state), metrics

    return step


def _keys(seed: Any, step: Int[Array, ""], local_size: int) -> Keys:
    data_key, model_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), step))
    replica = jax.lax.axis_index(AXIS)
    places = replica * local_size + jnp.arange(local_size)
    examples = jax.vmap(jax.random.fold_in, (None, 0))(data_key, places)
    # nn.scan gives each time step its own "dropout". Flax takes any other stream from "params".
    dropout, others = jax.random.split(jax.random.fold_in(model_key, replica))
    return Keys(examples, {"dropout": dropout_key(dropout), "params": others})


def _agreed(value: Array) -> Array:
    """Keeps the replicas equal even where a model does not synchronise a variable itself."""
    return jax.lax.pmean(value, AXIS) if jnp.issubdtype(value.dtype, jnp.floating) else value
