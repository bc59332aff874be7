"""The training loop. It knows no task and no model."""

import math
import time
from collections.abc import Callable, Iterable

import jax
import numpy as np
import optax
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.errors import InputError
from cond_attention.runtime import devices
from cond_attention.runtime.console import progress, say, table
from cond_attention.runtime.signals import deferred_signals
from cond_attention.settings.stages import Stage
from cond_attention.storage.metric_log import Log, metric_log
from cond_attention.storage.workdir import Workdir
from cond_attention.training.step import Metrics, State, TrainStep

Validate = Callable[[PyTree], tuple[float, dict[str, float]]]  # The score to maximise, and all.


def run_steps(
    state: State,
    train_step: TrainStep,
    batches: Iterable[PyTree],
    validate: Validate,
    contest: str,
    stage: Stage,
    rate: optax.Schedule,
    workdir: Workdir,
    settings: ConfigDict,
) -> PyTree:
    """Takes a step for each batch, logs, validates and saves, and returns the last variables.

    A best checkpoint from another `contest` is replaced at the first validation.
    """
    start, by_example = int(state.step), devices.by_example()
    best = workdir.best.newest()
    best_score = best.info["score"] if best and best.info["contest"] == contest else -math.inf
    with (
        deferred_signals() as stop,
        metric_log(workdir.path, start) as log,
        progress(stage.name or "Training", total=settings.steps, initial=start, unit="step") as bar,
    ):
        window = _Window(
            log, lambda step: stage.rate * rate(step - stage.steps.start), settings.batch_size
        )
        for step, batch in enumerate(batches, start + 1):
            state, metrics = train_step(state, jax.device_put(batch, by_example))
            window.add(step, metrics)
            bar.set_postfix_str(window.status, refresh=False)
            bar.update()

            stopping, last = bool(stop), step == stage.steps.stop
            scoring = last or step % settings.eval_every == 0
            saving = last or stopping or step % settings.checkpoint_every == 0
            if scoring or saving or step == 1 or step % settings.log_every == 0:
                window.write()
            if scoring:
                score, scores = validate(state.variables)
                log(step, {f"validation/{name}": value for name, value in scores.items()})
                say(f"Step {step}, validation: {table(scores)}")
                if score >= best_score:
                    best_score = score
                    weights = {"variables": state.variables}
                    workdir.best.save(
                        step, weights, score=score, contest=contest, model=stage.model
                    )
            # This comes last: a run resumes after it, so all else of this step must be on disk.
            if saving:
                workdir.latest.save(step, state, model=stage.model)
            if scoring or saving:
                window.restart_clock()
            if stopping:
                say(f"Saved step {step}; run the same command to resume.")
                break
    return state.variables


class _Window:
    """The steps since the last row of the log."""

    def __init__(self, log: Log, rate: optax.Schedule, batch_size: int) -> None:
        self._log, self._rate, self._batch_size = log, rate, batch_size
        self._running: tuple[int, Metrics] | None = None
        self._finished: list[dict[str, float]] = []
        self.status = ""
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since = time.perf_counter()

    def add(self, step: int, metrics: Metrics) -> None:
        """Reads the step before this one, so that the device has work while the host waits."""
        self._collect()
        self._running, self._step = (step, metrics), step

    def write(self) -> None:
        self._collect()
        rows, self._finished = self._finished, []
        row = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
        speed = len(rows) * self._batch_size / (time.perf_counter() - self._since)
        rate = float(self._rate(self._step - 1))
        self._log(self._step, row | {"learning_rate": rate, "images_per_second": speed})
        self.status = f"loss {row['loss']:.3f}, {speed:.1f} images/s"
        self.restart_clock()

    def _collect(self) -> None:
        if self._running is None:
            return
        (step, metrics), self._running = self._running, None
        values = {name: float(value) for name, value in jax.device_get(metrics).items()}
        if not all(map(math.isfinite, values.values())):
            raise InputError(
                f"The loss or its gradient is NaN or infinite at step {step}. Earlier checkpoints "
                "are kept; try a lower optimizer.learning_rate in a new --workdir."
            )
        self._finished.append(values)
