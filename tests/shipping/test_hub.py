"""Publishing an export, and using one from a local stand-in for the hub."""

import errno
import json
import shutil
import socket

import huggingface_hub
import pytest
from helpers import noise, tiny_config
from huggingface_hub.utils import DEFAULT_IGNORE_PATTERNS, filter_repo_objects

import cond_attention
from cond_attention import InputError
from cond_attention.reading.exporter import ReaderExporter
from cond_attention.shipping.card import card
from cond_attention.storage.models import find_model
from cond_attention.storage.spec import Spec

NAME = "hf://someone/blocks"


@pytest.fixture
def published(workdir, hub, tmp_path, cli):
    """Only what `hf upload` would send."""
    cli("export", workdir, export := tmp_path / "blocks")
    files = [str(path.relative_to(export)) for path in export.rglob("*") if path.is_file()]
    for name in filter_repo_objects(files, ignore_patterns=DEFAULT_IGNORE_PATTERNS):
        shutil.copy(export / name, hub)
    return export


def test_an_upload_has_a_card_and_no_path_but_the_export_still_finds_its_data(
    published, hub, workdir, folder
):
    files = {path.name: path.read_bytes() for path in hub.iterdir()}
    assert sorted(files) == ["README.md", "config.json", "model.safetensors", "vocabulary.json"]
    assert not any(folder.parent.name.encode() in content for content in files.values())
    found = huggingface_hub.ModelCard(files["README.md"].decode())
    assert (found.data.library_name, found.data.pipeline_tag) == ("cond-attention", "image-to-text")
    scores = cond_attention.load(published).evaluate()
    assert scores == cond_attention.load(workdir).evaluate()
    results = {x.metric_type: x.metric_value for x in found.data.eval_results}
    assert results == {key: value for key, value in scores.items() if key != "examples"}
    assert {x.dataset_name for x in found.data.eval_results} == {folder.name}
    assert "`bgr`" in found.text


def test_a_card_keeps_the_users_text_as_text_and_the_terms_of_bundled_weights(tmp_path, cli):
    spec = Spec(tiny_config(""), list("``<b>"), data_name="a: b\n---")
    spec = spec._replace(scores={"split": "test", "examples": 3, "sequence_accuracy": 1.0})
    found = huggingface_hub.ModelCard(card("x", spec, ReaderExporter().card_facts(spec)))
    assert found.data.eval_results[0].dataset_name == "a: b\n---"
    assert "``` ``<b> ```" in found.text
    cli("export", "house-numbers", tmp_path / "a")
    written = (tmp_path / "a" / "README.md").read_text()
    assert ("non-commercial" in written, "a subset of SVHN" in written) == (True, True)
    (tmp_path / "README.md").write_text("Mine")
    assert cli("export", tmp_path / "a", tmp_path)[0] == 0
    assert (tmp_path / "README.md").read_text() == "Mine"


def test_it_is_a_model_for_commands_and_init_from_and_then_works_offline(
    published, workdir, folder, tmp_path, cli, monkeypatch, capsys
):
    wanted = cli("predict", workdir, folder / "0.png")[1]
    for name in (NAME, f"{NAME}@v1"):
        assert cli("predict", name, folder / "0.png")[:2] == (0, wanted)
    with socket.socket() as refusing:  # Bound, but not listening.
        refusing.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        monkeypatch.setitem(huggingface_hub.hf_hub_download.keywords, "endpoint", endpoint)
        assert cli("predict", NAME, folder / "0.png")[:2] == (0, wanted)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    assert cli("predict", NAME, folder / "0.png")[:2] == (0, wanted)
    assert cli("report", NAME, f"--data={folder}")[0] == 0
    assert (tmp_path / "report.html").exists()
    assert "give some with --data" in cli("eval", NAME)[2]
    assert "could not be reached" in cli("predict", f"{NAME}@v2", folder / "0.png")[2]
    cond_attention.train(tiny_config(folder, init_from=NAME, **{"train.steps": 1}), "run")
    assert f"from {NAME}. Not loaded: none" in capsys.readouterr().out


def test_a_strangers_config_opens_and_runs_nothing_here(published, hub, folder, tmp_path):
    def served(**values):
        stored = json.loads((published / "config.json").read_text())
        stored["config"]["data"]["path"] = str(folder)
        (hub / "config.json").write_text(json.dumps(stored | {"config": stored["config"] | values}))
        shutil.rmtree(tmp_path / "hub", ignore_errors=True)
        return cond_attention.load(NAME)

    (script := tmp_path / "script.py").write_text("raise SystemExit('It ran.')")
    model = served(fallback=f"{script}:small")
    assert (model.config.data.path, model.config.fallback) == ("", "")
    assert model.predict(noise(9, 9))[0].text
    with pytest.raises(InputError, match="There is no task"):
        served(task=f"{script}:")


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("hf://blocks", "", "write hf://OWNER/NAME"),
        ("hf://someone/../x", "", "write hf://OWNER/NAME"),
        (NAME, "", "does not hold what"),
        (NAME, '{"model_type": "bert"}', "does not hold what"),
    ],
)
def test_refusals(name, config, message, hub):
    (hub / "config.json").write_text(config)
    with pytest.raises(InputError, match=message):
        cond_attention.load(name)


@pytest.mark.parametrize("killed", [False, True])
def test_an_update_that_is_cut_off_leaves_the_last_whole_revision(
    published, hub, folder, tmp_path, cli, monkeypatch, killed
):
    wanted = cli("predict", NAME, folder / "0.png")[:2]
    (tmp_path / "commit").write_text("1" * 40)
    (hub / "model.safetensors.fails").write_text("403")
    if killed:  # As if after its first file.
        huggingface_hub.hf_hub_download("someone/blocks", "config.json")
    else:
        *found, err = cli("predict", NAME, folder / "0.png")
        assert (tuple(found), "cached commit 0000000" in err, "403" in err) == (wanted, True, True)
    with monkeypatch.context() as patch:
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        assert cli("predict", NAME, folder / "0.png")[:2] == wanted
    (hub / "model.safetensors.fails").unlink()
    assert find_model(NAME).name == "1" * 40


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("403 GatedRepo", "accept its terms"),
        ("403", "access was refused"),
        ("404 RepoNotFound", "check its name"),
        ("404 RevisionNotFound", "no such revision"),
    ],
)
def test_each_failure_names_its_cause(hub, answer, message):
    (hub / "config.json.fails").write_text(answer)
    with pytest.raises(InputError, match=message):
        cond_attention.load(NAME)


def test_a_full_disk_is_named(hub, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", full)
    with pytest.raises(InputError, match="the disk is full"):
        cond_attention.load(NAME)
