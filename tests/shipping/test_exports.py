"""What an export must carry with it, and what it must leave behind."""

import json
import shutil

import pytest
from helpers import ROOT, tiny_config

import cond_attention
from cond_attention import InputError
from cond_attention.storage.bundled import BUNDLED
from cond_attention.storage.exports import write_export
from cond_attention.storage.local_paths import split_paths
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import read_spec


def published(folder):
    return "".join(x.read_text("utf-8") for x in folder.glob("[!.]*") if x.suffix != ".safetensors")


def without(folder, *keys):
    stored = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({k: stored[k] for k in stored.keys() - keys}))


@pytest.mark.parametrize(
    ("name", "words"), [("house-numbers", "non-commercial"), ("text", "SCOWL")]
)
@pytest.mark.parametrize("recorded", [True, False])
def test_terms_follow_an_export_of_an_export(cli, tmp_path, name, words, recorded):
    cli("export", name, tmp_path / "first")
    without(tmp_path / "first", *[] if recorded else ["terms"])
    cli("export", tmp_path / "first", tmp_path / "second", "--compact")
    assert words in (tmp_path / "second" / "README.md").read_text()
    terms = (BUNDLED[name] / "TERMS.txt").read_text().strip()
    assert terms in (tmp_path / "second" / "TERMS.txt").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("recorded", [True, False])
def test_a_run_passes_on_its_source_s_terms_but_not_its_path(
    cli, folder, tmp_path, monkeypatch, recorded
):
    monkeypatch.chdir(tmp_path)
    cli("export", "house-numbers", "clients/acme")
    config = tiny_config(folder, init_from="clients/acme", **{"train.steps": 1})
    config.model.widths = 32, 16
    cond_attention.train(config, "run")
    if recorded:
        shutil.rmtree("clients")
    else:
        without(tmp_path / "run", "terms")
    cli("export", "run", "out")
    assert "non-commercial" in (tmp_path / "out" / "README.md").read_text()
    assert "acme" not in published(tmp_path / "out")


@pytest.mark.parametrize(
    ("key", "value", "is_private"),
    [
        ("encoder.weights", "clients/acme", True),
        ("encoder.weights", "../weights.safetensors", True),
        ("encoder.weights", "random", False),
        ("init_from", "acme", True),
        ("init_from", "captions", False),
        ("init_from", "hf://someone/model", False),
    ],
)
def test_a_path_is_private_whether_or_not_it_exists_from_here(key, value, is_private):
    spec = read_spec(ROOT / "tests/stored/v1/conditional_export")
    spec.config.update_from_flattened_dict({key: value})
    assert (key in split_paths(spec)[1]) == is_private


@pytest.mark.parametrize("name", ["vocabulary.json", "model.safetensors", "config.json"])
def test_a_file_of_another_model_is_refused(cli, tmp_path, name):
    spec, weights = read_model("house-numbers")
    write_export(tmp_path / "own", spec, weights)
    other = spec._replace(vocabulary=list("abcdefghij"))
    write_export(tmp_path / "other", other, {key: x + 1 for key, x in weights.items()})
    shutil.copy(tmp_path / "other" / name, tmp_path / "own")
    with pytest.raises(InputError, match="do not fit each other"):
        cond_attention.load(tmp_path / "own")


@pytest.mark.parametrize("name", BUNDLED)
def test_the_bundled_models_have_checksums(tmp_path, name):
    copy = shutil.copytree(BUNDLED[name], tmp_path / name)
    whole = (copy / "model.safetensors").read_bytes()
    (copy / "model.safetensors").write_bytes(whole[:500_000] + bytes(4096) + whole[504_096:])
    with pytest.raises(InputError, match="damaged"):
        cond_attention.load(copy)
    tokens = json.loads((copy / "vocabulary.json").read_text())
    (copy / "vocabulary.json").write_text(json.dumps(tokens[::-1]))
    with pytest.raises(InputError, match=r"vocabulary\.json"):
        cond_attention.load(copy)
