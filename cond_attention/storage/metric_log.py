"""Training curves, written to metrics.jsonl and for TensorBoard."""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from cond_attention.storage import buckets
from cond_attention.storage.files import Location, explaining_write_errors, write_atomically
from cond_attention.storage.spec import ROWS_FILE

_BOARD = "tensorboard"
_FLUSH_SECONDS = 10


class MetricLog:
    """Rows after `start` are dropped, because they will recur. An inactive log writes nothing.

    TensorBoard's events are written in this thread. A `SummaryWriter` has its own, which dies on a
    full disk and leaves its caller waiting for ever.
    """

    def __init__(self, workdir: Location, start: int, active: bool) -> None:
        self._workdir, self._active, self._open = workdir, active, contextlib.ExitStack()
        self._local = self._open.enter_context(buckets.scratch(workdir))
        self.board_folder, self._flushed = self._local / _BOARD, 0.0
        if not active:
            return
        kept = (json.dumps(row) + "\n" for row in read_log(workdir) if row["step"] <= start)
        write_atomically(self._local / ROWS_FILE, "".join(kept))
        self._open.callback(self._upload)
        with explaining_write_errors(self._local):
            self.board_folder.mkdir(exist_ok=True)
            self._board = EventsWriter(str(self.board_folder / "events"), f".{time.time_ns()}")
            self._open.callback(self._board.close)
            self._file = self._open.enter_context((self._local / ROWS_FILE).open("a", buffering=1))
            self._event(start + 1, session_log=SessionLog(status=SessionLog.START))  # Drops them.

    def add(self, step: int, values: Mapping[str, float]) -> None:
        if self._active:
            with explaining_write_errors(self._local):
                self._file.write(json.dumps({"step": step, **values}) + "\n")
                for name, value in values.items():
                    self._event(step, summary=scalar(name, value))
                if time.monotonic() > self._flushed + _FLUSH_SECONDS:  # It waits for the disk.
                    self._board.flush()
                    self._flushed = time.monotonic()

    def flush(self) -> None:
        """Call it before a checkpoint, which must never be ahead of the log."""
        if self._active:
            with explaining_write_errors(self._local):
                os.fsync(self._file.fileno())
                self._board.flush()
            self._upload()

    def close(self) -> None:
        with explaining_write_errors(self._local):
            self._open.close()

    def _event(self, step: int, **content: Any) -> None:
        self._board.write_event(Event(wall_time=time.time(), step=step, **content))

    def _upload(self) -> None:
        buckets.upload(self._local, self._workdir)


def read_log(workdir: Location) -> list[dict[str, Any]]:
    rows, path = [], workdir / ROWS_FILE
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # Being written, or cut by a kill or a full disk.
            rows.append(json.loads(line))
    return rows
