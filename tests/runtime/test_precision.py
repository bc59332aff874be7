"""Which precision is chosen, and what a run does on a CPU that has bfloat16."""

import re
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import TINY_CAPTIONS, assert_same_end, configured, noise
from one_step import sgd

import cond_attention
from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.loss import captioning_loss
from cond_attention.reading.reader import Reader
from cond_attention.reading.training.loss import reading_loss
from cond_attention.runtime import devices, precision
from cond_attention.runtime.precision import precision_for, training_precision
from cond_attention.storage.checkpoints import Checkpoints
from cond_attention.storage.spec import Spec


@pytest.fixture(autouse=True)
def jax_s_own_default():
    with jax.default_matmul_precision(None):
        yield


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        (SimpleNamespace(compute_capability="7.5"), "float32"),  # A T4.
        (SimpleNamespace(compute_capability="8.0"), "bfloat16"),
        (SimpleNamespace(compute_capability="12.0"), "bfloat16"),
        (SimpleNamespace(), "bfloat16"),  # A TPU.
    ],
)
def test_an_accelerator_gets_bfloat16_only_if_it_has_it(device, dtype, monkeypatch):
    monkeypatch.setattr(devices, "accelerated", lambda: True)
    monkeypatch.setattr(jax, "devices", lambda: [device])
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    assert precision_for("auto") == training_precision() == (dtype, False)
    assert precision_for("bfloat16") == ("bfloat16", False)


@pytest.mark.parametrize(
    ("flags", "version", "rounds"),
    [
        ("avx2 avx512f avx512_bf16 avx512_vnni", (0, 10, 2), True),
        ("avx2 avx512f amx_bf16", (0, 12, 2), True),
        ("avx2 avx512f avx512_vnni", (0, 10, 2), False),
        ("avx2 avx512f avx512_bf16", (0, 7, 2), False),
    ],
)
def test_a_cpu_trains_in_bfloat16_only_if_it_has_it(flags, version, rounds, monkeypatch, tmp_path):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nflags\t\t: {flags}\n")
    monkeypatch.setattr(precision, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(jax, "__version_info__", version)
    monkeypatch.setattr(precision.sys, "platform", "linux")
    assert training_precision() == ("float32", rounds)
    assert training_precision("bfloat16") == precision_for("bfloat16") == ("float32", True)
    assert training_precision("float32") == precision_for("auto") == ("float32", False)
    with jax.default_matmul_precision("highest"):
        assert training_precision() == ("float32", False)


@pytest.mark.slow
@pytest.mark.skipif(jax.__version_info__ < (0, 10), reason="XLA converts the matrices to float32")
@pytest.mark.parametrize("task", ["reading", "captioning"])
def test_xla_multiplies_a_step_s_large_matrices_in_bfloat16(task):
    """XLA silently converts the matrices back to float32 unless they are laid out as it likes."""
    changes = {"dtype": "bfloat16", "model.hidden": 64}
    if task == "reading":
        changes |= {"model.widths": "64,64", "model.depths": "1,1", "model.pools": "4,4"}
        config = configured("svhn_att2:small", changes | {"model.attend": "conv2_1"})
        model, loss = Reader(Spec(config, list("0123456789"))), reading_loss
        batch = {"inputs": np.zeros((64, 64, 64, 3), np.uint8), "labels": np.zeros((64, 5), int)}
    else:
        config = configured("demo_captions", changes)
        model, loss = Captioner(Spec(config, list(map(str, range(64))))), captioning_loss
        batch = {"inputs": np.zeros((64, 2, 2, 64), np.float16), "words": np.ones((64, 2, 8), int)}
    variables = jax.eval_shape(model.initial_variables, jax.random.key(0))
    train, state = sgd(loss, model, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), variables))
    text = train.compiled.lower(state, *train.arguments([batch])).compile().as_text()
    types = dict(re.findall(r"%(\S+) = (\w+\[[\d,]*\])", text))
    large = [
        types[left].partition("[")[0]
        for left, right in re.findall(r" dot\(%(\S+), %(\S+)\)", text)
        if min(map(int, re.findall(r"(\d+)[,\]]", types[left] + types[right]))) >= 32
    ]
    assert len(large) > 10
    assert set(large) == {"bf16"}


@pytest.mark.slow
@pytest.mark.usefixtures("without_meteor")
def test_a_run_in_bfloat16_resumes_exactly_and_predicts_in_float32(
    scenes, tmp_path, monkeypatch, cli
):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    steps = {"train.steps": 4, "train.checkpoint_every": 2, "train.eval_every": 2}
    save = Checkpoints.save

    def save_and_copy(self, step, *args, **kwargs):
        save(self, step, *args, **kwargs)
        if (self.folder.name, step) == ("latest", 2):
            shutil.copytree(tmp_path / "run", tmp_path / "resumed")

    def train(name):
        config = configured("coco_cond:small", TINY_CAPTIONS | steps | {"data.path": scenes})
        return cond_attention.train(config, tmp_path / name)

    def caches():
        return len(list(tmp_path.glob("data/cond_attention_cache/features_*/0.rows")))

    monkeypatch.setattr(Checkpoints, "save", save_and_copy)
    model = train("run")
    train("resumed")
    assert_same_end(tmp_path / "resumed", tmp_path / "run")
    assert model.config.dtype == "auto"

    full, half = (cond_attention.load(tmp_path / "run", dtype) for dtype in ("float32", "bfloat16"))
    default, exact, close = (m.predict([noise(30, 40)])[0].confidence for m in (model, full, half))
    assert default == exact != close == pytest.approx(exact, rel=0.1)

    # Training cached its two splits in bfloat16, and the test split was scored in float32.
    assert caches() == 3
    assert cli("eval", tmp_path / "run", "--split=validation", "--dtype=bfloat16")[0] == 0
    assert caches() == 3
    model.evaluate(split="validation")
    assert caches() == 4


def test_an_unknown_dtype_is_refused():
    with pytest.raises(cond_attention.InputError, match="float16'"):
        cond_attention.load("text", dtype="float16")
