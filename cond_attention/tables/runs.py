"""Trains and scores the runs behind a table.

A run is identified by its settings and data, so rows that agree in both share one run.
"""

import functools
import itertools
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from cond_attention.engine.evaluation import score
from cond_attention.engine.run import fit
from cond_attention.engine.stages import fewest_steps
from cond_attention.engine.task import Task
from cond_attention.inference.model import Model, load
from cond_attention.runtime.console import say
from cond_attention.settings.config import Config, with_changes
from cond_attention.storage.metric_log import read_log
from cond_attention.storage.workdir import Workdir
from cond_attention.tables.migration import import_format_1
from cond_attention.tables.outcomes import DataHashes, Outcome, Outcomes, provenance, revision
from cond_attention.tables.run_names import run_name
from cond_attention.tasks import task_for, task_for_run

# The search multiplies the config's learning rate by each of these factors. The first wins a tie.
LEARNING_RATE_FACTORS = (1.0, 0.5, 2.0)
# A trial runs for this fraction of the steps. After a shorter trial, a reader may still be at
# chance whatever its learning rate.
TRIAL_STEP_FRACTION = 1 / 6
_LEARNING_RATE_KEY = "optimizer.learning_rate"


def trials(config: Config) -> list[Config]:
    """Returns the configs of the short runs that search for a learning rate."""
    steps = max(
        round(config.train.steps * TRIAL_STEP_FRACTION), fewest_steps(task_for(config).stages())
    )
    short = {"train.steps": steps, "train.eval_every": steps, "train.checkpoint_every": steps}
    return [
        with_changes(config, short | {_LEARNING_RATE_KEY: config[_LEARNING_RATE_KEY] * factor})
        for factor in LEARNING_RATE_FACTORS
    ]


class Runs:
    """The runs of one row on its data, one for each seed.

    If `search` is true, short trials first choose among three learning rates.
    """

    def __init__(
        self, workdir: Path, table: str, row: str, config: Config, search: bool, data: DataHashes
    ) -> None:
        self._workdir = workdir
        self._row = row
        self.config = config
        self.data = data
        self._outcomes = Outcomes(workdir, table)
        self._trials = trials(config) if search else []
        self._metric = task_for(config).tables.trial_metric

    def import_format_1(self, task: Task, overrides: Mapping[str, str]) -> None:
        """Imports this row's trials and seeds from format 1, up to the first missing seed."""
        import_run = functools.partial(
            import_format_1,
            self._workdir,
            self._outcomes,
            self._row,
            task=task,
            overrides=overrides,
        )
        for config in self._trials:
            import_run(config)
        if not self._search_is_done():
            return
        for seed in itertools.count():
            config = self._seed_config(seed)
            import_run(config)
            if not self._outcomes.find(config, self.data):
                break

    def train(self, seeds: int, command: str) -> Iterator[Config]:
        """Runs any missing trials and seeds, and yields each seed's config when it is done."""
        for trial in self._trials:
            if not self._outcomes.find(trial, self.data):
                self._run(trial, command, score_on_test=False)
        for config in map(self._seed_config, range(seeds)):
            outcome = self._test_outcome(config)
            if not outcome or (outcome.get("unchecked") and self._has_final_checkpoint(config)):
                self._run(config, command, score_on_test=True)
            yield config

    def outcomes(self) -> list[Outcome]:
        """Returns the outcomes of the seeds, up to the first one that has not finished.

        The first outcome's `seconds` include the time spent on the trials.
        """
        if not self._search_is_done():
            return []
        by_seed = (self._test_outcome(self._seed_config(seed)) for seed in itertools.count())
        finished = [dict(outcome) for outcome in itertools.takewhile(bool, by_seed)]
        if finished:
            for trial in self._trials:
                finished[0]["seconds"] += self._outcomes.find(trial, self.data)[0]["seconds"]
        return finished

    def model(self, command: str) -> Model:
        """Returns the first seed's model. If only its outcome was kept, it is trained again."""
        [config] = self.train(1, command)
        self._fit(config)
        return load(self._folder(config))

    def _search_is_done(self) -> bool:
        """Returns whether every trial has an outcome, which is true if there are no trials."""
        return all(self._outcomes.find(trial, self.data) for trial in self._trials)

    def _test_outcome(self, config: Config) -> Outcome:
        """Returns a run's outcome on the current test data, or an empty dict if it has none.

        A checked outcome is preferred to an unchecked one.
        """
        matching = (
            outcome
            for outcome in self._outcomes.find(config, self.data)
            if DataHashes(**outcome["data"]) == self.data
        )
        return min(matching, key=lambda outcome: "unchecked" in outcome, default={})

    def _seed_config(self, seed: int) -> Config:
        """Returns the config for a seed, counted from the row's own, at the best learning rate."""

        def validation_score(trial: Config) -> float:
            return self._outcomes.find(trial, self.data)[0]["validation"][self._metric]

        best = max(self._trials, key=validation_score, default=self.config)
        return with_changes(
            self.config,
            {"seed": self.config.seed + seed, _LEARNING_RATE_KEY: best[_LEARNING_RATE_KEY]},
        )

    def _folder(self, config: Config) -> Path:
        return self._workdir / "runs" / run_name(config, self.data)

    def _has_final_checkpoint(self, config: Config) -> bool:
        return config.train.steps in Workdir(self._folder(config)).latest.steps()

    def _fit(self, config: Config) -> Task:
        """Trains a run to its last step, resuming from any checkpoint, and returns its task."""
        run = Workdir(self._folder(config))
        task = task_for_run(config, run)
        with run.locked():
            fit(task, run, self._workdir / "stages" / f"{self.data.training}_{revision(config)}")
        return task

    def _run(self, config: Config, command: str, score_on_test: bool) -> None:
        """Trains a run and stores its outcome. A finished run with a checkpoint is only scored.

        Without `score_on_test` the run is a trial of a learning rate, and its folder is
        deleted afterwards.
        """
        start = time.monotonic()
        folder = self._folder(config)
        learning_rate = config[_LEARNING_RATE_KEY]
        earlier = (
            self._outcomes.find(config, self.data) if self._has_final_checkpoint(config) else []
        )
        title = f"Seed {config.seed}" if score_on_test else "Trial"
        work = "scoring again" if earlier else f"{config.train.steps} steps at {learning_rate:g}"
        say(f"{title}: {work}")
        task = self._fit(config)
        last_logged = read_log(folder)[-1]
        test_results = {}
        validation = {
            key.partition("/")[2]: value
            for key, value in last_logged.items()
            if "validation/" in key
        }
        if score_on_test:
            model = load(folder).predictor
            scores, answers, examples = score(model, task.scorer, task.prepared[task.last_split])
            resampled = task.scorer.resampled(answers, examples.texts)
            rounded = {name: values.round(4).tolist() for name, values in resampled.items()}
            test_results = {"split": task.last_split, "scores": scores, "resampled": rounded}
        seconds = earlier[0]["seconds"] if earlier else round(time.monotonic() - start)
        outcome = {"rate": learning_rate, "seconds": seconds, "provenance": provenance(command)}
        data = self.data if score_on_test else self.data._replace(test="")
        self._outcomes.add(
            self._row, config, data, outcome | {"validation": validation} | test_results
        )
        if not score_on_test:
            shutil.rmtree(folder)
