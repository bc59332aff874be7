"""What import-linter cannot see. See docs/architecture.md."""

import re

import numpy as np
import pytest
from helpers import ROOT

from cond_attention.runtime import hosts
from cond_attention.settings.config import Config
from cond_attention.settings.loading import base_config
from cond_attention.storage import checkpoints
from experiments import docs

PACKAGE = ROOT / "cond_attention"
TASKS = ("reading", "captioning")


def files_with(pattern):
    files = (path for path in PACKAGE.rglob("*.py") if re.search(pattern, path.read_text()))
    return {str(path.relative_to(PACKAGE)) for path in files}


def sections_of_one_task():
    """Returns the config sections and the data keys that only one of the tasks has."""
    configs = [base_config(task) for task in TASKS]
    sections = [{key for key in config if isinstance(config[key], Config)} for config in configs]
    data_keys = [set(config.data) for config in configs]
    return set.symmetric_difference(*sections), set.symmetric_difference(*data_keys)


def task_questions(source):
    """Returns the lines in which code finds out which task it has, by any of the usual ways."""
    sections, data_keys = ("|".join(names) for names in sections_of_one_task())
    patterns = [
        rf"""["']({"|".join(TASKS)})["']""",
        r"isinstance\(.*(Reader|Captioner|Reading|Captioning|Pipeline|Locator|Finder)",
        rf"""["']({sections})["'] (not )?in \S*config""",
        rf"""config\S*\.get\(["']({sections})["']""",
        rf"""attr\(\S*config, ["']({sections})["']""",
        rf"config\.({sections})\b",
        rf"""data\.get\(["']({data_keys})["']""",
        r"""(==|!=) ["'](character|word)["']""",
    ]
    # Prose, such as a docstring about `config.encoder.name`, asks nothing.
    code = re.sub(r"`[^`\n]*`", "", source)
    return [line for line in code.splitlines() if re.search("|".join(patterns), line)]


def test_nothing_outside_a_task_s_folder_asks_which_task_it_has():
    outside = (x for x in PACKAGE.rglob("*.py") if x.relative_to(PACKAGE).parts[0] not in TASKS)
    asking = {str(x.relative_to(PACKAGE)) for x in outside if task_questions(x.read_text())}
    assert asking == {"settings/loading.py"}  # A config that names no task is a reader's.


@pytest.mark.parametrize(
    "line",
    [
        'start, words = config.init_from, "decode" in config',
        'if "decode" not in model.config or beam_size < 1:',
        'paths += [weights_source(x)] if "encoder" in config else []',
        'scored_on = digest([spec.config.to_dict().get("decode")])',
        "model.config.decode.beam_size = beam_size",
        'if data.get("corpus"):',
        'if unit == "character":',
        'hasattr(model.config, "locator")',
        "isinstance(model, Captioner)",
        'config.task == "reading"',
    ],
)
def test_that_check_sees_each_way_of_asking(line):
    assert task_questions(line)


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
