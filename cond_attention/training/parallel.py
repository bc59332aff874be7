"""Runs the per-replica step on all devices, several steps to a call."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec
from jaxtyping import Array, Bool, PyTree
from ml_collections import ConfigDict

from cond_attention.runtime import devices
from cond_attention.runtime.devices import AXIS
from cond_attention.training.step import Metrics, State, TrainStep


def steps_per_call(settings: ConfigDict) -> int:
    """With a small batch an accelerator takes a step faster than the host can hand one over."""
    small = devices.accelerated() and settings.batch_size <= 64 * jax.device_count()
    most = settings.steps_per_call or (10 if small else 1)
    return math.gcd(most, settings.log_every, settings.eval_every, settings.checkpoint_every)


class Parallel:
    def __init__(self, step: TrainStep, parallelism: str, steps: int = 1) -> None:
        self.steps, self._pmap = steps, parallelism == "pmap"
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

    def __call__(self, state: State, batches: Sequence[PyTree]) -> tuple[State, Metrics]:
        """Takes this host's share of up to `steps` batches. Metrics have a row for each."""
        return self.compiled(state, *self.arguments(batches))

    def arguments(self, batches: Sequence[PyTree]) -> tuple[PyTree, Bool[np.ndarray, " steps"]]:
        def stacked(*arrays: np.ndarray) -> np.ndarray | Array:
            stack = np.stack(arrays)
            if self._pmap:
                return stack.reshape(self.steps, jax.local_device_count(), -1, *stack.shape[2:])
            return devices.spread(stack, axis=1)

        filled = [*batches, *[batches[-1]] * (self.steps - len(batches))]
        return jax.tree.map(stacked, *filled), np.arange(self.steps) < len(batches)


def _several(step: TrainStep, count: int) -> Callable[..., tuple[State, Metrics]]:
    """A short call is filled up and its extra steps are dropped, so that nothing recompiles."""

    def one(state: State, slot: tuple[PyTree, Bool[Array, ""]]) -> tuple[State, Metrics]:
        batch, real = slot
        new, metrics = step(state, batch)
        return jax.tree.map(lambda a, b: jnp.where(real, a, b), new, state), metrics

    def steps(state: State, batches: PyTree, real: Bool[Array, " steps"]) -> tuple[State, Metrics]:
        if count > 1:
            return jax.lax.scan(one, state, (batches, real))
        # No loop, even of one turn: inside one, a CPU's convolution gradients are ten times slower.
        state, metrics = step(state, jax.tree.map(lambda x: x[0], batches))
        return state, jax.tree.map(lambda x: jnp.asarray(x)[None], metrics)

    return steps
