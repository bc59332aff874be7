"""Exports a model as model.onnx, after checking that the file gives the package's own answers."""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime

from cond_attention.engine.predictor import Predictor
from cond_attention.errors import InputError
from cond_attention.inference.model import model_from_weights
from cond_attention.inference.prediction import Prediction, predictions
from cond_attention.reading.datasets.rendered import house_number
from cond_attention.runtime.console import say
from cond_attention.settings.config import with_changes
from cond_attention.shipping.onnx_branches import joined
from cond_attention.shipping.onnx_program import program
from cond_attention.storage.files import Location, write_atomically
from cond_attention.storage.spec import Spec
from cond_attention.storage.terms import terms_text
from cond_attention.storage.trees import NamedArrays
from cond_attention.tasks import task_for

ONNX_FILE = "model.onnx"
# The file is checked on this many synthetic images. It need not agree with the package on all of
# them, because rounding may move a crop by a pixel or break a near tie.
_TEST_IMAGES = 16
_MIN_AGREEING = 11


def write_onnx(folder: Location, spec: Spec, weights: NamedArrays) -> None:
    """Converts a model to ONNX in float32, checks the result, and writes it to the folder."""
    if (folder / ONNX_FILE).exists():
        raise InputError(f"{folder} already holds a {ONNX_FILE}; remove it or name a new folder.")
    overrides = {"dtype": "float32"} | dict(task_for(spec.config).exporter.onnx_settings)
    model = model_from_weights(
        spec._replace(config=with_changes(spec.config, overrides)), weights, "this model"
    )
    # The warnings of onnx_ir are meant for the converter's developers.
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)
    # The converter does not support device meshes, so the variables are moved to a single device.
    model.predictor.variables = jax.device_put(jax.device_get(model.predictor.variables))
    try:
        branches = model.predictor.for_export()
        # Unrolled loops run faster, but would make a graph with several branches very large.
        graphs = {
            aspect: _simplified(program(x, unroll=len(branches) == 1))
            for aspect, x in branches.items()
        }
        graph = joined(graphs, [*spec.vocabulary, ""])
        onnx.helper.set_model_props(graph, {"terms": terms_text(spec.terms)} if spec.terms else {})
        content = graph.SerializeToString()
        _check(content, branches)
    except ImportError:  # The converter imports most of its libraries lazily.
        raise
    except Exception as error:  # The converter's and the runtime's errors have no common class.
        reason = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise InputError(
            f"This {spec.config.model.name} cannot be converted to ONNX: {reason}. "
            "Use it through this package."
        ) from error
    write_atomically(folder / ONNX_FILE, content)
    if len(branches) > 1:
        say(f"{ONNX_FILE} reads an upright crop of one line. Only the package finds or turns text.")


def _session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Log only fatal errors, since failures are raised anyway.
    return options


def _simplified(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the graph with its constants folded, so that it loads quickly.

    ONNX Runtime does the folding at its basic level, which uses only standard operators.
    """
    # This einsum is a dense layer over spatial positions, which runs faster as a MatMul.
    for node in graph.graph.node:
        if node.op_type == "Einsum" and node.attribute[0].s == b"abc,cd->abd":
            node.op_type = "MatMul"
            del node.attribute[:]
    options = _session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, ONNX_FILE)
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
        folded = onnx.load(path)
    del folded.opset_import[:]  # The runtime lists every domain that it knows, even unused ones.
    folded.opset_import.extend(graph.opset_import)
    return folded


def _check(content: bytes, branches: Mapping[float, Predictor]) -> None:
    """Runs the ONNX file on synthetic images, and raises an error if too few match the model."""
    # ONNX Runtime 1.24 can open a graph with branches only from a file.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, ONNX_FILE)
        path.write_bytes(content)
        session = onnxruntime.InferenceSession(path, _session_options(), ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    agreeing = 0
    for seed in range(_TEST_IMAGES):
        image = np.asarray(house_number("", np.random.default_rng(seed)).picture("none"))
        image = np.tile(image, (1, 1 + seed // 4 * (len(branches) // 2), 1))
        model = next(x for aspect, x in branches.items() if image.shape[1] / len(image) <= aspect)
        outputs = dict(zip(names, session.run(None, {"image": image}), strict=True))
        agreeing += agrees(outputs, *predictions(model, [image]))
    if agreeing < _MIN_AGREEING:
        raise InputError(
            f"it answered as the package does on only {agreeing} of {_TEST_IMAGES} images"
        )


def agrees(outputs: dict[str, np.ndarray], expected: Prediction) -> bool:
    """Returns whether the ONNX file's outputs match a prediction, apart from rounding."""
    texts = [token.text for token in expected.tokens]
    probabilities = [token.probability for token in expected.tokens]
    pairs = [(outputs["probabilities"], np.array(probabilities))]
    pairs += [(outputs[f"attention_{name}"], maps) for name, maps in expected.attention.items()]
    return (
        list(filter(None, outputs["tokens"])) == texts
        and np.allclose(outputs["confidence"], expected.confidence, atol=0.01)
        and all(
            np.allclose(actual[: len(texts)], reference, rtol=0.02, atol=1e-3)
            for actual, reference in pairs
        )
        and np.allclose(outputs.get("box", 0), expected.box or 0, atol=0.5)
    )
