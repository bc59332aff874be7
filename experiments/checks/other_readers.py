"""Scores and times our readers beside RapidOCR and Tesseract, on crops or on whole images.

    python -m experiments.checks.other_readers DATA... [--model=MODEL]... [--whole | --lines]

It needs `pip install rapidocr onnxruntime`, and the `tesseract` command with its English model.
Each reader reads every test image from its file, one at a time, on the cores that this process has.
"""

import argparse
import functools
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

import cond_attention
from cond_attention.reading.metrics.regions import word_f1
from cond_attention.reading.metrics.texts import deployment_scores
from cond_attention.runtime.console import say
from cond_attention.runtime.process import tune_for_jax
from cond_attention.storage.models import read_model

_LONGEST = 9, 16, 25  # The longest label in each range of lengths but the last.


class Contender(NamedTuple):
    """One of the readers that are compared."""

    name: str
    size: int  # The size of the weights, in bytes.
    read: Callable[[Sequence[str]], list[str]]  # Returns the text of each image file.


def ours(name: str) -> Contender:
    """Loads one of this package's readers, by its name or path."""
    model = cond_attention.load(name)
    size = sum(array.nbytes for array in read_model(name)[1].values())
    return Contender(name, size, lambda files: [model.predict(file)[0].text for file in files])


def rapid_engine() -> Any:
    """Returns RapidOCR with its bundled models, on the cores that this process has."""
    import rapidocr

    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": len(os.sched_getaffinity(0))}
    return rapidocr.RapidOCR(params={"Global.log_level": "error"} | threads)


def rapid_recogniser() -> Callable[[Any], str]:
    """Returns a function that reads an image file or array with RapidOCR's recogniser alone."""
    read = functools.partial(rapid_engine(), use_det=False, use_cls=False, text_score=0.0)
    return lambda image: "".join(read(image).txts or ())


def rapid_ocr(whole: bool) -> Contender:
    folder = Path(str(resources.files("rapidocr")), "models")
    size = sum(file.stat().st_size for file in folder.glob("*.onnx" if whole else "*_rec_*.onnx"))
    engine = rapid_engine()
    read = (lambda file: "\n".join(engine(file).txts or ())) if whole else rapid_recogniser()
    return Contender("RapidOCR", size, lambda files: list(map(read, files)))


def tesseract(whole: bool) -> Contender:
    def run(*arguments: str) -> str:
        env = os.environ | {"OMP_THREAD_LIMIT": "1"}  # On one word, more threads are slower.
        command = ["tesseract", *arguments]
        return subprocess.check_output(command, env=env, text=True, stderr=subprocess.DEVNULL)

    def read(files: Sequence[str]) -> list[str]:
        """Reads all the files in one Tesseract process, as pages or as single lines."""
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as file_list:
            print(*files, sep="\n", file=file_list, flush=True)
            pages = run(file_list.name, "-", "--psm", "3" if whole else "7").split("\f")
            return [page.strip() for page in pages]

    [folder] = re.findall(r'"(.*)"', run("--list-langs"))
    name = run("--version").splitlines()[0].capitalize()
    return Contender(name, Path(folder, "eng.traineddata").stat().st_size, read)


def alnum_accuracy(texts: Sequence[str], labels: Sequence[str]) -> str:
    return f"{deployment_scores(texts, labels, [1.0] * len(labels))['alnum_accuracy']:.1%}"


def matched_words(texts: Sequence[str], labels: Sequence[str]) -> str:
    return f"{word_f1(texts, labels):.1%}"


def errors_by_length(texts: Sequence[str], labels: Sequence[str]) -> str:
    """Returns the character error rate, ignoring case and spaces, for each range of lengths."""
    edits, lengths = np.zeros((2, len(_LONGEST) + 1))
    for text, label in zip(texts, labels, strict=True):
        group = np.searchsorted(_LONGEST, len(label))
        found, true = ("".join(x.upper().split()) for x in (text, label))
        edits[group] += Levenshtein.distance(found, true)
        lengths[group] += len(true)
    return ", ".join(f"{rate:.1%}" for rate in edits / lengths)


def _clocks() -> np.ndarray:
    """Returns the time, and the CPU time of this process and its finished children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument(
        "--model", action="append", default=["text"], help="another of our models to compare"
    )
    parser.add_argument("--whole", action="store_true", help="score word_f1 on whole images")
    parser.add_argument("--lines", action="store_true", help="score character errors by length")
    args = parser.parse_args()
    score = matched_words if args.whole else errors_by_length if args.lines else alnum_accuracy
    tune_for_jax()
    datasets = [
        list(cond_attention.load("text").open_split(path, "test").records()) for path in args.data
    ]
    say(f"| reader | {' | '.join(path.name for path in args.data)} | ms an image | CPU ms | MB |")
    say("|---" * (len(datasets) + 4) + "|")
    for name, size, read in (*map(ours, args.model), rapid_ocr(args.whole), tesseract(args.whole)):
        cells = []
        seconds = np.zeros(2)
        for records in datasets:
            files = [record.origin for record in records]
            labels = [record.texts[0] for record in records]
            read(files[:3])  # Warm up before timing.
            start = _clocks()
            texts = read(files)
            seconds += _clocks() - start
            cells.append(score(texts, labels))
        wall_ms, cpu_ms = 1000 * seconds / sum(map(len, datasets))
        say(f"| {name} | {' | '.join(cells)} | {wall_ms:.1f} | {cpu_ms:.1f} | {size / 1e6:.1f} |")


if __name__ == "__main__":
    main()
