"""Runs the per-replica training step on all devices, with several steps in one compiled call."""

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
from cond_attention.runtime.precision import training_precision
from cond_attention.runtime.process import release_freed_memory

# For each step of a call: its seed and learning rate, and whether it is real rather than padding.
Controls = tuple[SeedAndRate, Bool[np.ndarray, " steps"]]


def steps_per_call(settings: ConfigDict) -> int:
    """Returns how many training steps to run in one compiled call.

    With a small batch, an accelerator finishes a step faster than the host can dispatch the next,
    so the default is then several steps. The result divides the intervals for logging, validation
    and checkpoints.
    """
    is_small_batch = devices.accelerated() and settings.batch_size <= 64 * jax.device_count()
    limit = settings.steps_per_call or (10 if is_small_batch else 1)
    return math.gcd(limit, settings.log_every, settings.eval_every, settings.checkpoint_every)


class Parallel:
    """A training step that is compiled for data parallelism, with `shard_map` or `pmap`."""

    def __init__(self, step: TrainStep, config: ConfigDict, rates: np.ndarray, steps: int) -> None:
        """Wraps a per-replica `step` so that one call runs `steps` of them.

        `rates` holds the learning rate for each step of the stage.
        """
        self.steps = steps
        self._seed = config.seed
        self._rates = rates
        self._uses_pmap = config.parallelism == "pmap"
        self._has_run = False
        multi_step = _multi_step(step, steps)
        self.compiled: Callable[..., tuple[State, Scalars]]
        if self._uses_pmap:
            self.compiled = jax.pmap(
                multi_step, AXIS, in_axes=(None, 1, None), out_axes=None, donate_argnums=0
            )
        else:
            # With `check_vma` on, JAX would sum the gradient over the replicas itself. The step's
            # `pmean` would then return that sum instead of the mean.
            sharded = jax.shard_map(
                multi_step,
                mesh=devices.mesh(),
                in_specs=(PartitionSpec(), PartitionSpec(None, AXIS), PartitionSpec()),
                out_specs=PartitionSpec(),
                check_vma=False,
            )
            self.compiled = jax.jit(sharded, donate_argnums=0)

    def place(self, state: State) -> State:
        """Returns the state replicated on the devices, as a call expects it."""
        return devices.replicate(state, local=self._uses_pmap)

    def __call__(
        self, state: State, batches: list[PyTree], taken: int = 0
    ) -> tuple[State, Scalars]:
        """Trains on up to `steps` batches, and returns the new state and each step's metrics.

        `batches` holds this host's part of each batch. `taken` is the number of steps that the
        stage has taken so far; reading that from the state would make the host wait for the
        devices.
        """
        result = self.compiled(state, *self.arguments(batches, taken))
        if not self._has_run:
            # What the first call allocates for good splits up the memory that it frees. The next
            # call would take new scratch memory beside that, and so double the peak.
            jax.block_until_ready(result)
            release_freed_memory()
            self._has_run = True
        return result

    def arguments(self, batches: list[PyTree], taken: int = 0) -> tuple[PyTree, Controls]:
        """Returns the batches, padded to `steps`, stacked and sharded, and their `Controls`."""

        def stacked(*arrays: np.ndarray) -> np.ndarray | Array:
            stack = np.stack(arrays)
            if self._uses_pmap:
                return stack.reshape(self.steps, jax.local_device_count(), -1, *stack.shape[2:])
            return devices.shard_batch(stack, axis=1)

        padding = [batches[-1]] * (self.steps - len(batches))
        padded = [*batches, *padding]
        offsets = np.arange(self.steps)
        rates = self._rates.take(taken + offsets, mode="clip")
        controls = (
            SeedAndRate(np.full(self.steps, self._seed, np.uint32), rates),
            offsets < len(batches),
        )
        return jax.tree.map(stacked, *padded), controls


def stage_step(
    objective: Objective,
    config: ConfigDict,
    stage: Stage,
    params: PyTree,
    steps: int,
    micro_batches: int = 1,
) -> tuple[Parallel, Callable[[PyTree], optax.OptState]]:
    """Returns a stage's training step, and a function that initialises its optimiser's state.

    That function takes all the parameters, and creates state only for the groups that the stage
    trains.
    """
    groups = [group for group in params if stage.rate_of(group)]
    optimizer = make_optimizer(config.optimizer, stage)
    step = replica_step(
        training_precision(config.dtype).applied(objective), optimizer, groups, micro_batches
    )
    rates = learning_rates(config.optimizer, stage)
    train = Parallel(step, config, rates, steps)
    return train, lambda params: optimizer.init({group: params[group] for group in groups})


def _multi_step(step: TrainStep, count: int) -> Callable[..., tuple[State, Scalars]]:
    """Returns a function that runs `count` steps, and stacks their metrics.

    A call with fewer batches is padded, and the updates of its padding steps are discarded, so that
    nothing is recompiled.
    """

    def scan_body(state: State, step_inputs: tuple[PyTree, Controls]) -> tuple[State, Scalars]:
        batch, (seed_and_rate, is_real) = step_inputs
        updated, metrics = step(state, batch, seed_and_rate)
        return jax.tree.map(lambda new, old: jnp.where(is_real, new, old), updated, state), metrics

    def steps(state: State, batches: PyTree, controls: Controls) -> tuple[State, Scalars]:
        if count > 1:
            return jax.lax.scan(scan_body, state, (batches, controls))
        # A single step avoids `scan`, because on a CPU the gradients of convolutions are ten times
        # slower inside a loop, even a loop of one iteration.
        state, metrics = step(state, *jax.tree.map(lambda x: x[0], (batches, controls[0])))
        return state, jax.tree.map(lambda x: jnp.asarray(x)[None], metrics)

    return steps
