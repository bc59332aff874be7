"""The training loop. It knows no task and no model."""

import contextlib
import math
import signal
from collections.abc import Iterator

import jax
from jaxtyping import PyTree

from cond_attention.data.records import digest
from cond_attention.engine.parallel import Parallel
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import State
from cond_attention.engine.task import StageFunctions, Task
from cond_attention.engine.window import LogWindow
from cond_attention.runtime import hosts, watch
from cond_attention.runtime.console import format_scores, note, progress, say
from cond_attention.runtime.signals import deferred_signals
from cond_attention.storage.metric_log import MetricLog
from cond_attention.storage.workdir import Workdir


def run_steps(
    state: State,
    train: Parallel,
    batches: Iterator[PyTree],
    functions: StageFunctions,
    stage: Stage,
    unlogged: list[dict[str, float]],
    workdir: Workdir,
    task: Task,
) -> PyTree:
    """Trains to the stage's end, logs, validates and saves, and returns the last variables."""
    settings = task.config.train
    # Scores are comparable only within one stage, on the same labels, decoded the same way.
    scored_on = digest([(stage.name, task.spec.labels, task.decoding_settings())])
    start, state, any_host = int(state.step), train.place(state), hosts.poll()

    def stored_score() -> float:
        best = workdir.best.newest()
        return best.info["score"] if best and best.info["contest"] == scored_on else -math.inf

    best_score = hosts.on_leader(stored_score, "read the best score")  # All must save alike.
    title = stage.name or "Training"
    note("Compiling the first step, which can take a minute.")
    with (
        deferred_signals() as signals,
        contextlib.closing(MetricLog(workdir.path, start, active=hosts.is_leader())) as log,
        progress(title, total=settings.steps, initial=start, unit="step", smoothing=0) as bar,
        contextlib.ExitStack() as trace,
    ):
        window = LogWindow(log, settings.batch_size, unlogged)
        for call, steps in enumerate(_calls(start, stage.steps.stop, train.steps)):
            step, last = steps[-1], steps[-1] == stage.steps.stop
            scoring = last or step % settings.eval_every == 0
            saving = last or step % settings.checkpoint_every == 0
            if call == 2 and settings.profile_calls and hosts.is_leader():  # All is compiled.
                trace.enter_context(jax.profiler.trace(log.board_folder))
            inputs = [window.wait_for(batches) for _ in steps]
            if functions.complete:
                inputs = [functions.complete(state.variables, inputs[0], step)]
            with watch.waiting(f"step {step}"):
                state, metrics = train(state, inputs, taken=steps[0] - 1 - stage.steps.start)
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
                score, scores, fitted = functions.validate(state.variables)
                log.add(step, {f"validation/{name}": value for name, value in scores.items()})
                say(f"Step {step}, validation: {format_scores(scores)}")
                if score >= best_score:
                    best_score, weights = score, {"variables": state.variables}
                    info = {
                        "score": score,
                        "contest": scored_on,
                        "model": {**stage.model, **fitted},
                    }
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
