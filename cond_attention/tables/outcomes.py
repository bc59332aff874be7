"""Stores the outcome of each run of a table, which holds its scores and its settings.

A workdir has one file for each table, with one line for each run. See docs/formats.md.
"""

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
from cond_attention.settings.loading import with_defaults
from cond_attention.settings.models import MODELS, find_registered
from cond_attention.storage.files import write_atomically
from cond_attention.storage.locks import file_lock
from cond_attention.storage.migration import removed_keys
from cond_attention.storage.spec import check_version
from cond_attention.tables.named_files import named_files

VERSION = 2
# These config keys are not part of what identifies a run.
IGNORED_KEYS = {"data.path", "data.download", "parallelism", "train.checkpoint_every"}
IGNORED_KEYS |= {"optimizer.base_batch_size"}  # The learning rate already reflects this key.
# The data's hash already reflects these keys.
IGNORED_KEYS |= {"data.encoding", "data.columns", "data.label_pattern", "data.split_by"}
# A key is left out if it has this value, so that runs that were stored without it keep their names.
_OMITTED_AT_VALUE = {
    "data.direction": "auto",
    "data.tokens": "auto",
    "augment.overlong": 0.0,
    "model.compatibility": "",
    "model.calibration": (),
    "data.extra": (),
    "data.blanks": 0,
    "data.attributes": "everyday",
    "decode.repeats": True,
    "decode.english": False,
    "train.calibrate": False,
    "train.echo": 1,
    "data.keep_aspect": False,
    "data.try_widths": False,
    "locator.single": False,
    "model.reach": 0,
    "model.layer_norm": False,
}
Outcome = dict[str, Any]


class DataHashes(NamedTuple):
    """The hashes that identify a run's data.

    `training` covers the training and validation images and labels. It also covers the files that
    the run's settings name, such as its initial weights. `test` covers the test images and labels.
    """

    training: str
    test: str


def data_of(task: Task, config: ConfigDict) -> DataHashes:
    """Returns the hashes of a config's data.

    `task` supplies the prepared data, and may belong to a different row from `config`.
    """
    training = [task.prepared[split].identity for split in SPLITS[:2]]
    return DataHashes(
        digest([[*training, *named_files(config)]]), task.prepared[task.last_split].identity
    )


def revision(config: ConfigDict) -> int:
    """Returns the `revision` of the model's class. A new revision invalidates stored runs."""
    return getattr(find_registered(config.model.name).module, "revision", 1)


def _settings(config: ConfigDict) -> dict[str, Any]:
    """Returns the settings that identify a run, by dotted key."""
    relevant = ((key, value) for key, value in flatten(config).items() if key not in IGNORED_KEYS)
    return {key: value for key, value in relevant if _OMITTED_AT_VALUE.get(key, ...) != value}


def run_key(config: ConfigDict, data: DataHashes) -> tuple[dict[str, Any], int, str]:
    """Returns what identifies a run: its settings, its model's revision and its training data."""
    return _settings(config), revision(config), data.training


class Outcomes:
    """A workdir's stored outcomes, as one table uses them.

    It reads the files of all tables, so that they share runs, but writes only its own table's file.
    Other jobs may write to that file at the same time.
    """

    def __init__(self, workdir: Path, table: str) -> None:
        self._path = workdir / "outcomes" / f"{table}.jsonl"

    def find(self, config: ConfigDict, data: DataHashes) -> list[Outcome]:
        """Returns a run's outcomes on any test data. Within each file, the newest comes first."""
        target_key = run_key(config, data)
        matches = []
        modules = [model.module for model in MODELS.values()]
        for path in sorted(self._path.parent.glob("[!.]*.jsonl")):
            stat = path.stat()
            lines = _read(path, stat.st_size, stat.st_mtime_ns, *modules)
            matches += [outcome for key, outcome in reversed(lines) if key == target_key]
        return matches

    def add(self, row: str, config: ConfigDict, data: DataHashes, outcome: Outcome) -> None:
        """Appends an outcome to this table's file, with the keys that identify its run."""
        header = {"format_version": VERSION, "row": row, "seed": config.seed}
        identity = {
            "revision": revision(config),
            "data": data._asdict(),
            "settings": _settings(config),
        }
        line = json.dumps(header | outcome | identity, separators=(",", ":")) + "\n"
        with file_lock(self._path.with_name(".lock")):
            earlier = self._path.read_bytes().splitlines() if self._path.exists() else []
            write_atomically(self._path, b"\n".join([*earlier, line.encode()]))


@functools.lru_cache(maxsize=32)
def _read(path: Path, *_cache_key: object) -> list[tuple[Any, Outcome]]:
    """Returns each outcome in a file, with the key of its run.

    Settings that an outcome lacks get their defaults, as they do in a stored model. The further
    arguments only make the cache miss when the file or the registered models change.
    """
    keyed_outcomes = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        if not line.strip():
            continue
        try:
            outcome = json.loads(line)
            check_version(outcome["format_version"], path, VERSION)
            config = with_defaults(traverse_util.unflatten_dict(outcome["settings"], sep="."))
            key = _settings(config), outcome["revision"], outcome["data"]["training"]
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path}, line {number} is damaged; restore or delete it.") from error
        # A key that no longer exists has a fixed value. An outcome that was stored with another
        # value for it matches no config.
        removed = removed_keys(config)
        if all(outcome["settings"].get(name, value) == value for name, value in removed.items()):
            keyed_outcomes.append((key, outcome))
    return keyed_outcomes


def provenance(command: str) -> dict[str, Any]:
    """Returns a run's commit, library versions, hardware, command line and date."""
    root = Path(__file__).parents[2]
    commit = None
    with contextlib.suppress(OSError, subprocess.SubprocessError):  # Only a checkout has a commit.
        describe = ["git", f"--git-dir={root / '.git'}", "describe", "--always", "--dirty"]
        commit = subprocess.check_output(describe, cwd=root, stderr=subprocess.DEVNULL, text=True)
    versions = {"python": platform.python_version()}
    for name in ("cond-attention", "jax", "flax", "optax", "numpy"):
        with contextlib.suppress(metadata.PackageNotFoundError):  # A checkout may not be installed.
            versions[name] = metadata.version(name)
    hardware = f"{devices.describe()}; {cores()} {platform.machine()} cores"
    return {
        "commit": commit and commit.strip(),
        "versions": versions,
        "hardware": hardware,
        "command": command,
        "date": datetime.date.today().isoformat(),
    }
