"""The folder of one training run."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from cond_attention.errors import InputError
from cond_attention.settings.loading import flatten
from cond_attention.storage.checkpoints import Checkpoint, Checkpoints
from cond_attention.storage.exports import WEIGHTS_FILE
from cond_attention.storage.spec import CONFIG_FILE, Spec, read_spec, write_spec

# Settings that may change between two starts of the same run.
_FREE_KEYS = {
    "init_from",
    "dtype",
    "data.path",
    "data.url",
    "data.split_url",
    "encoder.weights",
    "data.download",
    "data.skip_bad",
    "decode.beam_size",
    "decode.length_power",
    "decode.suppress_unk",
    "train.steps",
    "train.log_every",
    "train.eval_every",
    "train.checkpoint_every",
}


class Workdir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.latest = Checkpoints(path / "checkpoints" / "latest")
        self.best = Checkpoints(path / "checkpoints" / "best")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system holds the lock, so it ends with the process, however that ends."""
        if (self.path / WEIGHTS_FILE).exists():
            raise InputError(
                f"{self.path} is an exported model; choose another --workdir, and pass this one "
                "as --config.init_from to start from it."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another job is training in {self.path}; stop it or choose another --workdir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def stored_spec(self) -> Spec | None:
        """The run that is here. One that never reached a checkpoint has nothing to protect."""
        started = bool(self.latest.steps() or self.best.steps())
        stored = read_spec(self.path) if started or (self.path / CONFIG_FILE).exists() else None
        return stored if started else None

    def claim(self, spec: Spec) -> None:
        """Records the run, unless the folder holds a different one."""
        if stored := self.stored_spec():
            self.refuse_changes(flatten(stored.config), flatten(spec.config))
            if changed := sorted(set(stored.vocabulary) ^ set(spec.vocabulary)):
                self._refuse(f"the labels' vocabulary differs in {changed[:10]}")
        write_spec(self.path, spec)

    def refuse_changes(self, old: dict[str, Any], new: dict[str, Any]) -> None:
        changes = [
            f"{key} was {old.get(key)!r} and is now {new[key]!r}"
            for key in sorted(new.keys() - _FREE_KEYS)
            if old.get(key) != new[key]
        ]
        if changes:
            self._refuse(", ".join(changes))

    def _refuse(self, reason: str) -> None:
        raise InputError(
            f"{self.path} holds another run: {reason}. Choose another --workdir; "
            "--config.init_from can start it from this one's weights."
        )

    def resume_point(self) -> Checkpoint | None:
        checkpoint = self.latest.newest()
        if checkpoint is None and self.latest.steps():
            raise InputError(
                f"Every checkpoint in {self.latest.folder} is damaged; restore one, or move that "
                "folder away to train from the start."
            )
        return checkpoint
