"""Scores and times our readers beside RapidOCR's recogniser and Tesseract, on cropped text.

    python -m experiments.checks.other_readers DATA... [--model=MODEL]...

It needs `pip install rapidocr onnxruntime`, and the `tesseract` command with its English model.
Each reader reads every test image from its file, one at a time, on the cores that this process has.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import cond_attention
from cond_attention.reading.metrics.texts import deployment_scores
from cond_attention.runtime.console import say
from cond_attention.runtime.process import tune_for_jax
from cond_attention.storage.models import read_model


class Contender(NamedTuple):
    """One of the readers that are compared."""

    name: str
    size: int  # The size of the weights, in bytes.
    read: Callable[[Sequence[str]], list[str]]  # Returns the text of each image file.


def ours(name: str) -> Contender:
    """Loads one of this package's readers, by its name or path."""
    model = cond_attention.load(name)
    _, weights = read_model(name)
    size = sum(array.nbytes for array in weights.values())
    return Contender(name, size, lambda files: [model.predict(file)[0].text for file in files])


def rapid_recogniser() -> Callable[[Any], str]:
    """Returns a function that reads an image file or array with RapidOCR's bundled recogniser."""
    import rapidocr

    settings = {"Global.log_level": "error", "Global.text_score": 0.0}
    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": len(os.sched_getaffinity(0))}
    engine: Any = rapidocr.RapidOCR(params=settings | threads)
    return lambda image: "".join(engine(image, use_det=False, use_cls=False).txts or ())


def rapid_ocr() -> Contender:
    [weights] = Path(str(resources.files("rapidocr"))).glob("models/*_rec_*.onnx")
    name = f"RapidOCR ({weights.stem})"
    read = rapid_recogniser()
    return Contender(name, weights.stat().st_size, lambda files: list(map(read, files)))


def tesseract() -> Contender:
    def run(*arguments: str) -> str:
        env = os.environ | {"OMP_THREAD_LIMIT": "1"}  # On one word, more threads are slower.
        command = ["tesseract", *arguments]
        return subprocess.check_output(command, env=env, text=True, stderr=subprocess.DEVNULL)

    def read(files: Sequence[str]) -> list[str]:
        """Reads all the files in one Tesseract process, treating each as a single line of text."""
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as file_list:
            print(*files, sep="\n", file=file_list, flush=True)
            return [page.strip() for page in run(file_list.name, "-", "--psm", "7").split("\f")]

    [folder] = re.findall(r'"(.*)"', run("--list-langs"))
    name = run("--version").splitlines()[0].capitalize()
    return Contender(name, Path(folder, "eng.traineddata").stat().st_size, read)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument(
        "--model", action="append", default=["text"], help="another of our models to compare"
    )
    args = parser.parse_args()
    tune_for_jax()
    datasets = [
        list(cond_attention.load("text").open_split(path, "test").records()) for path in args.data
    ]
    say(f"| reader | {' | '.join(path.name for path in args.data)} | ms an image | MB |")
    say("|---" * (len(datasets) + 3) + "|")
    for name, size, read in (*map(ours, args.model), rapid_ocr(), tesseract()):
        cells = []
        seconds = 0.0
        for records in datasets:
            files = [record.origin for record in records]
            labels = [record.texts[0] for record in records]
            read(files[:3])  # Warm up before timing.
            start = time.perf_counter()
            texts = read(files)
            seconds += time.perf_counter() - start
            scores = deployment_scores(texts, labels, [1.0] * len(labels))
            cells.append(f"{scores['alnum_accuracy']:.1%}")
        ms_per_image = 1000 * seconds / sum(map(len, datasets))
        say(f"| {name} | {' | '.join(cells)} | {ms_per_image:.1f} | {size / 1e6:.1f} |")


if __name__ == "__main__":
    main()
