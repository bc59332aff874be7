"""Takes over outcomes of format 1: a file a run, named by a hash, with no word of its test data."""

from pathlib import Path

from cond_attention.data.records import digest
from cond_attention.engine.task import Task
from cond_attention.settings.config import Config, flatten
from cond_attention.settings.loading import base_config
from cond_attention.settings.models import TASK_KEYS, find_registered
from cond_attention.storage.files import read_json
from cond_attention.storage.locks import file_lock
from cond_attention.storage.spec import check_version
from cond_attention.tables.outcomes import UNIMPORTANT, Outcomes, data_of, revision, run_name

# The keys that configs of that time had under `model`, besides their task's `former_keys`.
_MODEL_KEYS = """name temperature local kernel dense batch_norm multi glimpses patch zoom sigma
    reinforce project scaled positions doubly_stochastic bidirectional conditional ngram transfer
    standardise rectify squash word_width attention_width sample_rate entropy attributes top spread
    dimensions"""


def old_name(config: Config) -> str:
    """It hashed what differed from the base config."""
    former, base = find_registered(config.model.name).family.former_keys, base_config(config.task)
    own = {key for key in _MODEL_KEYS.split() if key in config.model}
    if config.model.name == "nic" and "squash" in config.model.defaulted():
        own.remove("squash")
    new = {key: value for key, value in flatten(config).items() if not key.startswith("model.")}
    new |= {f"model.{key}": config.model.get(key) for key in own | {*former}}
    based = {f"model.{key}" for key in {*former, *TASK_KEYS} - {"lstm_dropout"}}
    old = {k: v for k, v in flatten(base).items() if k in based or not k.startswith("model.")}
    differing = ((k, v) for k, v in new.items() if old.get(k) != v and k not in UNIMPORTANT)
    return f"{config.model.name}_{digest(differing)}"


def migrate(workdir: Path, outcomes: Outcomes, row: str, config: Config, task: Task) -> None:
    """A score is kept, as `unchecked`, if the test data has as many images as it was taken on."""
    old, data = workdir / f"data_{task.spec.labels}", data_of(task, config)
    if revision(config) != 1 or not old.is_dir():
        return
    with file_lock(old / ".lock"):
        if (run := old / "runs" / old_name(config)).is_dir():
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
