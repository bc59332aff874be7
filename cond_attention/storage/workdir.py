"""The folder of one training run."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.runtime import hosts
from cond_attention.settings.config import flatten
from cond_attention.storage import buckets
from cond_attention.storage.checkpoints import Checkpoint, Checkpoints
from cond_attention.storage.exports import WEIGHTS_FILE
from cond_attention.storage.files import Location
from cond_attention.storage.locks import lease
from cond_attention.storage.sharing import check_shared
from cond_attention.storage.spec import (
    CONFIG_FILE,
    ROWS_FILE,
    VOCABULARY_FILE,
    Spec,
    has_spec,
    read_spec,
    write_spec,
)

SCORES_FILE, PICTURES = "scores.json", "attention"
_NAMES = (CONFIG_FILE, VOCABULARY_FILE, "checkpoints", ROWS_FILE, SCORES_FILE, PICTURES)
# Settings that may change between two starts of the same run.
_FREE_KEYS = {
    *("init_from", "fallback", "dtype", "parallelism", "encoder.weights"),
    *("locator.boxes", "model.temperature", "optimizer.base_batch_size", "data.label_pattern"),
    *("data.path", "data.url", "data.split_url", "data.download", "data.skip_bad"),
    *("data.encoding", "data.columns", "data.entities", "data.corpus", "data.no_text"),
    *("decode.beam_size", "decode.length_power", "decode.suppress_unk", "decode.never_last"),
    *("train.steps", "train.epochs", "train.log_every", "train.eval_every", "train.calibrate"),
    *("train.checkpoint_every", "train.steps_per_call", "train.profile_calls"),
}


class Workdir:
    """All hosts read it, and the leader alone writes."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self.latest = Checkpoints(path / "checkpoints" / "latest")
        self.best = Checkpoints(path / "checkpoints" / "best")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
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
        """Files under other names are left alone, so a log or a script may lie here."""
        if has_spec(self.path):
            return
        if taken := [name for name in _NAMES if buckets.files(self.path / name)]:
            raise InputError(
                f"{self.path} has {', '.join(taken)}, which training would replace. Its "
                f"{CONFIG_FILE} is missing, damaged or not from cond-attention; restore it, or "
                "choose another --workdir."
            )

    def save(self, folder: Checkpoints, step: int, tree: PyTree, info: dict[str, Any]) -> None:
        def write() -> None:
            self._check_lease()
            folder.save(step, tree, **info)

        hosts.on_leader(write, f"save step {step}")

    def stored_spec(self) -> Spec | None:
        """The run that is here. One that never reached a checkpoint has nothing to protect."""
        return read_spec(self.path) if self.latest.steps() or self.best.steps() else None

    def scores(self, steps: int) -> dict[str, Any] | None:
        """Of the best checkpoint. A run short of its `steps` may have had a better one since."""
        with contextlib.suppress(OSError, ValueError):
            found = json.loads((self.path / SCORES_FILE).read_bytes())
            return found if steps in self.latest.steps() else None
        return None

    def claim(self, spec: Spec) -> None:
        """Records the run, unless the folder holds a different one."""
        if stored := self.stored_spec():
            self.refuse_changes(flatten(stored.config), flatten(spec.config))
            if changed := sorted(set(stored.vocabulary) ^ set(spec.vocabulary)):
                self._refuse(f"the labels' vocabulary differs in {changed[:10]}")
        hosts.all_gather(None, "the others to read the stored config")
        hosts.on_leader(lambda: write_spec(self.path, spec), "store the config")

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
