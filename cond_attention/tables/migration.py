"""Takes over outcomes of format 1: a file a run, named by a hash, with no word of its test data."""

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
    """A score is kept, as `unchecked`, if the test data has as many images as it was taken on."""
    old, data = workdir / f"data_{task.spec.labels}", data_of(task, config)
    if revision(config) != 1 or not old.is_dir():
        return
    with file_lock(old / ".lock"):
        if (run := old / "runs" / format_1_run_name(config, overrides)).is_dir():
            (workdir / "runs").mkdir(exist_ok=True)
            run.rename(workdir / "runs" / run_name(config, data))
        if (path := old / "outcomes" / f"{run.name}.json").exists():
            found = read_json(path)
            check_version(found.pop("format_version"), path)
            tested = sum(map(bool, task.prepared[task.last_split].texts))
            if found.get("scores", {}).get("examples") != tested:
                data = data._replace(test="")
            outcomes.add(row, config, data, {"unchecked": True, "provenance": {}} | found)
            path.unlink()
