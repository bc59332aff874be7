"""Scores and times our readers beside RapidOCR's recogniser and Tesseract, on cropped text.

    python -m experiments.checks.other_readers DATA... [--model=MODEL]...

It needs `pip install rapidocr onnxruntime` and the `tesseract` command, with English.
Each reads every test image from its file, one at a time, on the cores that it is given.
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
    name: str
    size: int  # Of its weights, in bytes.
    read: Callable[[Sequence[str]], list[str]]


def ours(name: str) -> Contender:
    model, size = cond_attention.load(name), sum(x.nbytes for x in read_model(name)[1].values())
    return Contender(name, size, lambda files: [model.predict(x)[0].text for x in files])


def rapid_recogniser() -> Callable[[Any], str]:
    """Of a file or an array. Its package holds its weights."""
    import rapidocr

    settings = {"Global.log_level": "error", "Global.text_score": 0.0}
    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": len(os.sched_getaffinity(0))}
    engine: Any = rapidocr.RapidOCR(params=settings | threads)
    return lambda image: "".join(engine(image, use_det=False, use_cls=False).txts or ())


def rapid_ocr() -> Contender:
    [weights] = Path(str(resources.files("rapidocr"))).glob("models/*_rec_*.onnx")
    name, read = f"RapidOCR ({weights.stem})", rapid_recogniser()
    return Contender(name, weights.stat().st_size, lambda files: list(map(read, files)))


def tesseract() -> Contender:
    def run(*words: str) -> str:
        env = os.environ | {"OMP_THREAD_LIMIT": "1"}  # Its threads only slow it on a word.
        command = ["tesseract", *words]
        return subprocess.check_output(command, env=env, text=True, stderr=subprocess.DEVNULL)

    def read(files: Sequence[str]) -> list[str]:
        """In one process, each as a line of text."""
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as listed:
            print(*files, sep="\n", file=listed, flush=True)
            return [x.strip() for x in run(listed.name, "-", "--psm", "7").split("\f")]

    [folder] = re.findall(r'"(.*)"', run("--list-langs"))
    name = run("--version").splitlines()[0].capitalize()
    return Contender(name, Path(folder, "eng.traineddata").stat().st_size, read)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--model", action="append", default=["text"], help="another of ours")
    args = parser.parse_args()
    tune_for_jax()
    sets = [list(cond_attention.load("text").open_split(x, "test").records()) for x in args.data]
    say(f"| reader | {' | '.join(x.name for x in args.data)} | ms an image | MB |")
    say("|---" * (len(sets) + 3) + "|")
    for name, size, read in (*map(ours, args.model), rapid_ocr(), tesseract()):
        cells, seconds = [], 0.0
        for records in sets:
            files, labels = [x.origin for x in records], [x.texts[0] for x in records]
            read(files[:3])
            start, texts = time.perf_counter(), read(files)
            seconds += time.perf_counter() - start
            scores = deployment_scores(texts, labels, [1.0] * len(labels))
            cells.append(f"{scores['alnum_accuracy']:.1%}")
        each = 1000 * seconds / sum(map(len, sets))
        say(f"| {name} | {' | '.join(cells)} | {each:.1f} | {size / 1e6:.1f} |")


if __name__ == "__main__":
    main()
