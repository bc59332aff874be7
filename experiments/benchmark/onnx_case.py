"""Both sides of the `onnx_text` case, which reads one image at a time under ONNX Runtime."""

import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from experiments.benchmark.side import Side


def ours(count: int) -> Side:
    """Exports the `text` model as ONNX, and returns a side that reads `count` synthetic images."""
    from cond_attention.shipping.onnx_export import ONNX_FILE, write_onnx
    from cond_attention.storage.models import read_model
    from experiments.strips import strip

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        write_onnx(Path(folder), *read_model("text"))
        session = onnxruntime.InferenceSession(Path(folder, ONNX_FILE), options)
    images = [np.asarray(strip(np.random.default_rng(seed))[0]) for seed in range(count)]
    image_cycle = itertools.cycle(images)

    def run() -> int:
        session.run(None, {"image": next(image_cycle)})
        return 1

    return Side({"ours": run}, given=images)


def peer(images: list[np.ndarray]) -> Side:
    """Returns a side that reads the same images with RapidOCR's recogniser."""
    from experiments.checks.other_readers import rapid_recogniser

    read = rapid_recogniser()
    image_cycle = itertools.cycle(images)

    def run() -> int:
        read(next(image_cycle))
        return 1

    return Side({"RapidOCR": run})
