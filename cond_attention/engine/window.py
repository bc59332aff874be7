"""Turns the steps' metrics into rows of the log, without making the devices wait."""

import math
import time
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.layers.shapes import Scalars
from cond_attention.runtime import watch
from cond_attention.storage.metric_log import MetricLog


class LogWindow:
    """The steps since the last row."""

    def __init__(self, log: MetricLog, batch_size: int, carried: list[dict[str, float]]) -> None:
        self._log, self._batch_size = log, batch_size
        self._running: tuple[range, Scalars, bool] | None = None
        self.finished = carried  # Stored with a checkpoint that falls between two rows.
        self.status = ""
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since, self._waited, self._steps = time.perf_counter(), 0.0, 0

    def wait_for(self, batches: Iterator[PyTree]) -> PyTree:
        start, batch = time.perf_counter(), next(batches)
        self._waited += time.perf_counter() - start
        return batch

    def add(self, steps: range, metrics: Scalars, ends_row: bool) -> None:
        """Reads the call before this one, so that the devices have work while the host waits."""
        self.collect()
        self._running = steps, metrics, ends_row

    def collect(self) -> None:
        if self._running is None:
            return
        (steps, metrics, ends_row), self._running = self._running, None
        with watch.waiting(f"step {steps[-1]}"):
            columns = jax.device_get(metrics)
        for index, step in enumerate(steps):
            values = {name: float(column[index]) for name, column in columns.items()}
            if not all(map(math.isfinite, values.values())):
                raise InputError(
                    f"The loss or its gradient is NaN or infinite at step {step}. Earlier "
                    "checkpoints are kept; try a lower optimizer.learning_rate in a new --workdir."
                )
            self.finished.append(values)
        self._steps += len(steps)
        if ends_row:
            self._write(steps[-1])

    def _write(self, step: int) -> None:
        rows, self.finished = self.finished, []
        row = {name: float(np.mean([row[name] for row in rows])) for name in sorted(rows[0])}
        row["learning_rate"] = rows[-1]["learning_rate"]
        elapsed = time.perf_counter() - self._since
        speed = self._steps * self._batch_size / elapsed
        self._log.add(step, row | {"images_per_second": speed, "data_wait": self._waited / elapsed})
        self.status = f"loss {row['loss']:.3f}" + f", {speed:.1f} images/s" * (step > 1)
        self.restart_clock()
