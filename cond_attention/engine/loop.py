"""The training loop. It knows no task and no model."""

import contextlib
import math
import signal
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.runtime import hosts, watch
from cond_attention.runtime.console import note, progress, say, table
from cond_attention.runtime.signals import deferred_signals
from cond_attention.settings.stages import Stage
from cond_attention.storage.metric_log import MetricLog
from cond_attention.storage.workdir import Workdir
from cond_attention.training.parallel import Parallel
from cond_attention.training.step import Objective, State
from cond_attention.training.window import Window


class Verdict(NamedTuple):
    score: float  # The one to maximise.
    scores: dict[str, float]
    model: dict[str, Any] = {}  # noqa: RUF012  # Keys of config.model fitted on validation data.


class Work(NamedTuple):
    """What a task gives the loop for one stage."""

    objective: Objective
    load: Callable[[int, list[int]], PyTree]  # The batch of a step, from its examples' indices.
    validate: Callable[[PyTree], Verdict]  # Of the variables.
    # Makes the step's input from a batch, where that takes the variables: (variables, batch, step).
    complete: Callable[[PyTree, PyTree, int], PyTree] = lambda _, batch, __: batch


def run_steps(
    state: State,
    train: Parallel,
    batches: Iterator[PyTree],
    work: Work,
    contest: str,
    stage: Stage,
    unlogged: list[dict[str, float]],
    workdir: Workdir,
    settings: ConfigDict,
) -> PyTree:
    """Trains to the stage's end, logs, validates and saves, and returns the last variables.

    A best checkpoint from another `contest` is replaced at the first validation.
    """
    start, state, any_host = int(state.step), train.place(state), hosts.poll()
    best = workdir.best.newest() if hosts.is_leader() else None
    best_score = best.info["score"] if best and best.info["contest"] == contest else -math.inf
    title = stage.name or "Training"
    note("Compiling the first step, which can take a minute.")
    with (
        deferred_signals() as signals,
        contextlib.closing(MetricLog(workdir.path, start, active=hosts.is_leader())) as log,
        progress(title, total=settings.steps, initial=start, unit="step", smoothing=0) as bar,
        contextlib.ExitStack() as trace,
    ):
        window = Window(log, settings.batch_size, unlogged)
        for call, steps in enumerate(_calls(start, stage.steps.stop, train.steps)):
            step, last = steps[-1], steps[-1] == stage.steps.stop
            scoring = last or step % settings.eval_every == 0
            saving = last or step % settings.checkpoint_every == 0
            if call == 2 and settings.profile_calls and hosts.is_leader():  # All is compiled.
                trace.enter_context(jax.profiler.trace(log.board_folder))
            inputs = [work.complete(state.variables, window.wait_for(batches), n) for n in steps]
            with watch.waiting(f"step {step}"):
                state, metrics = train(state, inputs, taken=steps[0] - 1)
            window.add(steps, metrics, scoring or step == 1 or step % settings.log_every == 0)
            if call == 0:  # Compiling is no part of the speed, or of the time left.
                window.collect()
                window.restart_clock()
                bar.unpause()
            if call == 1 + settings.profile_calls and settings.profile_calls:
                window.collect()
                trace.close()
            bar.set_postfix_str(window.status, refresh=False)
            bar.update(len(steps))

            stopping = any_host(bool(signals))
            if not (scoring or saving or stopping):
                continue
            window.collect()
            if scoring:
                score, scores, fitted = work.validate(state.variables)
                log.add(step, {f"validation/{name}": value for name, value in scores.items()})
                say(f"Step {step}, validation: {table(scores)}")
                if score >= best_score:
                    best_score, weights = score, {"variables": state.variables}
                    info = {"score": score, "contest": contest, "model": stage.model | fitted}
                    workdir.save(workdir.best, step, weights, info)
            # This comes last: a run resumes after it, so all else of this step must be stored.
            if saving or stopping:
                log.flush()
                info = {"model": stage.model, "unlogged": window.finished}
                workdir.save(workdir.latest, step, state, info)
            window.restart_clock()
            if stopping:
                say(f"Saved step {step}; run the same command to resume.")
                signals.append(signal.SIGTERM)  # In case only another host had the signal.
                break
    return state.variables


def _calls(start: int, stop: int, size: int) -> Iterator[range]:
    """The steps of each call. The first step goes alone, and a call ends at each multiple."""
    while start < stop:
        end = min(start // size * size + size, stop) if start else 1
        yield range(start + 1, end + 1)
        start = end
