"""Stops runs at random moments, resumes them, and compares each with an uninterrupted run.

    python -m experiments.checks.kills [--kills=20] [--hosts=1] [--seed=0]

The run is a tiny three-stage captioner, from the preparation of its data to its pictures. With
several hosts, which are processes on this machine, one of them gets the signal.
"""

import argparse
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cond_attention.storage.workdir import Workdir

SETTINGS = {
    "encoder.name": "tiny",
    "encoder.weights": "random",
    "data.rendered": 828,  # Four shards of features, and 69 images to score: 32, 32 and 5.
    "data.height": 24,
    "data.width": 24,
    "data.trim": 1,
    "data.max_words": 8,
    "model.hidden": 16,
    "train.batch_size": 8,
    "train.steps": 240,
    "train.log_every": 7,
    "train.eval_every": 30,
    "train.checkpoint_every": 10,
}
FLAGS = ["--config=coco_text_sentence", *(f"--config.{k}={v}" for k, v in SETTINGS.items())]
# A process that is started in the background would ignore Ctrl-C.
_PROGRAM = """
import signal, sys, cond_attention.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(cond_attention.cli.main())
"""


def start(
    commands: Sequence[Sequence[str]], environment: Mapping[str, str]
) -> list["subprocess.Popen[bytes]"]:
    """One process for each command, joined on loopback if there are several."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    jobs = []
    for index, command in enumerate(commands):
        cluster = [f"--coordinator={address}", f"--num-processes={len(commands)}"]
        flags = [*cluster, f"--process-id={index}"] * (len(commands) > 1)
        with tempfile.NamedTemporaryFile(dir=environment["LOGS"], delete=False) as log:
            job = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *command, *flags],
                env=os.environ
                | {"PATH": "", "JAX_PLATFORMS": "cpu"}
                | dict(environment),  # No Java.
                stdout=log,
                stderr=log,
            )
        job.log = Path(log.name)  # type: ignore[attr-defined]
        jobs.append(job)
    return jobs


def outcome(run: Path) -> tuple[Any, ...]:
    """All that a run leaves, but for its timings."""
    folders = Workdir(run).latest, Workdir(run).best
    ends = [(end.step, end.info["checksum"]) for folder in folders if (end := folder.newest())]
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    rows = [row | {"images_per_second": 0, "data_wait": 0} for row in rows]
    return ends, rows, (run / "scores.json").read_text()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--kills", 20), ("--hosts", 1), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    rng, root = random.Random(args.seed), Path(tempfile.mkdtemp(prefix="kills_"))
    print(f"Runs and logs: {root}")

    def attempt(name: str, limit: float | None = None) -> bool:
        """Whether the run finished. The limit counts from the end of Python's start-up."""
        places = {"TFDS_DATA_DIR": root / name / "data", "XDG_CACHE_HOME": root, "LOGS": root}
        command = ["train", *FLAGS, f"--workdir={root / name}"]
        jobs: Any = start([command] * args.hosts, {k: str(v) for k, v in places.items()})
        while jobs[0].poll() is None and b"Backend" not in jobs[0].log.read_bytes():
            time.sleep(0.02)
        try:
            if (status := jobs[0].wait(limit)) != 0:
                sys.exit(f"{name} ended with status {status}; see {jobs[0].log}")
            return not any(job.wait() for job in jobs)
        except subprocess.TimeoutExpired:
            number = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            rng.choice(jobs).send_signal(number)
            statuses, saved = [job.wait() for job in jobs], Workdir(root / name).latest.steps()
            print(f"{name}: {number.name} after {limit:.1f} s, statuses {statuses}, saved {saved}")
            return False

    attempt("compiling")
    began = time.monotonic()
    attempt("whole")
    seconds, wanted, kills, runs, diverged = (
        time.monotonic() - began,
        outcome(root / "whole"),
        0,
        0,
        0,
    )
    while kills < args.kills:
        runs += 1
        name = f"run{runs}"
        while not attempt(name, rng.uniform(0, seconds / 2) if kills < args.kills else None):
            kills += 1
        diverged += outcome(root / name) != wanted
    print(f"{kills} kills in {runs} runs: {diverged} lost or diverged")
    return int(diverged > 0)


if __name__ == "__main__":
    sys.exit(main())
