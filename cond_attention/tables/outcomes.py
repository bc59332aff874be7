"""What the runs of a workdir's tables scored: a file a table, a line a run. See docs/formats.md."""

import contextlib
import datetime
import functools
import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from flax import traverse_util
from ml_collections import ConfigDict

from cond_attention.data.records import SPLITS, digest
from cond_attention.engine.task import Task
from cond_attention.errors import InputError
from cond_attention.runtime import devices
from cond_attention.runtime.workers import cores
from cond_attention.settings.config import flatten
from cond_attention.settings.loading import completed
from cond_attention.settings.models import MODELS, find_registered
from cond_attention.storage.files import write_atomically
from cond_attention.storage.locks import file_lock
from cond_attention.storage.migration import removed_keys
from cond_attention.storage.spec import check_version
from cond_attention.tables.named_files import named_files

VERSION = 2
UNIMPORTANT = {"data.path", "data.download", "parallelism", "train.checkpoint_every"}
UNIMPORTANT |= {"optimizer.base_batch_size"}  # It shows in the learning rate.
# These show in the data's hash.
UNIMPORTANT |= {"data.encoding", "data.columns", "data.label_pattern", "data.split_by"}
# At these values a key is left out, so that runs that were stored without it keep their names.
_UNSET = {
    "data.direction": "auto",
    "data.tokens": "auto",
    "augment.overlong": 0.0,
    "model.compatibility": "",
}
Outcome = dict[str, Any]


class Data(NamedTuple):
    """Hashes of the images and labels that a run is trained and validated on, and tested on.

    The first also covers the files that its settings name, such as the weights that it starts from.
    """

    training: str
    test: str


def data_of(task: Task, config: ConfigDict) -> Data:
    """`task` has the prepared data, and may belong to another row than `config`."""
    training = [task.prepared[split].identity for split in SPLITS[:2]]
    return Data(
        digest([[*training, *named_files(config)]]), task.prepared[task.last_split].identity
    )


def revision(config: ConfigDict) -> int:
    return getattr(find_registered(config.model.name).module, "revision", 1)


def _settings(config: ConfigDict) -> dict[str, Any]:
    kept = ((key, value) for key, value in flatten(config).items() if key not in UNIMPORTANT)
    return {key: value for key, value in kept if _UNSET.get(key, ...) != value}


def run_key(config: ConfigDict, data: Data) -> tuple[dict[str, Any], int, str]:
    return _settings(config), revision(config), data.training


class Outcomes:
    """Any table finds the runs of the others. It writes its own file, as may other jobs."""

    def __init__(self, workdir: Path, table: str) -> None:
        self._path = workdir / "outcomes" / f"{table}.jsonl"

    def find(self, config: ConfigDict, data: Data) -> list[Outcome]:
        """Those of this run, whatever they were tested on; the newest of a file first."""
        wanted, found = run_key(config, data), []
        modules = [model.module for model in MODELS.values()]
        for path in sorted(self._path.parent.glob("[!.]*.jsonl")):
            stat = path.stat()
            lines = _read(path, stat.st_size, stat.st_mtime_ns, *modules)
            found += [outcome for key, outcome in reversed(lines) if key == wanted]
        return found

    def add(self, row: str, config: ConfigDict, data: Data, found: Outcome) -> None:
        named = {"format_version": VERSION, "row": row, "seed": config.seed}
        key = {"revision": revision(config), "data": data._asdict(), "settings": _settings(config)}
        line = json.dumps(named | found | key, separators=(",", ":")) + "\n"
        with file_lock(self._path.with_name(".lock")):
            earlier = self._path.read_bytes().splitlines() if self._path.exists() else []
            write_atomically(self._path, b"\n".join([*earlier, line.encode()]))


@functools.lru_cache(maxsize=32)
def _read(path: Path, *_state: object) -> list[tuple[Any, Outcome]]:
    """Each with its key. Settings that came later have their defaults, as in a stored model."""
    lines = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        if not line.strip():
            continue
        try:
            check_version((outcome := json.loads(line))["format_version"], path, VERSION)
            config = completed(traverse_util.unflatten_dict(outcome["settings"], sep="."))
            key = _settings(config), outcome["revision"], outcome["data"]["training"]
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path}, line {number} is damaged; restore or delete it.") from error
        # An outcome with another value for a key that has been removed matches no config.
        if all(outcome["settings"].get(k, x) == x for k, x in removed_keys(config).items()):
            lines.append((key, outcome))
    return lines


def provenance(command: str) -> dict[str, Any]:
    root, commit = Path(__file__).parents[2], None
    with contextlib.suppress(OSError, subprocess.SubprocessError):  # Only a checkout has one.
        describe = ["git", f"--git-dir={root / '.git'}", "describe", "--always", "--dirty"]
        commit = subprocess.check_output(describe, cwd=root, stderr=subprocess.DEVNULL, text=True)
    versions = {"python": platform.python_version()}
    for name in ("cond-attention", "jax", "flax", "optax", "numpy"):
        with contextlib.suppress(metadata.PackageNotFoundError):  # A checkout may not be installed.
            versions[name] = metadata.version(name)
    hardware = f"{devices.describe()}; {cores()} {platform.machine()} cores"
    made = {"commit": commit and commit.strip(), "versions": versions, "hardware": hardware}
    return made | {"command": command, "date": datetime.date.today().isoformat()}
