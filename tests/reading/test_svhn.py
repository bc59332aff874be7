"""SVHN from folders, archives and a download, and the prepared copy of it."""

import http.server
import shutil
import socket
import threading

import h5py
import hypothesis
import numpy as np
import pytest
from helpers import contents, noise, pack, prepare, shared, source, write_svhn, write_svhn_part
from hypothesis import strategies as st
from PIL import Image

import cond_attention
from cond_attention import InputError
from cond_attention.data.pixels.crops import Box
from cond_attention.reading.datasets import svhn as svhn_module
from cond_attention.reading.datasets.digit_struct import count_entries, read_entries
from experiments.checks.stand_ins import write_digit_struct


def settings(path="", **changes):
    config = cond_attention.get_config("svhn_att2")
    config.data.update(path=str(path), **changes)
    return config


@pytest.fixture
def svhn(tmp_path):
    return write_svhn(tmp_path / "svhn", train=12, extra=11, test=3)


def test_digit_struct_oddities(tmp_path):
    one, zero = (7, 30, 5, 10, 20), (10, -3, 4, 10, 20)
    write_svhn_part(tmp_path / "a", [[one], [zero], [zero, (10, 9, 2, 10, 20), (7, 75, 6, 10, 40)]])
    assert list(read_entries(tmp_path / "a" / "digitStruct.mat", range(3))) == [
        ("1.png", "7", Box(30, 5, 10, 20), (one[1:],)),
        ("2.png", "0", Box(-3, 4, 10, 20), (zero[1:],)),
        ("3.png", "007", Box(-3, 2, 88, 44), (zero[1:], (9, 2, 10, 20), (75, 6, 10, 40))),
    ]


DIGIT = st.tuples(st.integers(1, 10), *[st.integers(-9, 900)] * 2, *[st.integers(1, 400)] * 2)


@hypothesis.settings(derandomize=True, deadline=None, database=None, max_examples=30)
@hypothesis.given(st.lists(st.lists(DIGIT, min_size=1, max_size=6), min_size=1, max_size=4))
def test_any_digit_struct_reads_back_equal(tmp_path_factory, entries):
    write_digit_struct(path := tmp_path_factory.getbasetemp() / "digitStruct.mat", entries)
    found = read_entries(path, range(count_entries(path)))
    for number, ((name, text, box, digits), entry) in enumerate(zip(found, entries, strict=True)):
        labels, corners, sizes = np.split(np.array(entry), [1, 3], axis=1)
        assert (name, text) == (f"{number + 1}.png", "".join(str(x)[-1] for [x] in labels))
        assert digits == tuple(digit[1:] for digit in entry)
        assert box == (*corners.min(0), *((corners + sizes).max(0) - corners.min(0)))


def test_a_mutated_digit_struct_gives_entries_or_a_refusal(tmp_path):
    entries = [[(7, 1, 2, 3, 4)], [(1, 1, 2, 3, 4), (10, 5, 6, 7, 8)]]
    write_digit_struct(path := tmp_path / "digitStruct.mat", entries)
    whole, outcomes = np.fromfile(path, np.uint8), set()
    for rng in map(np.random.default_rng, range(300)):
        damaged = whole.copy()
        damaged[rng.choice(np.flatnonzero(whole), 2)] = rng.integers(0, 256, 2)
        damaged[: rng.choice([None, None, None, rng.integers(len(whole))])].tofile(path)
        try:
            outcomes |= {x[1].isdecimal() for x in read_entries(path, range(count_entries(path)))}
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {True, InputError}


def test_files_that_matlab_wrote_agree_with_plain_h5py():
    path = shared("svhn-matlab") / "train" / "digitStruct.mat"
    with h5py.File(path) as file:
        expected = []
        for ref in file["digitStruct/bbox"][:, 0]:
            cells = file[ref]["label"][:, 0]
            labels = [file[cell][0, 0] for cell in cells] if len(cells) > 1 else cells
            expected.append("".join(str(int(label))[-1] for label in labels))
    entries = list(read_entries(path, range(len(expected))))
    assert [text for _, text, *_ in entries] == expected
    assert entries[0][:3] == ("1.png", "19", Box(246, 77, 173, 223))


def test_extra_is_used_and_validation_is_a_fixed_share(svhn):
    prepared = prepare(settings(svhn))
    held_out = ["train/1.png", "train/11.png", "extra/1.png", "extra/11.png"]
    assert prepared["validation"].names == held_out
    assert len(set(prepared["train"].names) - set(held_out)) == 19
    assert prepared["test"].texts == [["1"], ["2"], ["3"]]


def test_archives_give_the_same_data_as_folders(svhn, tmp_path):
    archives = pack(svhn, tmp_path / "archives")
    before = sorted(archives.iterdir())
    assert contents(prepare(settings(archives))) == contents(prepare(settings(svhn)))
    assert sorted(archives.iterdir()) == before  # The source may be read-only.


def test_damaged_sources_are_named(svhn, tmp_path):
    archive = pack(svhn, tmp_path / "archives") / "test.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-5])
    with pytest.raises(InputError, match=r"test\.tar\.gz is truncated"):
        prepare(settings(archive.parent))
    (svhn / "test" / "digitStruct.mat").write_text("no")
    with pytest.raises(InputError, match=r"digitStruct\.mat is damaged"):
        prepare(settings(svhn))


def test_format_2_is_explained(tmp_path):
    (tmp_path / "train_32x32.mat").touch()
    for path in (tmp_path, tmp_path / "train_32x32.mat"):
        with pytest.raises(InputError, match="format 1 is needed"):
            source(settings(path))


def test_bad_images_stop_preparation_unless_skipped(svhn, monkeypatch, capsys):
    monkeypatch.setattr(svhn_module, "_PIECE_SIZE", 1)  # Leaves some shards empty.
    (svhn / "train" / "3.png").unlink()
    (svhn / "test" / "2.png").write_bytes(b"")
    with pytest.raises(
        InputError, match=r"train/3\.png is missing.*test/2\.png is empty.*skip_bad"
    ):
        prepare(settings(svhn))
    prepared = prepare(settings(svhn, skip_bad=True, crop="none"))
    assert "Skipped 1 bad test" in capsys.readouterr().err
    assert prepared["test"].texts == [["1"], ["3"]]
    third = Image.fromarray(noise(40, 80, 3)).resize((64, 64), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(prepared["test"].pixels([1])[0], third)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_that_is_cut_off_is_completed(svhn, tmp_path, ranges):
    archives, starts = pack(svhn, tmp_path / "archives"), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * ranges
            body = (archives / self.path[1:]).read_bytes()[start:]
            starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:-100] if len(starts) == 1 else body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        data = settings(url=f"http://127.0.0.1:{server.server_port}/", download=True)
        with pytest.raises(InputError, match="run again"):
            prepare(data)
        downloaded = contents(prepare(data))
        server.shutdown()
    assert (starts[1] > 0) == ranges
    assert downloaded == contents(prepare(settings(svhn)))
    data.data.download = False  # It is here now.
    shutil.rmtree(archives)
    assert contents(prepare(data)) == downloaded


@pytest.mark.parametrize("download", [True, False])
def test_no_data_and_no_network_points_to_the_path_and_the_demo(download):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        data = settings(url=f"http://127.0.0.1:{closed.getsockname()[1]}", download=download)
        with pytest.raises(InputError, match=r"--config\.data\.path.*--config=demo"):
            source(data)
