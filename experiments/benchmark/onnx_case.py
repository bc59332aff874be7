"""The `onnx_text` case: `text` as ONNX, and RapidOCR's recogniser, on one image at a time."""

import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from experiments.benchmark.side import Side


def ours(count: int) -> Side:
    from cond_attention.shipping.onnx_export import ONNX_FILE, write_onnx
    from cond_attention.storage.models import read_model
    from experiments.strips import strip

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        write_onnx(Path(folder), *read_model("text"))
        session = onnxruntime.InferenceSession(Path(folder, ONNX_FILE), options)
    images = [np.asarray(strip(np.random.default_rng(seed))[0]) for seed in range(count)]
    each = itertools.cycle(images)
    return Side({"ours": lambda: bool(session.run(None, {"image": next(each)}))}, given=images)


def peer(images: list[np.ndarray]) -> Side:
    from experiments.checks.other_readers import rapid_recogniser

    read, each = rapid_recogniser(), itertools.cycle(images)
    return Side({"RapidOCR": lambda: len([read(next(each))])})
