"""Data that the tests make for themselves."""

import contextlib
import csv
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image, ImageDraw, ImageOps

import cond_attention
from cond_attention.data.fonts import font, font_file
from cond_attention.data.preparation import prepared
from cond_attention.data.records import SPLITS
from cond_attention.encoders.weights import DownloadError
from cond_attention.reading.alphabet import ALPHABET
from cond_attention.settings.overrides import override
from cond_attention.storage.trees import named_leaves
from cond_attention.storage.workdir import Workdir
from cond_attention.tasks import task_for
from experiments.checks.stand_ins import write_digit_struct
from experiments.references.timm_outputs import synthetic_weights

ROOT = Path(__file__).resolve().parents[1]
# XLA's options, as the tests and as users have them. Compiling takes a quarter of the time.
COMPILER = {
    "xla_backend_optimization_level": (0, 3),
    "xla_llvm_disable_expensive_passes": (True, False),
} | ({"xla_cpu_use_fusion_emitters": (False, True)} if jax.__version_info__[:2] == (0, 10) else {})
COLOURS = {"r": (230, 20, 20), "g": (20, 230, 20), "b": (20, 20, 230)}
TINY = {
    "model.widths": "8,16",
    "model.depths": "1,1",
    "model.pools": "2,2",
    "model.attend": "conv1_1,conv2_1",
    "model.hidden": "16",
    "model.decoder_dropout": "0.2",
    "data.height": "16",
    "data.width": "32",
    "augment.colours": "False",
    "optimizer.learning_rate": "0.02",
    "train.batch_size": "16",
    "train.steps": "200",
    "train.log_every": "10",
    "train.eval_every": "50",
    "train.checkpoint_every": "50",
}
TORCH = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
NAMES = {"r": "red", "g": "green", "b": "blue"}
TINY_CAPTIONS = {
    "encoder.name": "tiny",
    "encoder.weights": "random",
    "data.height": 20,
    "data.width": 20,
    "data.trim": 1,
    "data.min_count": 1,
    "data.max_words": 5,
    "data.test_share": 0.2,
    "model.hidden": 32,
    "model.dropout": 0.1,
    "optimizer.learning_rate": 0.01,
    "train.batch_size": 8,
    "train.steps": 160,
    "train.log_every": 20,
    "train.eval_every": 20,
    "train.checkpoint_every": 20,
}


def shared(name):
    """Real data kept beside the checkout. It is no part of the project."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the real data set {name}")
    return path


def tiny_config(folder, **changes):
    return configured("reader_from_scratch", TINY | {"data.path": folder} | changes)


def tiny_flags(folder, **changes):
    return ["--config=reader", *flags(TINY | {"data.path": folder} | changes)]


def blocks(text, rng):
    """A picture that is quickly learnt: one block of colour for each letter."""
    pixels = rng.integers(100, 130, (24, 48, 3), np.uint8)
    for place, letter in enumerate(text):
        pixels[4:20, 4 + 22 * place : 22 + 22 * place] = COLOURS[letter]
    return Image.fromarray(pixels)


def write_folder(path, count, seed=0):
    rng = np.random.default_rng(seed)
    path.mkdir(parents=True)
    lines = ["file,text"]
    for index in range(count):
        text = "".join(rng.choice(list(COLOURS), rng.integers(1, 3)))
        blocks(text, rng).save(path / f"{index}.png")
        lines.append(f"{index}.png,{text}")
    (path / "labels.csv").write_text("\n".join(lines) + "\n")
    return path


def write_corpus(path):
    with open(path / "fonts.csv", "w", newline="") as file:
        fonts = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif-Bold", "DejaVuSansMono-Bold")
        rows = [(font_file(name), 1, ALPHABET.strip()) for name in fonts]
        csv.writer(file).writerows([("file", "share", "characters"), *rows])
    words = "open hotel market street garden coffee the of river station bridge museum"
    (path / "words.csv").write_text("word,share\n" + "".join(f"{x},1\n" for x in words.split()))
    return path


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def mutated(content, seed):
    """With a few stretches replaced, dropped or added, and perhaps cut short."""
    rng, content = np.random.default_rng(seed), bytearray(content)
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1)
        pool = list(b'\0\t\n\r",;|[]{}\\\xff\xfe') if rng.random() < 0.5 else range(256)
        content[start : start + rng.integers(3)] = rng.choice(pool, rng.integers(3)).tolist()
    return bytes(content[: rng.integers(len(content)) if rng.random() < 0.2 else None])


def write_svhn_part(folder, entries):
    """Each entry is a list of (label, left, top, width, height), stored as MATLAB stores it."""
    folder.mkdir(parents=True)
    write_digit_struct(folder / "digitStruct.mat", entries)
    for number in range(1, len(entries) + 1):
        Image.fromarray(noise(40, 80, number)).save(folder / f"{number}.png")


def write_svhn(path, **counts):
    for part, count in counts.items():
        write_svhn_part(path / part, [[(i % 10 + 1, 20, 10, 20, 20)] for i in range(count)])
    return path


def pack(folder, target):
    target.mkdir(exist_ok=True)
    for part in folder.iterdir():
        with tarfile.open(target / f"{part.name}.tar.gz", "w:gz") as tar:
            tar.add(part, part.name)
    return target


def source(config):
    return task_for(config).source().open


def prepared_task(config):
    (task := task_for(config)).prepare()
    return task


def prepare(config):
    """Every split, whatever its labels."""
    record_format, splits = (
        task_for(config).record_format,
        dict(zip(SPLITS, map(source(config), SPLITS), strict=True)),
    )
    keys = prepared.prepare(splits, record_format, config.data)
    return {name: prepared.Prepared(key, record_format, config.data) for name, key in keys.items()}


def contents(splits):
    return {k: (v.names, v.texts, v.pixels(range(len(v))).tobytes()) for k, v in splits.items()}


def configured(name, settings):
    config = cond_attention.get_config(name)
    override(config, {key: str(text) for key, text in settings.items()})
    return config


def flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def log_rows(workdir):
    rows = [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    timed = ("images_per_second", "data_wait")
    return [{k: v for k, v in row.items() if k not in timed} for row in rows]


def assert_same_end(run, reference):
    ours, theirs = (Workdir(path).latest.newest() for path in (run, reference))
    np.testing.assert_equal(ours.arrays, theirs.arrays)
    assert log_rows(run) == log_rows(reference)


def softmax(x):
    exp = np.exp(x - x.max(-1, keepdims=True))
    return exp / exp.sum(-1, keepdims=True)


def numpy_lstm(params, x, c, h, forget_bias=1):
    gates = np.concatenate([x, h], -1) @ params["gates"]["kernel"] + params["gates"]["bias"]
    i, f, g, o = np.split(gates, 4, -1)
    c = c / (1 + np.exp(-f - forget_bias)) + np.tanh(g) / (1 + np.exp(-i))
    return c, np.tanh(c) / (1 + np.exp(-o))


def numpy_dense(params, x):
    return x @ params["kernel"] + params.get("bias", 0)


def randomised(tree, scale=0.4):
    """Initial biases are zero and some weights tiny, which would hide mistakes."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: rng.normal(0, scale, x.shape).astype(np.float32), tree)


def narrow(default):
    """A user's reader with a field that the base config's model has too."""

    class Narrow(nn.Module):
        num_classes: int
        length: int
        hidden: int = default

        @nn.compact
        def __call__(self, images, train):
            x = nn.relu(nn.Dense(self.hidden)(images.mean(axis=1)[:, :2].reshape(len(images), -1)))
            logits = nn.Dense(self.length * self.num_classes)(x)
            return logits.reshape(len(x), self.length, -1), {}

    return Narrow


class Tokens(nn.Module):
    """An encoder that gives a vector and a map of 2x2 positions, as `encoder.output=both` does."""

    @nn.compact
    def __call__(self, images, train):
        return nn.Dense(6)(images[:, :5].mean(axis=2))


def write_synthetic_weights(folder, shapes):
    weights = {}
    for name, x in named_leaves(shapes).items():
        _, *layer, leaf = name.split("/")
        key = ".".join([*layer, TORCH.get(leaf, leaf)])
        weights[key] = synthetic_weights(key.replace(".", "_"), x.shape[::-1])
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return weights


@contextlib.contextmanager
def needing_hub():
    try:
        yield
    except DownloadError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs the model hub")


COMMAND = [sys.executable, "-c", "import sys, cond_attention.cli as cli; sys.exit(cli.main())"]


@contextlib.contextmanager
def listening(*words):
    """Runs `serve` or `label`, and yields the page's address and the process."""
    command = [*COMMAND, *words, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0], server
        finally:
            server.terminate()


@contextlib.contextmanager
def serving(model, *flags):
    with listening("serve", model, *flags) as (url, _):
        yield url


def written(text, name="DejaVuSans-Bold"):
    page = Image.new("L", (2600, 500))
    ImageDraw.Draw(page).text((10, 10), text, 255, font(name, 36), align="center", spacing=8)
    return ImageOps.colorize(ImageOps.expand(page.crop(page.getbbox()), 5), "ivory", "navy")
