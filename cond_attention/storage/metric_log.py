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
from cond_attention.storage.spec import METRICS_FILE

_TENSORBOARD_FOLDER = "tensorboard"
_FLUSH_SECONDS = 10


class MetricLog:
    """Appends rows of metrics to a workdir's metrics.jsonl and to its TensorBoard events.

    Existing rows after step `start` are dropped, because those steps will be run again. A log that
    is not `active` writes nothing.

    TensorBoard's events are written in the caller's thread. A `SummaryWriter` would use its own
    thread, which dies if the disk is full and leaves the caller waiting for ever.
    """

    def __init__(self, workdir: Location, start: int, active: bool) -> None:
        self._workdir = workdir
        self._active = active
        self._exit_stack = contextlib.ExitStack()
        self._local_folder = self._exit_stack.enter_context(buckets.scratch(workdir))
        self.board_folder = self._local_folder / _TENSORBOARD_FOLDER
        self._last_flush_time = 0.0
        if not active:
            return
        earlier_lines = (
            json.dumps(row) + "\n" for row in read_log(workdir) if row["step"] <= start
        )
        write_atomically(self._local_folder / METRICS_FILE, "".join(earlier_lines))
        self._exit_stack.callback(self._upload)
        with explaining_write_errors(self._local_folder):
            self.board_folder.mkdir(exist_ok=True)
            self._events_writer = EventsWriter(
                str(self.board_folder / "events"), f".{time.time_ns()}"
            )
            self._exit_stack.callback(self._events_writer.close)
            self._file = self._exit_stack.enter_context(
                (self._local_folder / METRICS_FILE).open("a", buffering=1)
            )
            # This event makes TensorBoard drop its existing events after step `start`.
            self._write_event(start + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, values: Mapping[str, float]) -> None:
        if self._active:
            with explaining_write_errors(self._local_folder):
                self._file.write(json.dumps({"step": step, **values}) + "\n")
                for name, value in values.items():
                    self._write_event(step, summary=scalar(name, value))
                # Flushing waits for the disk, so it is not done for every row.
                if time.monotonic() > self._last_flush_time + _FLUSH_SECONDS:
                    self._events_writer.flush()
                    self._last_flush_time = time.monotonic()

    def flush(self) -> None:
        """Writes the log through to the disk, and uploads it if the workdir is in a bucket.

        Call this before saving a checkpoint, which must never be ahead of the log.
        """
        if self._active:
            with explaining_write_errors(self._local_folder):
                os.fsync(self._file.fileno())
                self._events_writer.flush()
            self._upload()

    def close(self) -> None:
        with explaining_write_errors(self._local_folder):
            self._exit_stack.close()

    def _write_event(self, step: int, **content: Any) -> None:
        self._events_writer.write_event(Event(wall_time=time.time(), step=step, **content))

    def _upload(self) -> None:
        buckets.upload(self._local_folder, self._workdir)


def read_log(workdir: Location) -> list[dict[str, Any]]:
    """Returns the rows of a workdir's metrics.jsonl, skipping incomplete lines."""
    rows = []
    path = workdir / METRICS_FILE
    for line in path.read_bytes().splitlines() if path.exists() else ():
        # A line may still be being written, or have been truncated by a kill or a full disk.
        with contextlib.suppress(ValueError):
            rows.append(json.loads(line))
    return rows
