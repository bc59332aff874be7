import functools
import gc
import hashlib
import http.server
import os
import socket
import threading

import pytest

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"  # So that every test also goes through the sharding.
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "float32"  # So that every CPU trains alike.
os.environ["OMP_NUM_THREADS"] = "1"  # Each core has its own tests.
# Tracing is quicker without a traceback and a name for each operation.
os.environ |= {"JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0", "FLAX_PROFILE": "0"}

import filelock
import jax
import numpy as np
from helpers import COLOURS, COMPILER, NAMES, ROOT, blocks, tiny_config, write_folder

import cond_attention
from cond_attention.captioning.metrics.scores import meteor_jar
from cond_attention.runtime.process import tune_for_jax

os.environ["XLA_FLAGS"] = " ".join(f"--{k}={str(v).lower()}" for k, (v, _) in COMPILER.items())


def pytest_collection_modifyitems(items):
    for item in items:
        if {"workdir", "staged", "start", "table", "text_model"} & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory, pytestconfig):
    """Keeps prepared data out of the user's home, and compiles each program once for all runs."""
    cache = str(pytestconfig.cache.mkdir("compiled"))
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    tune_for_jax()
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("prepared")))
        patch.setenv("JAX_COMPILATION_CACHE_DIR", cache)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("PYTHONPATH", str(ROOT))  # experiments/ is not installed.
        yield


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, request):
    """Only a test that is marked so looks further, to the model hub."""
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost") or "hub" in request.keywords, (
            f"A test looked up {host}"
        )
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Makes a folder once for all the processes that run tests."""
    own = tmp_path_factory.getbasetemp()
    root = own if worker_id == "master" else own.parent

    def made(name, make):
        with filelock.FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                make(root / name)
        return root / name

    return made


@pytest.fixture(scope="session")
def folder(once):
    return once("my imägés", lambda path: write_folder(path, count=120))


@pytest.fixture(scope="session")
def workdir(once, folder, environment):
    """A finished run of a tiny reader. Tests that change it take a copy."""
    return once("rün one", lambda path: cond_attention.train(tiny_config(folder), path))


@pytest.fixture(scope="session")
def text_model(environment):
    return cond_attention.load("text")


@pytest.fixture
def cli(capsys):
    """Runs a command, and returns its status, standard output and standard error."""
    from cond_attention.cli import main

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def without_meteor():
    """It takes ten seconds a time, and has tests of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        meteor_jar.cache_clear()
        yield
    meteor_jar.cache_clear()


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder, rng, lines = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0), ["file,text"]
    for index in range(60):
        letter = rng.choice(list(COLOURS))
        blocks(letter * 2, rng).save(folder / f"{index}.png")
        lines += [f"{index}.png,Two big {NAMES[letter]} blocks."] * (1 + index % 7)
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves a folder's files as every model's, or the status and code that NAME.fails holds."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            file = tmp_path / "served" / self.path.rpartition("/")[2]
            body = file.read_bytes() if file.exists() else b""
            status, code = ("200", "") if body else ("404", "EntryNotFound")
            if (fails := file.with_name(f"{file.name}.fails")).exists():
                status, _, code = fails.read_text().partition(" ")
            commit = tmp_path / "commit"
            self.send_response(int(status))
            headers = {
                "X-Repo-Commit": commit.read_text() if commit.exists() else "0" * 40,
                "ETag": hashlib.sha1(body).hexdigest(),
                "Content-Length": len(body),
            }
            for name, value in (headers | ({"X-Error-Code": code} if code else {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    import huggingface_hub

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        download = functools.partial(huggingface_hub.hf_hub_download, endpoint=endpoint)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        (tmp_path / "served").mkdir()
        yield tmp_path / "served"
        server.shutdown()
