"""Starts the jobs that learn from the labels, follows their progress, and keeps the best model."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from cond_attention.errors import InputError
from cond_attention.labelling import jobs
from cond_attention.labelling.jobs import FOLDS, JOB_FILE, RESULT_FILE, WORKDIR, Job
from cond_attention.storage.files import write_json
from cond_attention.storage.metric_log import read_log
from cond_attention.storage.spec import read_spec

# This file marks a workdir that `label` made and may replace. It has the last round's result.
_ROUND_FILE = "labelling.json"
_LOG_FILE = "log.txt"


class Learner:
    """Runs one job at a time. A tuned model that is better than the last replaces `workdir`.

    `folder` is the folder of images, and `first_model` the model that the user named.
    """

    def __init__(self, workdir: Path, folder: Path, first_model: str) -> None:
        self.workdir = workdir
        self._owner = {"folder": str(folder), "first_model": first_model}
        self.last_round: dict[str, Any] = {}
        if (workdir / _ROUND_FILE).exists():
            self.last_round = json.loads((workdir / _ROUND_FILE).read_bytes())
        if any(workdir.glob("*")) and not self._owner.items() <= self.last_round.items():
            raise InputError(
                f"{workdir} is not from labelling this folder with this model; "
                "choose another --workdir."
            )
        self.job: Job | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch = workdir.with_name(f".{workdir.name}.next")

    @property
    def model(self) -> str:
        """The name or path of the best model so far."""
        return (
            str(self.workdir)
            if (self.workdir / _ROUND_FILE).exists()
            else self._owner["first_model"]
        )

    def start(self, job: Job) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)
        write_json(self._scratch / JOB_FILE, job)
        with (self._scratch / _LOG_FILE).open("wb") as log:
            command = [sys.executable, "-m", jobs.__name__, str(self._scratch)]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
        self.job = job

    def progress(self) -> float:
        """Returns the fraction of the job's training steps that are done."""
        done = 0.0
        for workdir in filter(Path.is_dir, self._scratch.glob("*")):
            with contextlib.suppress(InputError, IndexError):  # The run may only be starting.
                done += read_log(workdir)[-1]["step"] / read_spec(workdir).config.train.steps
        return done / (FOLDS if self.job and self.job.checks else 1)

    def result(self) -> dict[str, Any] | None:
        """Returns the job's result once it has ended, and None until then."""
        if not (self.job and self._process) or self._process.poll() is None:
            return None
        self._end_process()
        if not (self._scratch / RESULT_FILE).exists():
            return {"error": f"The process ended early; see {self._scratch / _LOG_FILE}."}
        result = json.loads((self._scratch / RESULT_FILE).read_bytes())
        if "is_better" in result:
            self._keep(result)
        shutil.rmtree(self._scratch, ignore_errors=True)
        return result

    def _keep(self, result: dict[str, Any]) -> None:
        """Records a round, and moves its model into place if that is the better one."""
        unused_table = self.last_round.get("table")
        if result["is_better"]:
            write_json(self._scratch / WORKDIR / _ROUND_FILE, result | self._owner)
            if self.workdir.exists():
                self.workdir.rename(self._scratch / "replaced")
            (self._scratch / WORKDIR).rename(self.workdir)
        else:
            result, unused_table = result | {"table": unused_table}, result["table"]
            if self.workdir.joinpath(_ROUND_FILE).exists():
                write_json(self.workdir / _ROUND_FILE, result | self._owner)
        self.last_round = result
        if unused_table:
            Path(unused_table).unlink(missing_ok=True)

    def stop(self) -> None:
        self._end_process()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self.job = self._process = None
