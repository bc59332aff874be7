"""Preparing at full size: by content, on all cores, resumably, and within the machine's limits."""

import functools
import hashlib
import http.server
import os
import pwd
import shutil
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tensorflow_datasets as tfds
from helpers import (
    ROOT,
    assert_same_end,
    configured,
    contents,
    pack,
    prepare,
    source,
    tiny_config,
    write_folder,
    write_svhn,
)
from PIL import Image

import cond_attention
from cond_attention import InputError
from cond_attention.data import contents as hashing
from cond_attention.data import records
from cond_attention.data.fetching import archives, downloads
from cond_attention.data.preparation import builder
from cond_attention.engine.inputs import cached_pixels
from cond_attention.runtime import workers
from experiments.checks import stand_ins


@pytest.fixture(autouse=True)
def own_data(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))


@pytest.fixture
def written(monkeypatch):
    """The size of each shard that is written. A piece has ten images."""
    sizes, write = [], builder.write_shard

    def counted(form, job):
        write(form, job)
        sizes.append(job[0].size)

    monkeypatch.setattr(records, "PIECE_SIZE", 10)
    monkeypatch.setattr(workers, "cores", lambda: 1)
    monkeypatch.setattr(builder, "write_shard", counted)
    return sizes


def settings(name, path, **changes):
    data = {"path": path, "height": 16, "width": 16} | changes
    return configured(name, {f"data.{key}": value for key, value in data.items()})


def own_images(path, **changes):
    return settings("reader", path, crop="none", **changes)


@pytest.mark.parametrize("layout", ["svhn", "labels"])
def test_data_is_known_by_its_content(layout, tmp_path, written, monkeypatch):
    monkeypatch.setattr(hashing, "_TIMESTAMP_RESOLUTION", 0)
    if layout == "svhn":
        old, config = write_svhn(tmp_path / "old", train=12, test=3), "svhn_att2"
    else:
        old, config = write_folder(tmp_path / "old", 30), "reader"
    first = contents(prepare(settings(config, old, crop="none")))
    new = shutil.copytree(old, tmp_path / "new", copy_function=shutil.copyfile)
    written.clear()
    assert contents(prepare(settings(config, new, crop="none"))) == first
    with monkeypatch.context() as patch:
        patch.setattr(hashing, "file_hashes", None)  # Unchanged files are not even read.
        prepare(settings(config, new, crop="none"))
    assert not written

    file = next(new.rglob("1.png"))
    before = file.stat()
    Image.new("RGB", (80, 40), "red").save(file)
    os.truncate(file, before.st_size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    prepared = prepare(settings(config, new, crop="none")).values()
    assert sum((x == (255, 0, 0)).all() for s in prepared for x in s.pixels(range(len(s)))) == 1


def test_an_interrupted_preparation_keeps_its_shards(folder, written, monkeypatch, tmp_path):
    write = builder.write_shard

    def interrupted(form, job):
        if len(written) == 4:
            job[1].with_name(f".{job[1].name}.0123abcd.partial").touch()
            raise KeyboardInterrupt
        write(form, job)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(builder, "write_shard", interrupted)
        prepare(own_images(folder))
    resumed = contents(prepare(own_images(folder)))
    assert sum(written) == 120
    assert not list(tmp_path.glob("prepared/*/unfinished/*"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "whole"))
    assert resumed == contents(prepare(own_images(folder)))


@pytest.mark.parametrize("pattern", ["*.array_record*", "metadata.json", "dataset_info.json"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 100)])
def test_damaged_prepared_data_is_prepared_again(folder, tmp_path, pattern, damage):
    first = contents(prepare(own_images(folder)))
    damage(next(tmp_path.glob(f"prepared/*/test_*/*/{pattern}")))
    assert contents(prepare(own_images(folder))) == first


def test_damage_inside_a_shard_names_the_folder_to_remove(folder, tmp_path):
    prepared = prepare(own_images(folder))
    with next(tmp_path.glob("prepared/*/test_*/*/*.array_record*")).open("r+b") as shard:
        shard.seek(1000)
        shard.write(bytes(500))
    with pytest.raises(InputError, match=r"remove the folder .*test_"):
        contents(prepared)


@pytest.mark.parametrize("remedy", ["skip", "repair"])
def test_a_bad_file_costs_no_other_work(remedy, tmp_path, written):
    images = write_folder(tmp_path / "images", 60)
    by_path = functools.partial(own_images, images, split_by="path")  # So a repair moves no file.
    bad = images / next(source(by_path())("train").records()).name
    whole = bad.read_bytes()
    bad.write_bytes(whole[:100])
    with pytest.raises(InputError, match="skip_bad"):
        prepare(by_path())
    written.clear()
    if remedy == "repair":
        bad.write_bytes(whole)
    prepared = prepare(by_path(skip_bad=remedy == "skip"))
    assert (sum(map(len, prepared.values())), written) == {
        "skip": (59, []),
        "repair": (60, [10]),
    }[remedy]
    if remedy == "skip":
        with pytest.raises(InputError, match="truncated"):
            prepare(by_path())


@pytest.mark.slow
def test_coco_prepares_with_its_damaged_file_and_raw_files_stay_in_scratch(
    tmp_path, monkeypatch, capsys
):
    stand_ins.write_coco(tmp_path, share=2e-4)
    monkeypatch.setenv("COND_ATTENTION_SCRATCH", str(tmp_path / "local"))
    prepared = prepare(settings("coco_cond", tmp_path))
    assert [len(split) for split in prepared.values()] == [17 + 6 - 1, 1, 1]
    assert "COCO_train2014_000000167126.jpg is truncated" in capsys.readouterr().err
    cached_pixels(prepared["train"], (8, 8))
    assert os.listdir(tmp_path / "prepared") == ["cond_attention"]
    assert len(list(tmp_path.glob("local/**/*.jpg"))) == 25

    # Any program can read the records with tfds.
    [stored] = tmp_path.glob("prepared/*/test_*/*.0")
    [example] = tfds.builder_from_directory(stored).as_data_source("test")
    assert example["image"] == stand_ins.photos(25)[-1]


@pytest.mark.slow
def test_workers_prepare_and_decode_what_one_process_does(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "PIECE_SIZE", 10)
    alone = prepare(settings("captioner", folder))["train"]
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "together"))
    monkeypatch.setattr(workers, "_MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    assert len(set(workers.parallel_map(lambda _: os.getpid(), range(9)))) > 1
    together, order = prepare(settings("captioner", folder))["train"], list(range(len(alone)))[::-1]
    assert (together.names, together.texts) == (alone.names, alone.texts)
    batches = list(together.pixel_batches(order, batch_size=7))
    np.testing.assert_array_equal(np.concatenate(batches), alone.pixels(order))


@pytest.mark.slow
def test_workers_need_no_main_guard_and_end_with_a_killed_parent(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os, time\n"
        "from cond_attention.runtime import workers\n"
        "workers._MIN_PARALLEL_SECONDS, workers.cores = 0, lambda: 2\n"
        "for pid in workers.parallel_map(lambda _: time.sleep(0.05) or os.getpid(), range(9999)):\n"
        "    print(pid, flush=True)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, cwd=ROOT) as job:
        own, worker = (int(job.stdout.readline()) for _ in range(2))
        assert own == job.pid != worker
        job.kill()
        job.communicate(timeout=60)  # Returns once no process holds the pipe.
    time.sleep(0.2)
    assert not psutil.pid_exists(worker) or psutil.Process(worker).status() == "zombie"


def test_no_shard_stays_open(folder, monkeypatch):
    monkeypatch.setattr(records, "PIECE_SIZE", 2)
    examples, before = prepare(settings("captioner", folder))["train"], psutil.Process().num_fds()
    assert len(list(examples.pictures(range(len(examples))))) > 80
    assert psutil.Process().num_fds() <= before


def test_a_run_whose_files_have_a_nameless_owner(folder, workdir, tmp_path, monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    run = shutil.copytree(workdir, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/latest/200")
    (run / ".scores.json.0123abcd.partial").touch()
    cond_attention.train(tiny_config(folder), run).evaluate()
    assert_same_end(run, workdir)
    assert not list(run.rglob("*.partial"))


def test_an_interrupted_unpacking_keeps_whole_files_only(tmp_path, monkeypatch):
    raw = write_svhn(tmp_path / "svhn", test=5)
    archive, copies = pack(raw, tmp_path / "archives") / "test.tar.gz", []

    def copy(source, target):
        copies.append(os.path.basename(target.name))
        target.write(source.read(10))
        if len(copies) == 3:
            raise KeyboardInterrupt
        target.write(source.read())

    monkeypatch.setattr(shutil, "copyfileobj", copy)
    with pytest.raises(KeyboardInterrupt):
        archives.unpacked(archive)
    unpacked = {file.name: file.read_bytes() for file in archives.unpacked(archive).iterdir()}
    assert unpacked == {file.name: file.read_bytes() for file in (raw / "test").iterdir()}
    assert len(copies) == 7


@pytest.fixture
def served(tmp_path):
    folder = pack(write_svhn(tmp_path / "svhn", test=2), tmp_path / "served")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/test.tar.gz", folder / "test.tar.gz"
        server.shutdown()


@pytest.mark.parametrize("published", [True, False])
def test_a_download_is_checked(served, published, tmp_path, monkeypatch):
    url, file = served
    whole, target = file.read_bytes(), tmp_path / "downloads"
    info = SimpleNamespace(size=len(whole), checksum=hashlib.sha256(whole).hexdigest())
    known = {url: info} if published else {}
    monkeypatch.setattr(downloads.checksums, "get_all_url_infos", lambda: known)
    for wrong in (whole[:-20], whole[:500] + bytes(9) + whole[509:], b"<html>Log in</html>"):
        file.write_bytes(wrong)
        with pytest.raises(InputError, match="checksum" if published else "damaged"):
            downloads.download([url], target, "")
        assert os.listdir(target) == [".lock"]
    file.write_bytes(whole)
    downloads.download([url], target, "")
    assert (target / file.name).read_bytes() == whole


def test_space_is_checked_before_any_work(folder, tmp_path, monkeypatch):
    archive = pack(write_svhn(tmp_path / "svhn", test=2), tmp_path / "archives") / "test.tar.gz"
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    monkeypatch.setattr(downloads, "_fetch", None)
    with pytest.raises(InputError, match=r"preparing the data needs 60\.6 GB"):
        source(configured("coco_cond", {"data.download": True}))  # From TFDS's sizes.
    with pytest.raises(InputError, match=r"Unpacking test\.tar\.gz needs"):
        archives.unpacked(archive)
    with pytest.raises(InputError, match="Preparing train needs"):
        prepare(settings("captioner", folder))
