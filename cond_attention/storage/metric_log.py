"""Training curves, written to metrics.jsonl and for TensorBoard."""

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any

from tensorboardX import SummaryWriter

from cond_attention.storage import buckets
from cond_attention.storage.files import Location, write_atomically

_ROWS, _BOARD = "metrics.jsonl", "tensorboard"


class MetricLog:
    """Rows after `start` are dropped, because they will recur. An inactive log writes nothing."""

    def __init__(self, workdir: Location, start: int, active: bool) -> None:
        self._workdir, self._active, self._open = workdir, active, contextlib.ExitStack()
        self._local = self._open.enter_context(buckets.scratch(workdir))
        self.board_folder = self._local / _BOARD
        if active:
            kept = (json.dumps(row) + "\n" for row in read_log(workdir) if row["step"] <= start)
            write_atomically(self._local / _ROWS, "".join(kept))
            self._open.callback(self._upload)
            board = SummaryWriter(str(self.board_folder), purge_step=start + 1, flush_secs=10)
            self._board = self._open.enter_context(board)
            self._file = self._open.enter_context((self._local / _ROWS).open("a", buffering=1))

    def add(self, step: int, values: Mapping[str, float]) -> None:
        if self._active:
            self._file.write(json.dumps({"step": step, **values}) + "\n")
            for name, value in values.items():
                self._board.add_scalar(name, value, step)

    def flush(self) -> None:
        """Call it before a checkpoint, which must never be ahead of the log."""
        if self._active:
            os.fsync(self._file.fileno())
            self._board.flush()
            self._upload()

    def close(self) -> None:
        self._open.close()

    def _upload(self) -> None:
        buckets.upload(self._local, self._workdir)


def read_log(workdir: Location) -> list[dict[str, Any]]:
    rows, path = [], workdir / _ROWS
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # Being written, or cut by a kill or a full disk.
            rows.append(json.loads(line))
    return rows
