"""Writes model.onnx, once it has given the package's own answers."""

import logging
import tempfile
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime

from cond_attention.errors import InputError
from cond_attention.inference.model import Model, model_from_weights
from cond_attention.inference.prediction import Prediction, predictions
from cond_attention.reading.datasets.rendered import house_number
from cond_attention.settings.config import changed
from cond_attention.shipping.onnx_program import program
from cond_attention.storage.files import Location, write_atomically
from cond_attention.storage.spec import Spec
from cond_attention.storage.terms import terms_text
from cond_attention.storage.trees import NamedArrays
from cond_attention.tasks import task_for

ONNX_FILE = "model.onnx"
_SAMPLES, _AGREEING = 16, 11  # Rounding may move a crop by a pixel, or break a near tie.


def write_onnx(folder: Location, spec: Spec, weights: NamedArrays) -> None:
    if (folder / ONNX_FILE).exists():
        raise InputError(f"{folder} already holds a {ONNX_FILE}; remove it or name a new folder.")
    plain = {"dtype": "float32"} | dict(task_for(spec.config).exporter.onnx_settings)
    model = model_from_weights(
        spec._replace(config=changed(spec.config, plain)), weights, "this model"
    )
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # Its remarks are for the converter.
    # The converter knows no mesh.
    model.predictor.variables = jax.device_put(jax.device_get(model.predictor.variables))
    try:
        graph = program(model.predictor)
        onnx.helper.set_model_props(graph, {"terms": terms_text(spec.terms)} if spec.terms else {})
        content = _simplified(graph)
        _check(content, model)
    except ImportError:  # The converter imports most of its libraries only now.
        raise
    except Exception as error:  # The converter's and the runtime's have no common class.
        reason = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise InputError(
            f"This {spec.config.model.name} cannot be converted to ONNX: {reason}. "
            "Use it through this package."
        ) from error
    write_atomically(folder / ONNX_FILE, content)


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Failures are raised.
    return options


def _simplified(graph: onnx.ModelProto) -> bytes:
    """The runtime folds its constants once, into standard operators, so that it loads quickly."""
    for node in graph.graph.node:  # A dense layer over places, which is faster by its own name.
        if node.op_type == "Einsum" and node.attribute[0].s == b"abc,cd->abd":
            node.op_type = "MatMul"
            del node.attribute[:]
    options = _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(path := Path(folder, ONNX_FILE))
        onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
        folded = onnx.load(path)
    del folded.opset_import[:]  # It lists every domain that it knows.
    folded.opset_import.extend(graph.opset_import)
    return folded.SerializeToString()


def _check(content: bytes, model: Model) -> None:
    session = onnxruntime.InferenceSession(content, _options(), ["CPUExecutionProvider"])
    names, agreeing = [output.name for output in session.get_outputs()], 0
    for seed in range(_SAMPLES):
        image = np.asarray(house_number("", np.random.default_rng(seed)).picture("none"))
        found = dict(zip(names, session.run(None, {"image": image}), strict=True))
        agreeing += agrees(found, *predictions(model.predictor, [image]))
    if agreeing < _AGREEING:
        raise InputError(f"it answered as the package does on only {agreeing} of {_SAMPLES} images")


def agrees(found: dict[str, np.ndarray], wanted: Prediction) -> bool:
    texts, probabilities = [x.text for x in wanted.tokens], [x.probability for x in wanted.tokens]
    pairs = [(found["probabilities"], np.array(probabilities))]
    pairs += [(found[f"attention_{name}"], maps) for name, maps in wanted.attention.items()]
    return (
        list(filter(None, found["tokens"])) == texts
        and np.allclose(found["confidence"], wanted.confidence, atol=0.01)
        and all(np.allclose(ours[: len(texts)], theirs, 0.02, 1e-3) for ours, theirs in pairs)
        and np.allclose(found.get("box", 0), wanted.box or 0, atol=0.5)
    )
