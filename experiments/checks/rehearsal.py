"""Takes a full-size stand-in for SVHN or COCO through preparation, kills, resumes and scoring.

    python -m experiments.checks.rehearsal {svhn,coco} FOLDER [--share=0.01] [--config.KEY=VALUE ...]

It prints each stage's time, its peak memory over all processes, and the disk in use at its end.
The model is tiny. FOLDER needs 15 GB for SVHN and 67 GB for COCO, and keeps the archives for
another rehearsal. Memory is Linux's proportional set size.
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
_TINY = {
    "svhn": "widths=8,8,16,16 depths=1,1,1,1 pools=2,2,2,2 attend=conv2_1,conv3_1 hidden=16",
    "coco": "hidden=32 project=True",
}
_FLAGS = {
    "svhn": "=configs/svhn_att2.py",
    "coco": "=configs/coco_cond.py .encoder.name=tiny .encoder.weights=random "
    ".data.height=112 .data.width=112",
}
# What a run prints as each stage begins.
_SIGNS = {
    "Unpacking": "unpack",
    "Checking": "check the files",
    "Preparing": "prepare",
    "Images:": "read the labels, start the model",
    "Caching": "cache pixels",
    "Compiling": "train and validate",
}
_SIGN = re.compile("|".join(_SIGNS))


class Rehearsal:
    def __init__(self, folder: Path, flags: list[str]) -> None:
        self.folder, self._flags = folder, [*flags, f"--workdir={folder / 'run'}"]
        self.rows: list[str] = []

    def run(self, title: str, kill_when: Callable[[], bool] = lambda: False) -> str:
        """Runs the training command, and returns what it printed."""
        places = {"TFDS_DATA_DIR": "prepared", "COND_ATTENTION_SCRATCH": "machine"}
        places["XDG_CACHE_HOME"] = "machine"
        environment = os.environ | {k: str(self.folder / v) for k, v in places.items()}
        command, log = [sys.executable, "-m", "experiments.main", *self._flags], self.folder / "log"
        with log.open("w") as file:
            job = psutil.Popen(command, env=environment, stdout=file, stderr=file)
        stages: dict[str, list[float]] = {}
        since, killed, free = time.monotonic(), False, shutil.disk_usage(self.folder).free
        start = _disk(self.folder)
        while job.poll() is None:
            stage = stages.setdefault(_stage(log.read_text(errors="replace")), [0, 0, 0])
            memory = _memory(job)
            if killed := kill_when():
                job.kill()
            time.sleep(0.25)
            seconds, since = time.monotonic() - since, time.monotonic()
            disk = start + free - shutil.disk_usage(self.folder).free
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


def _stage(log: str) -> str:
    if f"Step {_STEPS}," in log or f"from step {_STEPS}" in log:
        return "score and draw"
    signs = _SIGN.findall(log)
    return _SIGNS[signs[-1]] if signs else "start"


def _memory(job: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):  # One of them has just ended.
        for process in [job, *job.children(recursive=True)]:
            total += process.memory_full_info().pss
    return total


def _disk(folder: Path) -> int:
    return 1024 * int(subprocess.check_output(["du", "-sk", folder]).split()[0])


def rehearse(name: str, folder: Path, share: float, overrides: list[str]) -> str:
    raw = folder / f"{name}_{share}"
    if not raw.exists():
        (partial := folder / "partial").mkdir(parents=True, exist_ok=True)
        getattr(stand_ins, f"write_{name}")(partial, share)
        partial.rename(raw)
    for made in ("prepared", "machine", "run"):
        shutil.rmtree(folder / made, ignore_errors=True)
    flags = [*_FLAGS[name].split(), *(f".model.{key}" for key in _TINY[name].split())]
    flags += [f".data.path={raw}", f".train.steps={_STEPS}", ".train.checkpoint_every=10"]
    rehearsal = Rehearsal(folder, [f"--config{flag}" for flag in flags] + overrides)

    def found(pattern: str, count: float) -> Callable[[], bool]:
        return lambda: len(list(folder.glob(pattern))) >= max(count, 1)

    rehearsal.run("Killed while preparing", found("prepared/*/unfinished/*.json", 100 * share))
    rehearsal.run("Killed while training", found("run/checkpoints/latest/*/commit_success.txt", 1))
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
    parser.add_argument("name", choices=list(_TINY))
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--share", type=float, default=1.0, help="of the real counts")
    args, overrides = parser.parse_known_args()
    folder = args.folder.expanduser().resolve() / f"rehearsal_{args.name}"  # All in it is ours.
    print(rehearse(args.name, folder, args.share, overrides))


if __name__ == "__main__":
    main()
