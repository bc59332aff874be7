"""model.onnx under ONNX Runtime, against the package on images that export did not check."""

import json
import subprocess
import sys

import flax.linen as nn
import jax
import jax.extend
import numpy as np
import pytest
from helpers import ROOT, TINY, TINY_CAPTIONS, Tokens, configured, randomised, written
from ml_collections import ConfigDict
from PIL import Image

import cond_attention
from cond_attention.encoders.registry import build_encoder
from cond_attention.storage.exports import write_export
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import to_named
from cond_attention.tasks import task_for

jax2onnx = pytest.importorskip("jax2onnx", reason="needs the onnx extra: make test-onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.slow
NUMBER = Image.open(ROOT / "docs" / "number.png").convert("RGB")
SIZES = [NUMBER.size, (1, 1), (300, 19), (31, 200), (1100, 700)]
IMAGES = [np.asarray(NUMBER.resize(size)) for size in SIZES]
READER = TINY | {"data.alphabet": "aé京", "data.max_length": 3, "data.crop": "none"}
READER |= {"data.direction": "ltr"}
WORDS = {"model.onward": True, "model.mixers": 1, "model.any_size": True, "model.stops": True}
CAPTIONER = {"encoder.name": "tokens", "decode.never_last": "a", "model.top": 2}
CAPTIONER |= {"model.calibration": (2.0, 1.0)}
MODELS = {
    "words": ("reader_from_scratch", READER | WORDS | {"data.no_text": True}),
    "two passes": ("svhn_two_pass:small", READER | {"data.trim": 1, "locator.width": 48}),
    "captioner": ("captions", TINY_CAPTIONS | CAPTIONER),
}


cond_attention.register_encoder("tokens")(Tokens)


def untrained(folder, name, settings):
    config = configured(name, settings)
    words = ["<EOS>", "<UNK>", "a", "an", "owl", "owls", "hot dog", "and"]
    spec = Spec(config, words if "decode" in config else list("aé京"))
    model = task_for(config).predictor(spec)
    variables = randomised(jax.eval_shape(model.initial_variables, jax.random.key(0)), 0.3)
    named = to_named(variables)
    write_export(folder, spec, {k: abs(x) if k.endswith("var") else x for k, x in named.items()})
    return folder


def assert_same_answers(folder, model, images):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    assert names[:3] == ["tokens", "probabilities", "confidence"]
    for image, wanted in zip(images, model.predict(images), strict=True):
        found, count = dict(zip(names, session.run(None, {"image": image}), strict=True)), 0
        for count, token in enumerate(wanted.tokens, start=1):
            assert found["tokens"][count - 1] == token.text
            assert found["probabilities"][count - 1] == pytest.approx(token.probability, abs=5e-3)
        assert not any(found["tokens"][count:])
        assert found["confidence"] == pytest.approx(wanted.confidence, abs=5e-3)
        np.testing.assert_allclose(found.get("box", 0), wanted.box or 0, atol=0.11)
        np.testing.assert_allclose(found["seen"], wanted._backdrop.seen, atol=1e-3)
        for name, maps in wanted.attention.items():
            np.testing.assert_allclose(found[f"attention_{name}"][:count], maps, atol=5e-3)


def assert_a_batch_gives_each_image_s_answer(folder, images):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    alone = zip(*(session.run(None, {"image": image}) for image in images), strict=True)
    for found, wanted in zip(session.run(None, {"image": np.stack(images)}), alone, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("kind", MODELS)
def test_an_export_answers_as_the_package_does(kind, tmp_path, cli):
    folder = untrained(tmp_path / "model", *MODELS[kind])
    status, _, err = cli("export", folder, tmp_path / "out", "--format=onnx")
    assert (status, err) == (0, "")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["model.onnx"]
    if "decode" in (model := cond_attention.load(folder)).config:
        model.config.decode.beam_size = 1
    assert_same_answers(tmp_path / "out", model, IMAGES)
    assert_a_batch_gives_each_image_s_answer(tmp_path / "out", [IMAGES[0], 255 - IMAGES[0][::-1]])


def test_the_bundled_text_reads_a_line_of_any_length(tmp_path, cli, text_model):
    assert cli("export", "text", tmp_path, "--format=onnx")[0] == 0
    lines = [
        "Café",
        "Gate 27 is closed",
        "The museum opens at 9:30 on weekdays, and at noon on Sundays.",
    ]
    images = [np.asarray(written(line)) for line in lines]
    assert [x.text for x in text_model.predict(images)] == lines
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert ["".join(session.run(["tokens"], {"image": x})[0]) for x in images] == lines
    assert_a_batch_gives_each_image_s_answer(tmp_path, [images[1], images[1][:, ::-1]])


@pytest.mark.parametrize("encoder", ["vgg16", "resnet18"])
def test_a_convolutional_encoder_runs_as_onnx(encoder):
    module = build_encoder(ConfigDict({"name": encoder, "output": "map"}))
    images = np.random.default_rng(0).normal(size=(1, 34, 32, 3)).astype(np.float32)
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), images, False))
    variables = jax.tree.map_with_path(
        lambda path, x: x if "kernel" in str(path) else 1 + x, randomised(shapes, 0.02)
    )
    with jax.disable_jit():  # The exporter traces in this way.
        jaxpr = jax.make_jaxpr(lambda x: module.apply(variables, x, False))(images)
    function = jax.extend.core.jaxpr_as_fun(jaxpr)
    graph = jax2onnx.to_onnx(function, [images.shape], input_names=["images"])
    [found] = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"images": images})
    np.testing.assert_allclose(found, jax.jit(function)(images)[0], rtol=1e-3, atol=1e-3)


def test_the_bundled_locating_reader_runs_without_jax(tmp_path, cli):
    assert cli("export", "house-numbers", tmp_path, "--format=onnx")[0] == 0
    assert_same_answers(tmp_path, cond_attention.load("house-numbers"), IMAGES)
    example = (ROOT / "docs" / "shipping.md").read_text().split("```python\n")[1].split("```")[0]
    example = example.replace("out/", "").replace("docs/word.png", str(ROOT / "docs/number.png"))
    program = f"import sys; sys.modules['jax'] = sys.modules['cond_attention'] = None\n{example}"
    out = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert out.startswith("2741 0.9")
    before = (tmp_path / "model.onnx").read_bytes()
    assert "already holds" in cli("export", "house-numbers", tmp_path, "--format=onnx")[2]
    assert (tmp_path / "model.onnx").read_bytes() == before


@cond_attention.register_model("calls_back")
class CallsBack(nn.Module):
    num_classes: int
    length: int

    @nn.compact
    def __call__(self, images, train):
        x = nn.Dense(self.num_classes)(images[:, 0, : self.length])
        return jax.pure_callback(np.abs, jax.ShapeDtypeStruct(x.shape, x.dtype), x), {}


@pytest.mark.parametrize(
    ("changes", "named"),
    [({"model.name": "calls_back"}, "pure_callback"), ({"data.direction": "rtl"}, "rtl")],
)
def test_what_cannot_be_converted_is_named_and_nothing_is_written(changes, named, tmp_path, cli):
    own = {key: value for key, value in READER.items() if not key.startswith("model.")}
    folder = untrained(tmp_path / "model", "reader_from_scratch", own | changes)
    status, _, err = cli("export", folder, tmp_path / "out", "--format=onnx")
    assert (status, named in err, err.count("\n")) == (2, True, 1)
    assert not (tmp_path / "out").exists()


def test_a_graph_that_answers_otherwise_is_refused(workdir, tmp_path, cli, monkeypatch):
    from cond_attention.shipping import onnx_program

    wrong = onnx_program._RESIZE.replace(
        '"linear", antialias = 1, exclude_outside = 1', '"nearest"'
    )
    monkeypatch.setattr(onnx_program, "_RESIZE", wrong)
    status, _, err = cli("export", workdir, tmp_path, "--format=onnx")
    assert (status, "of 16 images" in err, list(tmp_path.iterdir())) == (2, True, [])
    assert json.loads((workdir / "config.json").read_text())["config"]["model"]["name"] in err
