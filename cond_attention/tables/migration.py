"""Imports outcomes that were stored in format 1.

That format has one file for each run, named by a hash, and does not record the test data.
"""

from collections.abc import Mapping
from pathlib import Path

from cond_attention.engine.task import Task
from cond_attention.settings.config import Config
from cond_attention.storage.files import read_json
from cond_attention.storage.locks import file_lock
from cond_attention.storage.spec import check_version
from cond_attention.tables.outcomes import Outcomes, data_of, revision
from cond_attention.tables.run_names import format_1_run_name, run_name


def import_format_1(
    workdir: Path,
    outcomes: Outcomes,
    row: str,
    config: Config,
    task: Task,
    overrides: Mapping[str, str],
) -> None:
    """Moves a config's run folder and outcome from format 1 to the current layout, if they exist.

    The outcome is marked as `unchecked`. Its scores count for the current test data only if that
    data has as many images as the scores were computed on.
    """
    old_folder = workdir / f"data_{task.spec.labels}"
    data = data_of(task, config)
    if revision(config) != 1 or not old_folder.is_dir():
        return
    with file_lock(old_folder / ".lock"):
        run = old_folder / "runs" / format_1_run_name(config, overrides)
        if run.is_dir():
            (workdir / "runs").mkdir(exist_ok=True)
            run.rename(workdir / "runs" / run_name(config, data))
        path = old_folder / "outcomes" / f"{run.name}.json"
        if path.exists():
            outcome = read_json(path)
            check_version(outcome.pop("format_version"), path)
            test_size = sum(map(bool, task.prepared[task.last_split].texts))
            if outcome.get("scores", {}).get("examples") != test_size:
                data = data._replace(test="")
            outcomes.add(row, config, data, {"unchecked": True, "provenance": {}} | outcome)
            path.unlink()
