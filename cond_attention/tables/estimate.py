"""Estimates each row's cost from its array shapes, without reading data or downloading anything."""

import time

import jax
import jax.numpy as jnp

from cond_attention.runtime import devices
from cond_attention.runtime.precision import precision_for
from cond_attention.storage.spec import Spec
from cond_attention.tables.command import Request
from cond_attention.tables.definitions import row_config
from cond_attention.tables.files import markdown
from cond_attention.tables.runs import trials
from cond_attention.tasks import task_for


def matmul_rate() -> float:
    """Returns the FLOP/s of all devices, from the fastest of five large matrix multiplications.

    Only one device is timed.
    """
    side = 8192 if devices.accelerated() else 1024
    matrix = jnp.ones((side, side), precision_for("auto").dtype)
    square = jax.jit(lambda x: x @ x)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        square(matrix).block_until_ready()
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times) * (jax.device_count() if devices.accelerated() else 1)


def dry_run(request: Request) -> str:
    """Returns a Markdown table of each requested row's steps, FLOPs, disk space and time."""
    flops_per_second = matmul_rate()
    scale = request.scale
    seeds = request.seeds
    cells = []
    seconds = 0.0
    for row in request.rows:
        config = row_config(row, scale, request.overrides)
        task = task_for(config)
        search_steps = sum(trial.train.steps for trial in trials(config)) if scale == "small" else 0
        images, classes = task.tables.typical[scale]
        steps = seeds * config.train.steps + search_steps
        model = task.predictor(Spec(config, list(map(str, range(classes)))))
        variables = jax.eval_shape(model.initial_variables, jax.random.key(0))
        forward_flops, cached_bytes = task.cost(model, variables)
        # A backward pass costs twice as much as a forward pass.
        total_flops = 3 * forward_flops * config.train.batch_size * steps
        # Each run is allowed 40 seconds for compilation.
        row_seconds = total_flops / flops_per_second / task.tables.efficiency + 40 * seeds
        seconds += row_seconds
        # A run stores eight float32 copies of its weights: two best checkpoints, and two latest
        # checkpoints that each hold Adam's two moments as well.
        disk = seeds * 8 * sum(4 * array.size for array in jax.tree.leaves(variables))
        sizes = (f"{size / 1e9:.2f} GB" for size in (disk, images * cached_bytes))
        petaflops = f"{total_flops / 1e15:,.3f}"
        duration = _duration(row_seconds)
        cells.append([row.name, row.config, f"{steps:,}", petaflops, *sizes, duration])
    header = ["row", "config", "steps", "PFLOP", "disk", "shared cache", "estimated time"]
    return (
        f"{request.table.title}, at {scale} scale. "
        f"{devices.describe()}, {flops_per_second / 1e9:,.0f} GFLOP/s."
        f"\n\n{markdown(header, *cells)}\n"
        f"About {_duration(seconds)} in all, if no run is done or shared yet. "
        "Preparing the data comes on top."
    )


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:,.0f} h"
