"""The runs behind a table. Each is known by its settings and data, so equal rows share one."""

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
from cond_attention.settings.config import Config, changed
from cond_attention.storage.metric_log import read_log
from cond_attention.storage.workdir import Workdir
from cond_attention.tables.migration import import_format_1
from cond_attention.tables.outcomes import Data, Outcome, Outcomes, provenance, revision
from cond_attention.tables.run_names import run_name
from cond_attention.tasks import task_for, task_for_run

RATES = (1.0, 0.5, 2.0)  # Times the config's own, which wins a tie.
TRIAL_SHARE = 1 / 6  # Any shorter, and a reader may still be at chance whatever its rate.
_RATE = "optimizer.learning_rate"


def trials(config: Config) -> list[Config]:
    steps = max(round(config.train.steps * TRIAL_SHARE), fewest_steps(task_for(config).stages()))
    short = {"train.steps": steps, "train.eval_every": steps, "train.checkpoint_every": steps}
    return [changed(config, short | {_RATE: config[_RATE] * times}) for times in RATES]


class Runs:
    """Those of one row, on its data. With `search`, it first tries three learning rates."""

    def __init__(
        self, workdir: Path, table: str, row: str, config: Config, search: bool, data: Data
    ) -> None:
        self._workdir, self._row, self.config, self.data = workdir, row, config, data
        self._outcomes, self._trials = Outcomes(workdir, table), trials(config) if search else []
        self._metric = task_for(config).tables.trial_metric

    def import_format_1(self, task: Task, overrides: Mapping[str, str]) -> None:
        take_over = functools.partial(
            import_format_1,
            self._workdir,
            self._outcomes,
            self._row,
            task=task,
            overrides=overrides,
        )
        for config in self._trials:
            take_over(config)
        for seed in itertools.count() if self._searched() else ():
            take_over(config := self._chosen(seed))
            if not self._outcomes.find(config, self.data):
                break

    def train(self, seeds: int, command: str) -> Iterator[Config]:
        """Does what is missing, and yields each seed's config as its outcome is stored."""
        for trial in self._trials:
            if not self._outcomes.find(trial, self.data):
                self._run(trial, command, final=False)
        for config in map(self._chosen, range(seeds)):
            outcome = self._tested(config)
            if not outcome or (outcome.get("unchecked") and self._is_kept(config)):
                self._run(config, command, final=True)
            yield config

    def outcomes(self) -> list[Outcome]:
        """Those of the seeds that have finished. The first one's seconds include the search."""
        every = map(self._tested, map(self._chosen, itertools.count() if self._searched() else ()))
        found = [dict(outcome) for outcome in itertools.takewhile(bool, every)]
        for trial in self._trials if found else ():
            found[0]["seconds"] += self._outcomes.find(trial, self.data)[0]["seconds"]
        return found

    def model(self, command: str) -> Model:
        """The first seed's. If only its outcome was kept, it is trained again."""
        [config] = self.train(1, command)
        self._fit(config)
        return load(self._folder(config))

    def _searched(self) -> bool:
        return all(self._outcomes.find(trial, self.data) for trial in self._trials)

    def _tested(self, config: Config) -> Outcome:
        found = (
            x for x in self._outcomes.find(config, self.data) if Data(**x["data"]) == self.data
        )
        return min(found, key=lambda outcome: "unchecked" in outcome, default={})

    def _chosen(self, seed: int) -> Config:
        def validated(trial: Config) -> float:
            return self._outcomes.find(trial, self.data)[0]["validation"][self._metric]

        best = max(self._trials, key=validated, default=self.config)
        return changed(self.config, {"seed": self.config.seed + seed, _RATE: best[_RATE]})

    def _folder(self, config: Config) -> Path:
        return self._workdir / "runs" / run_name(config, self.data)

    def _is_kept(self, config: Config) -> bool:
        return config.train.steps in Workdir(self._folder(config)).latest.steps()

    def _fit(self, config: Config) -> Task:
        run = Workdir(self._folder(config))
        task = task_for_run(config, run)
        with run.locked():
            fit(task, run, self._workdir / "stages" / f"{self.data.training}_{revision(config)}")
        return task

    def _run(self, config: Config, command: str, final: bool) -> None:
        """A run that was kept is only scored again."""
        start, folder, rate = time.monotonic(), self._folder(config), config[_RATE]
        earlier = self._outcomes.find(config, self.data) if self._is_kept(config) else []
        title = f"Seed {config.seed}" if final else "Trial"
        work = "scoring again" if earlier else f"{config.train.steps} steps at {rate:g}"
        say(f"{title}: {work}")
        task, last, tested = self._fit(config), read_log(folder)[-1], {}
        validation = {k.partition("/")[2]: v for k, v in last.items() if "validation/" in k}
        if final:
            model = load(folder).predictor
            scores, answers, examples = score(model, task.scorer, task.prepared[task.last_split])
            resampled = task.scorer.resampled(answers, examples.texts)
            rounded = {name: values.round(4).tolist() for name, values in resampled.items()}
            tested = {"split": task.last_split, "scores": scores, "resampled": rounded}
        seconds = earlier[0]["seconds"] if earlier else round(time.monotonic() - start)
        found = {"rate": rate, "seconds": seconds, "provenance": provenance(command)}
        data = self.data if final else self.data._replace(test="")
        self._outcomes.add(self._row, config, data, found | {"validation": validation} | tested)
        if not final:
            shutil.rmtree(folder)
