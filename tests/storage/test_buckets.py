"""Workdirs and data in a stand-in for a bucket, and on a mount without locks or folder renames."""

import fcntl
import io
import json
import os
import shutil
import time

import fsspec
import pytest
from etils import epath
from fsspec.implementations.memory import MemoryFileSystem
from helpers import assert_same_end, prepared_task, tiny_config

import cond_attention
from cond_attention import InputError
from cond_attention.data.preparation.builder import CondAttention
from cond_attention.storage import buckets, locks
from cond_attention.storage.workdir import Workdir


class Bucket(MemoryFileSystem):
    """Whole objects only: no appending, no renaming and no empty folders."""

    protocol = ("gs", "gcs")
    fails_on = "nothing"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(os.fspath(path).removeprefix("gs://"))

    def _open(self, path, mode="rb", **kwargs):
        assert mode in ("rb", "wb")
        if mode == "wb" and Bucket.fails_on in path:
            raise KeyboardInterrupt
        if mode == "rb":
            return io.BytesIO(super()._open(path, mode).getvalue())
        return super()._open(path, mode, **kwargs)

    def info(self, path, **kwargs):
        info = super().info(path, **kwargs)
        return info | {"mtime": info.get("created")}

    def mkdir(self, *args, **kwargs):
        pass

    def mv(self, *args, **kwargs):
        raise AssertionError("A bucket cannot rename.")


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    fsspec.register_implementation("gcs", Bucket, clobber=True)
    monkeypatch.setenv("EPATH_USE_TF", "0")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert isinstance(epath.backend.fsspec_backend.fs("gs://"), Bucket)  # Never the real service.
    Bucket.store.clear()
    return epath.Path("gs://stand-in")


def test_a_run_in_a_bucket_moves_to_a_bare_machine(
    bucket, folder, workdir, tmp_path, monkeypatch, cli
):
    buckets.upload(folder, bucket / "raw")
    monkeypatch.setenv("TFDS_DATA_DIR", f"{bucket}/prepared")
    config, run = tiny_config(bucket / "raw"), bucket / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Bucket, "fails_on", "latest/100/manifest")
        cond_attention.train(config, run)
    assert Workdir(run).latest.steps() == [50]

    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setattr(CondAttention, "build", None)  # The prepared data is in the bucket.
    scores = cond_attention.train(config, str(run)).evaluate()
    assert_same_end(run, workdir)
    assert {"split": "test"} | scores == json.loads((workdir / "scores.json").read_text())
    assert [path.name for path in buckets.children(run / "checkpoints/latest")] == ["150", "200"]
    assert (run / "attention" / "00.png").exists()
    assert b"validation/digit_accuracy" in buckets.children(run / "tensorboard")[-1].read_bytes()
    assert cli("export", run, bucket / "export")[0] == 0
    assert cli("predict", bucket / "export", folder / "0.png")[0] == 0


def test_a_copy_follows_its_source(bucket, tmp_path):
    for name in ("a", "deep/b", "c"):
        (bucket / name).write_bytes(b"old")
    buckets.download(bucket, tmp_path / "copy")
    (bucket / "c").unlink()
    (bucket / "deep/b").write_bytes(b"newer")
    buckets.download(bucket, tmp_path / "copy")
    files = {p.name: p.read_bytes() for p in tmp_path.glob("copy/**/*") if p.is_file()}
    assert files == {"a": b"old", "b": b"newer"}


def no_locks(*_):
    raise OSError(38, "Function not implemented")


def test_a_workdir_on_a_mount_needs_no_lock_or_folder_rename(
    folder, workdir, tmp_path, monkeypatch
):
    def files_only(rename):
        return lambda old, new: (
            pytest.fail(f"Renamed {old}") if os.path.isdir(old) else rename(old, new)
        )

    run = shutil.copytree(workdir, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/latest/200")
    prepared_task(tiny_config(folder))  # That is on a real disk, and does rename a folder.
    monkeypatch.setattr(fcntl, "flock", no_locks)
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, files_only(getattr(os, name)))
    cond_attention.train(tiny_config(folder), run)
    assert_same_end(run, workdir)


@pytest.mark.slow
@pytest.mark.parametrize("where", ["bucket", "mount"])
def test_a_lease_stops_a_second_job_but_not_a_later_one(where, bucket, tmp_path, monkeypatch):
    run = bucket / "run" if where == "bucket" else tmp_path
    monkeypatch.setattr(fcntl, "flock", no_locks)
    monkeypatch.setattr(locks, "_HEARTBEAT_SECONDS", 0.3)
    with locks.lease(run), pytest.raises(InputError, match="Another job"), locks.lease(run):
        pass
    (run / ".lease").write_bytes(b"elsewhere dead 0")
    with locks.lease(run) as check:
        check()
        time.sleep(0.1)  # Between two renewals.
        (run / ".lease").write_bytes(b"elsewhere usurper 0")
        with pytest.raises(InputError, match="Another job"):
            check()


def test_other_urls_are_refused(cli):
    status, _, err = cli("predict", "https://127.0.0.1/model", "a.png")
    assert (status, "gs://" in err) == (2, True)
