"""No command loses a user's file, hangs on a full disk, or trusts a damaged one."""

import copy
import json
import os
import pickle
import resource
import shutil
import subprocess
import threading

import numpy as np
import pytest
import safetensors.numpy
from helpers import COMMAND, ROOT, tiny_config, tiny_flags, write_folder

import cond_attention
from cond_attention import InputError
from cond_attention.storage.metric_log import MetricLog

NUMBER = ROOT / "docs" / "number.png"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command(*words, **options):
    return subprocess.run([*COMMAND, *words], text=True, **options)


@pytest.mark.parametrize(
    "words", ["predict 1.png --coco", "eval --data=. --results", "report --data=. --out"]
)
@pytest.mark.parametrize(
    "name",
    [
        "0.png",
        "labels.csv",
        "link",
        "refs.json",
        "one_each.json",
        "coco.json",
        "boxes.json",
        "page.html",
        ".",
        "0.png/a",
    ],
)
def test_an_output_never_replaces_another_kind_of_file(cli, tmp_path, monkeypatch, words, name):
    monkeypatch.chdir(data := write_folder(tmp_path / "data", 2))
    (data / "link").symlink_to("labels.csv")
    (data / "refs.json").write_text(json.dumps([{"image_id": 1, "caption": c} for c in "ab"]))
    one_each = [{"image_id": "1.png", "caption": "typed by hand"}]
    (data / "one_each.json").write_text(json.dumps(one_each, indent=1) + "\n")
    (data / "coco.json").write_text('{"images": [], "annotations": []}')
    (data / "boxes.json").write_text('[{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}]')
    (data / "page.html").write_text("<!doctype html><p>Mine")
    before, (first, *rest) = snapshot(data), words.split()
    status, _, err = cli(first, "house-numbers", *rest, name)
    assert (status, snapshot(data)) == (2, before)
    assert name.split("/")[0] in err


def test_an_output_replaces_an_empty_file_and_an_earlier_one(cli, folder, workdir, tmp_path):
    (results := tmp_path / ("r" * 249)).touch()
    for words in (["eval", workdir, "--results"], ["predict", workdir, NUMBER, "--coco"]):
        for _ in range(2):
            assert cli(*words, results)[0] == 0
    assert len(json.loads(results.read_text())) == 1
    results.write_text(corrected := results.read_text().replace('"caption": "', '"caption": "x'))
    assert (cli(*words, results)[0], results.read_text()) == (2, corrected)


def test_results_go_into_a_pipe(cli, workdir, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (writer := threading.Thread(target=cli, args=("eval", workdir, "--results", pipe))).start()
    assert json.loads(pipe.read_text())[0].keys() == {"file", "text", "confidence", "label"}
    writer.join()
    assert pipe.is_fifo()


@pytest.mark.slow
def test_results_on_standard_output_with_a_compile_cache_that_heals(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "compiled"))
    words = "predict", "house-numbers", NUMBER, "--coco", "/dev/stdout"
    first = command(*words, capture_output=True)
    assert json.loads(first.stdout)[0]["caption"] == "2741"
    for file in (tmp_path / "compiled").iterdir():
        os.truncate(file, 50)
    (tmp_path / "log").write_text("Mine\n")
    with (tmp_path / "log").open("a") as log:
        second = command(*words, stdout=log, stderr=subprocess.PIPE)
    assert ((tmp_path / "log").read_text(), second.stderr) == (
        "Mine\n" + first.stdout,
        first.stderr,
    )
    assert {file.stat().st_size > 50 for file in (tmp_path / "compiled").iterdir()} == {True}


@pytest.mark.parametrize(
    "name",
    [
        *("checkpoints/best/2024/model.pt", "vocabulary.json", "metrics.jsonl", "config.json"),
        *("scores.json", "attention/00.png"),
    ],
)
def test_a_workdir_with_another_program_s_files_is_refused(cli, folder, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text('{"step": 500, "config": {}}')
    before = snapshot(tmp_path)
    status, _, err = cli("train", *tiny_flags(folder), f"--workdir={tmp_path}")
    assert (status, name.split("/")[0] in err, snapshot(tmp_path)) == (2, True, before)


def test_a_table_replaces_no_file_of_its_name(cli, tmp_path):
    (tmp_path / "he_table2.csv").write_text("Mine")
    status, _, err = cli("tables", "he_table2", f"--workdir={tmp_path}")
    assert (status, "he_table2.csv" in err) == (2, True)
    assert snapshot(tmp_path) == {tmp_path / "he_table2.csv": b"Mine"}


def test_a_log_that_cannot_grow_says_so_at_once(tmp_path):
    threads, limits = threading.active_count(), resource.getrlimit(resource.RLIMIT_FSIZE)
    log = MetricLog(tmp_path, 0, active=True)
    assert threading.active_count() == threads  # No writer that could die unseen.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Could not write {tmp_path}.*free some space"):
            for step in range(1000):
                log.add(step, {"loss": 1.0})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        log.close()


def test_an_export_with_changed_bytes_is_damaged_unless_it_has_no_checksum(cli, tmp_path):
    cli("export", "house-numbers", tmp_path)
    whole = (path := tmp_path / "model.safetensors").read_bytes()
    for start in np.random.default_rng(0).integers(len(whole) // 10, len(whole) - 4096, 5):
        path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        with pytest.raises(InputError, match="is damaged"):
            cond_attention.load(tmp_path)
    safetensors.numpy.save_file(safetensors.numpy.load(whole), path)
    assert cond_attention.load(tmp_path).config.task == "reading"


def test_long_names_and_line_breaks_keep_one_line_an_image(cli, folder, workdir, tmp_path):
    for name in ("é" * 122 + "a.png", "é" * 122 + "b.png", "a\nb\t.png"):
        shutil.copy(folder / "0.png", tmp_path / name)
    status, out, _ = cli("predict", workdir, tmp_path, f"--attention={tmp_path / 'maps'}")
    assert (status, [line.count("\t") for line in out.splitlines()]) == (0, [2, 2, 2])
    assert len(list((tmp_path / "maps").iterdir())) == 3


def test_python_takes_what_people_pass_or_names_the_cause(folder, workdir, tmp_path):
    model, image = cond_attention.load(workdir), shutil.copy(folder / "0.png", tmp_path)
    [prediction] = model.predict(image)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.predict(image)[0].confidence == prediction.confidence
    config = tiny_config("")
    config.data.path = folder
    assert config.data.path == str(folder)
    for mistake, message in {
        lambda: model.predict(folder): "is a folder",
        lambda: model.predict(None): "no image",
        lambda: prediction.draw(tmp_path / "maps"): r"end it with \.png",
        lambda: prediction.draw(image): "the image that was read",
        lambda: cond_attention.train("reader", tmp_path / "run"): "No data",
    }.items():
        with pytest.raises(InputError, match=message):
            mistake()
