"""The training loop, which is independent of the task and the model."""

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
    """Trains until the stage ends, with logging, validation and checkpoints.

    Returns the final variables. `unlogged` holds the metrics of the steps that a resumed run took
    after its last row of the log.
    """
    settings = task.config.train
    # Scores are comparable only within one stage, on the same labels, decoded the same way.
    comparison_key = digest([(stage.name, task.spec.labels, task.decoding_settings())])
    start = int(state.step)
    state = train.place(state)
    any_host = hosts.poll()

    def stored_score() -> float:
        best = workdir.best.newest()
        return best.info["score"] if best and best.info["contest"] == comparison_key else -math.inf

    # All hosts need the same best score, so that they agree on when to save a checkpoint.
    best_score = hosts.on_leader(stored_score, "read the best score")
    title = stage.name or "Training"
    note("Compiling the first step, which can take a minute.")
    with (
        deferred_signals() as signals,
        contextlib.closing(MetricLog(workdir.path, start, active=hosts.is_leader())) as log,
        progress(title, total=settings.steps, initial=start, unit="step", smoothing=0) as bar,
        contextlib.ExitStack() as profiler,
    ):
        window = LogWindow(log, settings.batch_size, unlogged)
        for call_index, steps in enumerate(_steps_by_call(start, stage.steps.stop, train.steps)):
            step = steps[-1]
            is_last = step == stage.steps.stop
            should_validate = is_last or step % settings.eval_every == 0
            should_save = is_last or step % settings.checkpoint_every == 0
            # Profiling starts at the third call, when everything has been compiled.
            if call_index == 2 and settings.profile_calls and hosts.is_leader():
                profiler.enter_context(jax.profiler.trace(log.board_folder))
            inputs = [window.wait_for(batches) for _ in steps]
            if functions.complete_batch:
                inputs = [functions.complete_batch(state.variables, inputs[0], step)]
            with watch.waiting(f"step {step}"):
                state, metrics = train(state, inputs, taken=steps[0] - 1 - stage.steps.start)
            ends_row = should_validate or step == 1 or step % settings.log_every == 0
            window.add(steps, metrics, ends_row)
            if call_index == 0:  # Compilation must not count in the speed or the time estimate.
                window.collect()
                window.restart_clock()
                bar.unpause()
            if call_index == 1 + settings.profile_calls and settings.profile_calls:
                window.collect()
                profiler.close()
            bar.set_postfix_str(window.status, refresh=False)
            bar.update(len(steps))

            should_stop = any_host(bool(signals))
            if not (should_validate or should_save or should_stop):
                continue
            window.collect()
            if should_validate:
                score, scores, fitted_settings = functions.validate(state.variables)
                log.add(step, {f"validation/{name}": value for name, value in scores.items()})
                say(f"Step {step}, validation: {format_scores(scores)}")
                if score >= best_score:
                    best_score = score
                    weights = {"variables": state.variables}
                    info = {
                        "score": score,
                        "contest": comparison_key,
                        "model": {**stage.model, **fitted_settings},
                    }
                    workdir.save(workdir.best, step, weights, info)
            # The latest checkpoint is saved last. A run resumes after this step, so everything
            # else that the step produced must already be stored.
            if should_save or should_stop:
                log.flush()
                info = {"model": stage.model, "unlogged": window.unlogged}
                workdir.save(workdir.latest, step, state, info)
            window.restart_clock()
            if should_stop:
                say(f"Saved step {step}; run the same command to resume.")
                signals.append(signal.SIGTERM)  # The signal may have reached only another host.
                break
    return state.variables


def _steps_by_call(start: int, stop: int, steps_per_call: int) -> Iterator[range]:
    """Yields the step numbers, counted from 1, for each call of the compiled training function.

    The run's first step has a call to itself. Every other call ends at a multiple of
    `steps_per_call`, or at `stop`.
    """
    while start < stop:
        end = min(start // steps_per_call * steps_per_call + steps_per_call, stop) if start else 1
        yield range(start + 1, end + 1)
        start = end
