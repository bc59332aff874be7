"""Training curves, written to metrics.jsonl and for TensorBoard."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from cond_attention.storage.files import write_atomically

Log = Callable[[int, Mapping[str, float]], None]


@contextlib.contextmanager
def metric_log(workdir: Path, start: int) -> Iterator[Log]:
    """Yields a function that writes one row. Rows after `start` are dropped: they will recur."""
    path = workdir / "metrics.jsonl"
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    write_atomically(path, b"".join(line for line in lines if _is_kept(line, start)))
    board = SummaryWriter(str(workdir / "tensorboard"), purge_step=start + 1, flush_secs=10)
    with board, path.open("a", buffering=1) as file:

        def log(step: int, values: Mapping[str, float]) -> None:
            file.write(json.dumps({"step": step, **values}) + "\n")
            for name, value in values.items():
                board.add_scalar(name, value, step)

        yield log


def _is_kept(line: bytes, start: int) -> bool:
    try:
        return line.endswith(b"\n") and json.loads(line)["step"] <= start
    except ValueError:  # Cut short by a kill or a full disk.
        return False
