"""What import-linter cannot see. See docs/architecture.md."""

import re

import numpy as np
import pytest
from helpers import ROOT

from cond_attention.runtime import hosts
from cond_attention.storage import checkpoints
from experiments import docs

PACKAGE = ROOT / "cond_attention"


def files_with(pattern):
    files = (path for path in PACKAGE.rglob("*.py") if re.search(pattern, path.read_text()))
    return {str(path.relative_to(PACKAGE)) for path in files}


def test_nothing_outside_a_task_s_folder_asks_which_task_it_has():
    asking = files_with(r"""["'](reading|captioning)["']|isinstance\(.*(Reader|Captioner)""")
    assert asking == {
        "reading/models/family.py",
        "captioning/models/family.py",
        "settings/loading.py",  # A config that names no task is a reader's.
    }


def test_jax_s_key_value_store_is_where_one_file_expects_it():
    """JAX has no public name for it. If this fails, repair `_store` in runtime/hosts.py."""
    assert files_with(r"jax\._src") == {"runtime/hosts.py"}
    assert hosts._store() is None  # Until the hosts have joined.

    from jax._src.lib import _jax

    callers = "".join((PACKAGE / "runtime" / name).read_text() for name in ("hosts.py", "watch.py"))
    called = set(re.findall(r"\.(\w*key_value_\w+)\(", callers))
    assert len(called) == 5
    assert called <= set(dir(_jax.DistributedRuntimeClient))


def test_python_s_own_parser_of_regular_expressions_is_used_by_one_file():
    """It has no public name. If test_constraints.py fails on a new Python, repair that file."""
    assert files_with(r"from re import") == {"decoding/patterns.py"}


def test_orbax_marks_a_checkpoint_as_one_file_expects(tmp_path):
    """Its name is not public. If this fails, repair `_COMPLETE` in storage/checkpoints.py."""
    assert files_with("commit_success") == {"storage/checkpoints.py"}
    checkpoints._checkpointer().save(tmp_path / "7", {"x": np.ones(1)})
    assert (tmp_path / "7" / checkpoints._COMPLETE).exists()


@pytest.mark.slow
def test_the_generated_tables_in_the_docs_are_current():
    """If this fails, run `python -m experiments.docs`."""
    for path, text in docs.pages().items():
        assert path.read_text() == text, path.name
