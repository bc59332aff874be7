"""Runs the per-replica step on all devices, several steps to a call."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec
from jaxtyping import Array, Bool, PyTree
from ml_collections import ConfigDict

from cond_attention.runtime import devices
from cond_attention.runtime.devices import AXIS
from cond_attention.settings.stages import Stage
from cond_attention.training.optimizer import learning_rate, make_optimizer
from cond_attention.training.step import Dials, Metrics, Objective, State, TrainStep, replica_step

Controls = tuple[Dials, Bool[np.ndarray, " steps"]]  # For each step of a call; False is a filler.


def steps_per_call(settings: ConfigDict) -> int:
    """With a small batch an accelerator takes a step faster than the host can hand one over."""
    small = devices.accelerated() and settings.batch_size <= 64 * jax.device_count()
    most = settings.steps_per_call or (10 if small else 1)
    return math.gcd(most, settings.log_every, settings.eval_every, settings.checkpoint_every)


class Parallel:
    def __init__(
        self, step: TrainStep, dials: Callable[[int], Dials], parallelism: str, steps: int = 1
    ) -> None:
        self.steps, self._dials, self._pmap = steps, dials, parallelism == "pmap"
        several = _several(step, steps)
        self.compiled: Callable[..., tuple[State, Metrics]]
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
        self, state: State, batches: Sequence[PyTree], taken: int = 0
    ) -> tuple[State, Metrics]:
        """Takes this host's share of up to `steps` batches. Metrics have a row for each.

        `taken` is `state.step`, which the host could not read without waiting for the device.
        """
        return self.compiled(state, *self.arguments(batches, taken))

    def arguments(self, batches: Sequence[PyTree], taken: int = 0) -> tuple[PyTree, Controls]:
        def stacked(*arrays: np.ndarray) -> np.ndarray | Array:
            stack = np.stack(arrays)
            if self._pmap:
                return stack.reshape(self.steps, jax.local_device_count(), -1, *stack.shape[2:])
            return devices.spread(stack, axis=1)

        filled = [*batches, *[batches[-1]] * (self.steps - len(batches))]
        dials = jax.tree.map(
            lambda *x: np.stack(x), *map(self._dials, range(taken, taken + self.steps))
        )
        return jax.tree.map(stacked, *filled), (dials, np.arange(self.steps) < len(batches))


def stage_step(
    objective: Objective, config: ConfigDict, stage: Stage, params: PyTree
) -> tuple[Parallel, Callable[[PyTree], optax.OptState]]:
    """A stage's train step, and the function that starts its optimiser from the parameters."""
    groups = [group for group in params if stage.rate_of(group)]
    optimizer = make_optimizer(config.optimizer, stage)

    def dials(taken: int) -> Dials:
        rate = learning_rate(config.optimizer, stage, taken)
        return Dials(np.uint32(config.seed), np.float32(rate))

    # A self-critical batch is sampled from the weights that the step before it left.
    steps = 1 if stage.objective == "self_critical" else steps_per_call(config.train)
    train = Parallel(replica_step(objective, optimizer, groups), dials, config.parallelism, steps)
    return train, lambda params: optimizer.init({group: params[group] for group in groups})


def _several(step: TrainStep, count: int) -> Callable[..., tuple[State, Metrics]]:
    """A short call is filled up and its extra steps are dropped, so that nothing recompiles."""

    def one(state: State, slot: tuple[PyTree, Controls]) -> tuple[State, Metrics]:
        batch, (dials, real) = slot
        new, metrics = step(state, batch, dials)
        return jax.tree.map(lambda a, b: jnp.where(real, a, b), new, state), metrics

    def steps(state: State, batches: PyTree, controls: Controls) -> tuple[State, Metrics]:
        if count > 1:
            return jax.lax.scan(one, state, (batches, controls))
        # No loop, even of one turn: inside one, a CPU's convolution gradients are ten times slower.
        state, metrics = step(state, *jax.tree.map(lambda x: x[0], (batches, controls[0])))
        return state, jax.tree.map(lambda x: jnp.asarray(x)[None], metrics)

    return steps
