"""What a row will cost, from its shapes alone: no data is read and nothing is downloaded."""

import time

import jax
import jax.numpy as jnp

from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec
from cond_attention.tables.command import Request
from cond_attention.tables.definitions import row_config
from cond_attention.tables.files import markdown
from cond_attention.tables.runs import trials
from cond_attention.tasks import task_for


def matmul_rate() -> float:
    """FLOP/s on all devices, from the best of a few large products on one."""
    side = 8192 if devices.accelerated() else 1024
    x, square = jnp.ones((side, side), devices.compute_dtype("auto")), jax.jit(lambda x: x @ x)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        square(x).block_until_ready()
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times) * (jax.device_count() if devices.accelerated() else 1)


def dry_run(request: Request) -> str:
    rate, scale, seeds, cells, seconds = matmul_rate(), request.scale, request.seeds, [], 0.0
    for row in request.rows:
        task = task_for(config := row_config(row, scale, request.overrides))
        searched = sum(trial.train.steps for trial in trials(config)) if scale == "small" else 0
        images, classes = task.tables.typical[scale]
        steps = seeds * config.train.steps + searched
        model = task.predictor(Spec(config, list(map(str, range(classes)))))
        variables = jax.eval_shape(model.initial_variables, jax.random.key(0))
        forward, cached = task.cost(model, variables)
        total = 3 * forward * config.train.batch_size * steps  # A backward pass counts twice.
        seconds += (own := total / rate / task.tables.efficiency + 40 * seeds)  # To compile, too.
        # Two best checkpoints, and two latest ones with Adam's moments.
        disk = seeds * 8 * sum(4 * x.size for x in jax.tree.leaves(variables))
        sizes = (f"{size / 1e9:.2f} GB" for size in (disk, images * cached))
        cells.append([*row[:2], f"{steps:,}", f"{total / 1e15:,.3f}", *sizes, _duration(own)])
    header = ["row", "config", "steps", "PFLOP", "disk", "shared cache", "estimated time"]
    return (
        f"{request.table.title}, at {scale} scale. {devices.describe()}, {rate / 1e9:,.0f} GFLOP/s."
        f"\n\n{markdown(header, *cells)}\n"
        f"About {_duration(seconds)} in all, if no run is done or shared yet. "
        "Preparing the data comes on top."
    )


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:,.0f} h"
