import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import COMMAND, ROOT

from cond_attention.settings.loading import CONFIGS_FOLDER, names_in

pytestmark = pytest.mark.slow


def test_a_wheel_carries_the_configs_and_the_reader_and_claims_one_name(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    assert [p.name for p in site.iterdir() if p.suffix != ".dist-info"] == ["cond_attention"]
    program = (
        "import cond_attention\n"
        "from cond_attention.settings.loading import CONFIGS_FOLDER, names_in\n"
        "names = filter(cond_attention.get_config, names_in(CONFIGS_FOLDER))\n"
        "print(CONFIGS_FOLDER, *names)"
    )
    out = subprocess.check_output([sys.executable, "-c", program], cwd=site, text=True)
    assert out.split() == [str(site / "cond_attention" / "configs"), *names_in(CONFIGS_FOLDER)]
    for wanted in ("configs/tables/he_table2.py", "report/page.html", "shipping/page.js"):
        assert (site / "cond_attention" / wanted).exists()
    for name, file, text in ("house-numbers", "number.png", "2741"), ("text", "word.png", "HOTEL"):
        words = "predict", name, ROOT / "docs" / file
        out = subprocess.check_output([*COMMAND, *words], cwd=site, text=True)
        assert out.split("\t")[1] == text
