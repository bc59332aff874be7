"""Rehearses a run on a full-size synthetic SVHN or COCO: preparation, kills, resumes and scoring.

    python -m experiments.checks.rehearsal {svhn,coco} FOLDER [--share=0.01] [--config.KEY=VALUE]...

It prints each stage's time, its peak memory over all processes, and the disk space in use at its
end. Memory is Linux's proportional set size. The model is tiny. FOLDER needs 15 GB for SVHN and
67 GB for COCO, and keeps the archives for the next rehearsal.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from experiments.checks import stand_ins

_STEPS = 60
_TINY_MODEL = {
    "svhn": "widths=8,8,16,16 depths=1,1,1,1 pools=2,2,2,2 attend=conv2_1,conv3_1 hidden=16",
    "coco": "hidden=32 project=True",
}
# Each word becomes a flag when "--config" is put before it.
_FLAGS = {
    "svhn": "=configs/svhn_att2.py",
    "coco": "=configs/coco_cond.py .encoder.name=tiny .encoder.weights=random "
    ".data.height=112 .data.width=112",
}
# The message that a run prints as each stage begins, and that stage's name in the table.
_STAGE_BY_MESSAGE = {
    "Unpacking": "unpack",
    "Checking": "check the files",
    "Preparing": "prepare",
    "Images:": "read the labels, start the model",
    "Caching": "cache pixels",
    "Compiling": "train and validate",
}
_STAGE_MESSAGE = re.compile("|".join(_STAGE_BY_MESSAGE))


class Rehearsal:
    """Runs one training command several times, and collects a table row for each stage."""

    def __init__(self, folder: Path, flags: list[str]) -> None:
        self.folder = folder
        self._flags = [*flags, f"--workdir={folder / 'run'}"]
        self.rows: list[str] = []

    def run(self, title: str, kill_when: Callable[[], bool] = lambda: False) -> str:
        """Runs the command until it ends or `kill_when()` is true, and returns what it printed."""
        subfolders = {"TFDS_DATA_DIR": "prepared", "COND_ATTENTION_SCRATCH": "machine"}
        subfolders["XDG_CACHE_HOME"] = "machine"
        environment = os.environ | {k: str(self.folder / v) for k, v in subfolders.items()}
        command = [sys.executable, "-m", "experiments.main", *self._flags]
        log = self.folder / "log"
        with log.open("w") as file:
            job = psutil.Popen(command, env=environment, stdout=file, stderr=file)
        stages: dict[str, list[float]] = {}  # Each stage's seconds, peak memory and disk use.
        last_poll = time.monotonic()
        killed = False
        free_at_start = shutil.disk_usage(self.folder).free
        used_at_start = _disk_bytes(self.folder)
        while job.poll() is None:
            stage = stages.setdefault(_current_stage(log.read_text(errors="replace")), [0, 0, 0])
            memory = _memory_bytes(job)
            killed = kill_when()
            if killed:
                job.kill()
            time.sleep(0.25)
            seconds = time.monotonic() - last_poll
            last_poll = time.monotonic()
            disk = used_at_start + free_at_start - shutil.disk_usage(self.folder).free
            stage[:] = stage[0] + seconds, max(stage[1], memory), disk
        if job.returncode and not killed:
            sys.exit(f"{title} ended with status {job.returncode}; see {log}.")
        for name, (seconds, peak, used) in stages.items():
            self.rows.append(
                f"| {title} | {name} | {seconds:.0f} | {peak / 1e9:.2f} | {used / 1e9:.1f} |"
            )
            print(self.rows[-1], file=sys.stderr)
            title = ""
        return log.read_text(errors="replace")


def _current_stage(log: str) -> str:
    """Returns the name of the stage that a run is in, judging by its output so far."""
    if f"Step {_STEPS}," in log or f"from step {_STEPS}" in log:
        return "score and draw"
    messages = _STAGE_MESSAGE.findall(log)
    return _STAGE_BY_MESSAGE[messages[-1]] if messages else "start"


def _memory_bytes(job: psutil.Process) -> int:
    """Returns the total proportional set size of a process and its descendants."""
    total = 0
    with contextlib.suppress(psutil.Error):  # A process may end while it is being measured.
        for process in [job, *job.children(recursive=True)]:
            total += process.memory_full_info().pss
    return total


def _disk_bytes(folder: Path) -> int:
    return 1024 * int(subprocess.check_output(["du", "-sk", folder]).split()[0])


def rehearse(name: str, folder: Path, share: float, overrides: list[str]) -> str:
    """Rehearses the data set `name` at `share` of its real size, and returns a Markdown report."""
    raw = folder / f"{name}_{share}"
    if not raw.exists():
        partial = folder / "partial"
        partial.mkdir(parents=True, exist_ok=True)
        getattr(stand_ins, f"write_{name}")(partial, share)
        partial.rename(raw)
    for subfolder in ("prepared", "machine", "run"):
        shutil.rmtree(folder / subfolder, ignore_errors=True)
    flags = [*_FLAGS[name].split(), *(f".model.{key}" for key in _TINY_MODEL[name].split())]
    flags += [f".data.path={raw}", f".train.steps={_STEPS}", ".train.checkpoint_every=10"]
    rehearsal = Rehearsal(folder, [f"--config{flag}" for flag in flags] + overrides)

    def files_exist(pattern: str, count: float) -> Callable[[], bool]:
        """Returns a test of whether at least `count` files, and at least one, match the pattern."""
        return lambda: len(list(folder.glob(pattern))) >= max(count, 1)

    rehearsal.run(
        "Killed while preparing", files_exist("prepared/*/unfinished/*.json", 100 * share)
    )
    rehearsal.run(
        "Killed while training", files_exist("run/checkpoints/latest/*/commit_success.txt", 1)
    )
    resumed = rehearsal.run("Resumed to the end")
    scores = json.loads((folder / "run" / "scores.json").read_text())
    shutil.rmtree(folder / "machine")
    moved = rehearsal.run("On a new machine")
    if "Resuming" not in resumed or "Preparing" in resumed + moved:
        sys.exit("Work that was done was done again.")
    if stray := list(folder.rglob("*.partial")):
        sys.exit(f"{stray[0]} was left behind.")
    header = ["| run | stage | seconds | peak memory, GB | disk, GB |", "|---|---|---|---|---|"]
    counts = re.findall("Images: .*", resumed)[0]
    return "\n".join([*header, *rehearsal.rows, "", f"{counts}; {scores['examples']} scored."])


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m experiments.checks.rehearsal", description=__doc__
    )
    parser.add_argument("name", choices=list(_TINY_MODEL))
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--share", type=float, default=1.0, help="the fraction of the real data set's size"
    )
    args, overrides = parser.parse_known_args()
    # The rehearsal deletes files, so it works in a subfolder of its own.
    folder = args.folder.expanduser().resolve() / f"rehearsal_{args.name}"
    print(rehearse(args.name, folder, args.share, overrides))


if __name__ == "__main__":
    main()
