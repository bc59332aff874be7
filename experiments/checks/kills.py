"""Stops runs at random moments, resumes them, and compares each with an uninterrupted run.

    python -m experiments.checks.kills [--kills=20] [--hosts=1] [--seed=0]

Each run trains a tiny three-stage captioner, and can be stopped at any point from data preparation
to the final attention pictures. With --hosts, each host is a process on this machine, and one of
them gets the signal.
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
    "data.rendered": 828,  # This gives four shards, and 69 images to score (32 + 32 + 5).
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
# The command line, with Ctrl-C enabled. A process that starts in the background would ignore it.
_CLI_PROGRAM = """
import signal, sys, cond_attention.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(cond_attention.cli.main())
"""


def start(
    commands: Sequence[Sequence[str]], environment: Mapping[str, str]
) -> list["subprocess.Popen[bytes]"]:
    """Starts a `cond-attention` process for each command, and returns the processes.

    Several processes form one multi-host job over loopback. Each writes its output to a file in the
    folder `environment["LOGS"]`, and has that file's path as its `log` attribute.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    # The empty PATH keeps the processes from finding Java.
    variables = os.environ | {"PATH": "", "JAX_PLATFORMS": "cpu"} | dict(environment)
    jobs = []
    for index, command in enumerate(commands):
        cluster = [f"--coordinator={address}", f"--num-processes={len(commands)}"]
        flags = [*cluster, f"--process-id={index}"] if len(commands) > 1 else []
        with tempfile.NamedTemporaryFile(dir=environment["LOGS"], delete=False) as log:
            job = subprocess.Popen(
                [sys.executable, "-c", _CLI_PROGRAM, *command, *flags],
                env=variables,
                stdout=log,
                stderr=log,
            )
        job.log = Path(log.name)  # type: ignore[attr-defined]
        jobs.append(job)
    return jobs


def outcome(run: Path) -> tuple[Any, ...]:
    """Returns a run's final checkpoint steps and checksums, its log without timings, and scores."""
    folders = Workdir(run).latest, Workdir(run).best
    newest = [folder.newest() for folder in folders]
    checksums = [(saved.step, saved.info["checksum"]) for saved in newest if saved]
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    rows = [row | {"images_per_second": 0, "data_wait": 0} for row in rows]
    return checksums, rows, (run / "scores.json").read_text()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--kills", 20), ("--hosts", 1), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    root = Path(tempfile.mkdtemp(prefix="kills_"))
    print(f"Runs and logs: {root}")

    def attempt(name: str, limit: float | None = None) -> bool:
        """Starts or resumes a run, and returns whether it finished.

        The run gets a signal if it is still going `limit` seconds after it has printed its backend.
        Python's start-up therefore does not count.
        """
        environment = {"TFDS_DATA_DIR": root / name / "data", "XDG_CACHE_HOME": root, "LOGS": root}
        command = ["train", *FLAGS, f"--workdir={root / name}"]
        jobs: Any = start([command] * args.hosts, {k: str(v) for k, v in environment.items()})
        while jobs[0].poll() is None and b"Backend" not in jobs[0].log.read_bytes():
            time.sleep(0.02)
        try:
            if (status := jobs[0].wait(limit)) != 0:
                sys.exit(f"{name} ended with status {status}; see {jobs[0].log}")
            return not any(job.wait() for job in jobs)
        except subprocess.TimeoutExpired:
            sent = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            rng.choice(jobs).send_signal(sent)
            statuses = [job.wait() for job in jobs]
            saved = Workdir(root / name).latest.steps()
            print(f"{name}: {sent.name} after {limit:.1f} s, statuses {statuses}, saved {saved}")
            return False

    attempt("compiling")  # This fills the compilation cache before the next run is timed.
    began = time.monotonic()
    attempt("whole")
    seconds = time.monotonic() - began
    expected = outcome(root / "whole")
    kills = runs = diverged = 0
    while kills < args.kills:
        runs += 1
        name = f"run{runs}"
        while not attempt(name, rng.uniform(0, seconds / 2) if kills < args.kills else None):
            kills += 1
        diverged += outcome(root / name) != expected
    print(f"{kills} kills in {runs} runs: {diverged} lost or diverged")
    return int(diverged > 0)


if __name__ == "__main__":
    sys.exit(main())
