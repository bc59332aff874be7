"""Times how long `cond-attention label` takes to open a folder, and to go to the next image.

    python -m experiments.checks.labelling_speed FOLDER

It makes the calls that the page makes, and accepts every proposal. It works on links to FOLDER's
images in a temporary folder, with a copy of any labels.csv, so FOLDER is not changed.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np

from cond_attention.runtime.console import say

_NUM_IMAGES = 100
_SECONDS_TO_LOOK = 0.5


def _call(address: str, name: str, /, **request: Any) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{address}label/{name}", json.dumps(request).encode()) as response:
        return json.load(response)


def _label_some(address: str, start: float) -> None:
    """Prints the time from `start` to the first image, and then the times of the two calls."""
    item = _call(address, "next", tab="", taken=[])["item"]
    say(f"The first image came after {time.monotonic() - start:.1f} s.")
    times = []
    for _ in range(_NUM_IMAGES):
        time.sleep(_SECONDS_TO_LOOK)
        pressed = time.monotonic()
        _call(address, "save", name=item["name"], entries=item["entries"], shown=item["shown"])
        saved = time.monotonic()
        item = _call(address, "next", tab="", taken=[])["item"]
        times.append((saved - pressed, time.monotonic() - saved))
    steps = "Saving, which the user waits for", "Fetching, which the page does in advance"
    for step, seconds in zip(steps, np.transpose(times), strict=True):
        median, slow, slowest = 1000 * np.percentile(seconds, (50, 95, 100))
        say(f"{step}: median {median:.0f} ms, 95% within {slow:.0f} ms, at most {slowest:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    source = parser.parse_args().folder.resolve()
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        folder = Path(scratch, "images")
        shutil.copytree(
            source, folder, copy_function=os.link, ignore=shutil.ignore_patterns("*.csv", ".*")
        )
        if (source / "labels.csv").exists():
            shutil.copy(source / "labels.csv", folder)
        program = Path(sys.executable).with_name("cond-attention")
        command = [str(program), "label", str(folder), "--port=0"]
        start = time.monotonic()
        with subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, text=True) as server:
            try:
                addresses = (re.search(r"http://\S+", line) for line in server.stdout or ())
                _label_some(next(filter(None, addresses))[0], start)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
