"""The folder of one training run."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.runtime import hosts
from cond_attention.storage import buckets
from cond_attention.storage.checkpoints import Checkpoint, Checkpoints
from cond_attention.storage.exports import WEIGHTS_FILE
from cond_attention.storage.files import Location
from cond_attention.storage.locks import lease
from cond_attention.storage.sharing import check_shared
from cond_attention.storage.spec import (
    CONFIG_FILE,
    METRICS_FILE,
    VOCABULARY_FILE,
    Spec,
    has_spec,
    read_spec,
    write_spec,
)

SCORES_FILE = "scores.json"
PICTURES = "attention"  # The folder of attention pictures.
# The files and folders that training would overwrite.
_RESERVED_NAMES = (CONFIG_FILE, VOCABULARY_FILE, "checkpoints", METRICS_FILE, SCORES_FILE, PICTURES)


class Workdir:
    """A run's spec, checkpoints and scores, which all hosts read and only the leader writes."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self.latest = Checkpoints(path / "checkpoints" / "latest")
        self.best = Checkpoints(path / "checkpoints" / "best")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the folder's lease, after checking that the folder is safe to train in.

        Every host must enter this context.
        """
        if (self.path / WEIGHTS_FILE).exists():
            raise InputError(
                f"{self.path} is an exported model; choose another --workdir, and pass this one "
                "as --config.init_from to start from it."
            )
        with contextlib.ExitStack() as stack:
            if hosts.is_leader():
                self._refuse_foreign_files()
                self._check_lease = stack.enter_context(lease(self.path))
            check_shared(self.path, "--workdir")
            yield

    def _refuse_foreign_files(self) -> None:
        """Raises `InputError` if training would overwrite files that are not from a run.

        Files with other names are left alone, so the user may keep a log or a script here.
        """
        if has_spec(self.path):
            return
        if existing := [name for name in _RESERVED_NAMES if buckets.files(self.path / name)]:
            raise InputError(
                f"{self.path} has {', '.join(existing)}, which training would replace. Its "
                f"{CONFIG_FILE} is missing, damaged or not from cond-attention; restore it, or "
                "choose another --workdir."
            )

    def save(self, folder: Checkpoints, step: int, tree: PyTree, info: dict[str, Any]) -> None:
        """Saves a checkpoint in `latest` or `best`. Every host must call this, inside `locked`."""

        def write() -> None:
            self._check_lease()
            folder.save(step, tree, **info)

        hosts.on_leader(write, f"save step {step}")

    def stored_spec(self) -> Spec | None:
        """Returns the spec of the run in this folder, or None if there is no checkpoint.

        A run that never reached a checkpoint has nothing to lose, so a new run may replace it.
        """
        return read_spec(self.path) if self.latest.steps() or self.best.steps() else None

    def scores(self, steps: int) -> dict[str, Any] | None:
        """Returns the best checkpoint's stored scores, or None unless the run is at `steps`.

        A run that has not finished may have found a better checkpoint since the scores were stored.
        """
        with contextlib.suppress(OSError, ValueError):
            scores = json.loads((self.path / SCORES_FILE).read_bytes())
            return scores if steps in self.latest.steps() else None
        return None

    def write_spec(self, spec: Spec) -> None:
        """Stores the spec once every host has read the old one. Every host must call this."""
        hosts.all_gather(None, "the others to read the stored config")
        hosts.on_leader(lambda: write_spec(self.path, spec), "store the config")

    def resume_point(self) -> Checkpoint | None:
        """Returns the newest intact checkpoint to resume from, or None if none was ever saved."""
        checkpoint = self.latest.newest()
        if checkpoint is None and self.latest.steps():
            raise InputError(
                f"Every checkpoint in {self.latest.folder} is damaged; restore one, or move that "
                "folder away to train from the start."
            )
        return checkpoint
