import json
import re

import pytest
from helpers import pack, write_svhn

from experiments.colab_runtime import TINY, printed, run_notebook

pytestmark = pytest.mark.slow


def test_the_notebook_runs_headless(tmp_path):
    svhn = write_svhn(tmp_path / "svhn", train=40, test=3)
    cells = run_notebook(
        tmp_path / "machine",
        FOLDER=str(tmp_path / "drive"),
        FULL="svhn_att2",
        DATA=str(pack(svhn, tmp_path / "archives")),
        TABLE="he_table2 --rows=att2 --scale=full",
        BENCHMARK="svhn_train_small",
        PHOTO=str(svhn / "test" / "1.png"),
        CHANGES=TINY,
    )
    assert "image/png" in cells[-1].outputs[-1].data
    assert re.search(r"\| svhn_train_small \| [\d.]+ \| \d+ \|", printed(cells))
    assert "| att2 | **" in cells[-5].outputs[-1].data["text/markdown"]
    scored = {path.parent.name: path for path in tmp_path.glob("drive/runs/*/scores.json")}
    assert sorted(scored) == ["demo", "svhn_att2_fast"]
    assert json.loads(scored["svhn_att2_fast"].read_text())["examples"] == 3
    assert [path.name for path in tmp_path.glob("drive/data/*")] == ["cond_attention"]
    assert len(list(tmp_path.glob("machine/**/*.png"))) == 43
