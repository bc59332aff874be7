"""Runs the per-replica step on all devices, several steps to a call."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec
from jaxtyping import Array, Bool, PyTree
from ml_collections import ConfigDict

from cond_attention.engine.optimizer import learning_rates, make_optimizer
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import Objective, SeedAndRate, State, TrainStep, replica_step
from cond_attention.layers.shapes import Scalars
from cond_attention.runtime import devices
from cond_attention.runtime.devices import AXIS

Controls = tuple[SeedAndRate, Bool[np.ndarray, " steps"]]  # For each step; False is a filler.


def steps_per_call(settings: ConfigDict) -> int:
    """With a small batch an accelerator takes a step faster than the host can hand one over."""
    small = devices.accelerated() and settings.batch_size <= 64 * jax.device_count()
    most = settings.steps_per_call or (10 if small else 1)
    return math.gcd(most, settings.log_every, settings.eval_every, settings.checkpoint_every)


class Parallel:
    def __init__(self, step: TrainStep, config: ConfigDict, rates: np.ndarray, steps: int) -> None:
        """`rates` has the learning rate of each of a stage's steps, and a call takes `steps`."""
        self.steps, self._seed, self._rates = steps, config.seed, rates
        self._pmap = config.parallelism == "pmap"
        several = _several(step, steps)
        self.compiled: Callable[..., tuple[State, Scalars]]
        if self._pmap:
            self.compiled = jax.pmap(
                several, AXIS, in_axes=(None, 1, None), out_axes=None, donate_argnums=0
            )
        else:
            # With check_vma on, JAX sums the gradient itself, and pmean would leave it too big.
            sharded = jax.shard_map(
                several,
                mesh=devices.mesh(),
                in_specs=(PartitionSpec(), PartitionSpec(None, AXIS), PartitionSpec()),
                out_specs=PartitionSpec(),
                check_vma=False,
            )
            self.compiled = jax.jit(sharded, donate_argnums=0)

    def place(self, state: State) -> State:
        return devices.replicate(state, local=self._pmap)

    def __call__(
        self, state: State, batches: list[PyTree], taken: int = 0
    ) -> tuple[State, Scalars]:
        """Takes this host's share of up to `steps` batches. Terms have a row for each.

        `taken` counts the stage's steps, which the state could not tell without a wait.
        """
        return self.compiled(state, *self.arguments(batches, taken))

    def arguments(self, batches: list[PyTree], taken: int = 0) -> tuple[PyTree, Controls]:
        def stacked(*arrays: np.ndarray) -> np.ndarray | Array:
            stack = np.stack(arrays)
            if self._pmap:
                return stack.reshape(self.steps, jax.local_device_count(), -1, *stack.shape[2:])
            return devices.shard_batch(stack, axis=1)

        filled = [*batches, *[batches[-1]] * (self.steps - len(batches))]
        slots = np.arange(self.steps)
        rates = self._rates.take(taken + slots, mode="clip")
        controls = (
            SeedAndRate(np.full(self.steps, self._seed, np.uint32), rates),
            slots < len(batches),
        )
        return jax.tree.map(stacked, *filled), controls


def stage_step(
    objective: Objective, config: ConfigDict, stage: Stage, params: PyTree, steps: int
) -> tuple[Parallel, Callable[[PyTree], optax.OptState]]:
    """A stage's train step, and the function that starts its optimiser from the parameters."""
    groups = [group for group in params if stage.rate_of(group)]
    optimizer = make_optimizer(config.optimizer, stage)
    step, rates = (
        replica_step(objective, optimizer, groups),
        learning_rates(config.optimizer, stage),
    )
    train = Parallel(step, config, rates, steps)
    return train, lambda params: optimizer.init({group: params[group] for group in groups})


def _several(step: TrainStep, count: int) -> Callable[..., tuple[State, Scalars]]:
    """A short call is filled up and its extra steps are dropped, so that nothing recompiles."""

    def one(state: State, slot: tuple[PyTree, Controls]) -> tuple[State, Scalars]:
        batch, (given, real) = slot
        new, metrics = step(state, batch, given)
        return jax.tree.map(lambda a, b: jnp.where(real, a, b), new, state), metrics

    def steps(state: State, batches: PyTree, controls: Controls) -> tuple[State, Scalars]:
        if count > 1:
            return jax.lax.scan(one, state, (batches, controls))
        # No loop, even of one turn: inside one, a CPU's convolution gradients are ten times slower.
        state, metrics = step(state, *jax.tree.map(lambda x: x[0], (batches, controls[0])))
        return state, jax.tree.map(lambda x: jnp.asarray(x)[None], metrics)

    return steps
