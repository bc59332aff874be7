import os
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from cond_attention import InputError
from cond_attention.storage import row_cache


def test_an_interrupted_or_damaged_cache_is_completed(tmp_path, monkeypatch):
    rows, starts = np.arange(60, dtype=np.float16).reshape(10, 2, 3), []

    def make(indices):
        starts.append(indices)
        for start in range(0, len(indices), 3):
            if len(starts) == 1 and start == 9:
                raise KeyboardInterrupt
            yield rows[indices[start : start + 3]]

    monkeypatch.setattr(row_cache, "_SHARD_ROWS", 4)
    row = jax.ShapeDtypeStruct((2, 3), np.float16)
    cache = row_cache.RowCache(tmp_path / "cache", 10, row, make, "")
    with pytest.raises(KeyboardInterrupt):
        cache.fill()
    (tmp_path / "cache" / "0.rows").write_bytes(b"cut")
    (tmp_path / "cache" / ".8.rows.0123abcd.partial").write_bytes(b"of a killed run")
    cache.fill()
    cache.fill()
    assert starts == [list(range(10)), [0, 1, 2, 3, 8, 9]]
    assert sorted(os.listdir(tmp_path / "cache")) == ["0.rows", "4.rows", "8.rows"]
    np.testing.assert_array_equal(cache.read([9, 0, 5]), rows[[9, 0, 5]])

    first, second = (tmp_path / "cache" / name for name in ("0.rows", "4.rows"))
    for damage in (
        lambda: first.write_bytes(bytes(first.stat().st_size)),
        lambda: shutil.copy(second, first),
        lambda: os.truncate(first, 20),
        first.unlink,
    ):
        damage()
        del starts[1:]
        np.testing.assert_array_equal(cache.read([9, 3, 2]), rows[[9, 3, 2]])
        assert starts[1:] == [[0, 1, 2, 3]]


def test_features_that_would_not_fit_on_the_disk_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e9))
    row = jax.ShapeDtypeStruct((7, 7, 2048), np.float16)
    with pytest.raises(InputError, match=r"needs 22\.7 GB.*TFDS_DATA_DIR"):
        row_cache.RowCache(tmp_path / "cache", 113_287, row, None, "").fill()
