"""Downloading one tower of a file by its byte range, from a server on the loopback address."""

import http.server
import re
import threading
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from cond_attention.encoders.registry import ENCODERS
from cond_attention.encoders.weights import DownloadError, find_weights

SOURCE = ENCODERS["siglip2"].weights
RNG = np.random.default_rng(0)
TENSORS = {
    f"{tower}.{name}": RNG.normal(size=(100, 500)).astype(np.float32)
    for tower in ("logit", "text_model", "vision_model")
    for name in "ab"
}
FILE = safetensors.numpy.save(TENSORS)
TOWER_BYTES = 2 * 100 * 500 * 4


@pytest.fixture
def server(tmp_path, monkeypatch):
    state = SimpleNamespace(sent=0, limit=None, knows_ranges=True)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            body = FILE[first : last + 1] if state.knows_ranges else FILE
            self.send_response(206 if state.knows_ranges else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            state.sent += len(body[: state.limit])
            self.wfile.write(body[: state.limit])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{served.server_port}"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: url)
        for cache in ("HF_HUB_CACHE", "HF_ASSETS_CACHE"):
            monkeypatch.setattr(huggingface_hub.constants, cache, str(tmp_path / cache))
        yield state
        served.shutdown()


def assert_has_only(path, tower):
    wanted = {name: array for name, array in TENSORS.items() if name.startswith(tower)}
    np.testing.assert_equal(safetensors.numpy.load_file(path), wanted)


@pytest.mark.parametrize("tower", ["vision_model", "text_model"])
def test_only_the_tower_is_downloaded_and_only_once(server, tower):
    for _ in range(2):
        assert_has_only(find_weights(SOURCE, tower), tower)
    assert server.sent < TOWER_BYTES + 1000


def test_a_download_that_was_cut_off_continues(server):
    server.limit = 4 * 2**16
    with pytest.raises(DownloadError):
        find_weights(SOURCE)
    assert_has_only(find_weights(SOURCE), "vision_model")
    assert server.sent < TOWER_BYTES + 2000


def test_a_mirror_may_ignore_the_range(server):
    server.knows_ranges = False
    assert_has_only(find_weights(SOURCE, "text_model"), "text_model")


def test_a_whole_file_in_the_cache_is_used(server, tmp_path):
    repository, commit = SOURCE.replace("/", "--").split("@")
    whole = tmp_path / f"HF_HUB_CACHE/models--{repository}/snapshots/{commit}/model.safetensors"
    whole.parent.mkdir(parents=True)
    whole.write_bytes(FILE)
    assert (find_weights(SOURCE), server.sent) == (whole, 0)


def test_nothing_is_asked_offline(server, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DownloadError, match=r"encoder\.weights"):
        find_weights(SOURCE)
    assert server.sent == 0
