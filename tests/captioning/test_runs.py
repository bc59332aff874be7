"""Whole captioning runs: the three stages, the cache, and the commands."""

import json
import shutil

import jax
import numpy as np
import pytest
from helpers import TINY_CAPTIONS, assert_same_end, configured, log_rows
from PIL import Image

import cond_attention
from cond_attention.captioning import starting
from cond_attention.data.folders import data_dir
from cond_attention.engine.stages import plan
from cond_attention.storage.checkpoints import Checkpoints
from cond_attention.storage.trees import get_part, to_named
from cond_attention.storage.workdir import Workdir
from cond_attention.tasks import task_for

pytestmark = [pytest.mark.usefixtures("without_meteor"), pytest.mark.slow]


def staged_config(scenes, **changes):
    return configured("coco_text_sentence", TINY_CAPTIONS | {"data.path": scenes} | changes)


@pytest.fixture(scope="module")
def staged(scenes, tmp_path_factory):
    """A run of the three stages, with a copy of the workdir from after each checkpoint."""
    root, save = tmp_path_factory.mktemp("staged"), Checkpoints.save

    def save_and_copy(self, step, *args, **kwargs):
        save(self, step, *args, **kwargs)
        if self.folder.name == "latest":
            shutil.copytree(root / "run", root / str(step))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_copy)
        cond_attention.train(staged_config(scenes), root / "run")
    return root


def weights_at(staged, step):
    arrays = Workdir(staged / str(step)).latest.newest().arrays
    return {k.removeprefix("variables/"): v for k, v in arrays.items() if k.startswith("variables")}


def test_each_stage_changes_exactly_the_parameters_that_it_should(staged):
    first = jax.jit(cond_attention.load(staged / "run").predictor.initial_variables)(
        jax.random.key(0)
    )
    states = [to_named(first), *(weights_at(staged, step) for step in (40, 100, 160))]
    changed = [
        {name for name in before if not np.array_equal(before[name], after[name])}
        for before, after in zip(states, states[1:], strict=False)  # noqa: RUF007
    ]
    encoder = {name for name in states[0] if "/encoder/" in name}
    mask = {"params/decoder/text_mask"}
    decoder = states[0].keys() - encoder - mask
    assert changed == [decoder, decoder | encoder, decoder | mask]


@pytest.mark.parametrize("step", [20, 40, 80, 120])
def test_a_run_resumes_within_and_between_stages(scenes, staged, tmp_path, capsys, step):
    run = shutil.copytree(staged / str(step), tmp_path / "run")
    cond_attention.train(staged_config(scenes), run)
    assert f"Resuming from step {step}" in capsys.readouterr().out
    assert_same_end(run, staged / "run")


def test_more_steps_extend_only_the_last_stage(scenes, staged, tmp_path, capsys):
    paper, small = (task_for(configured(f"coco_text_sentence{x}", {})) for x in ("", ":small"))
    assert [x.steps.start for x in plan(paper.stages(), 400_000)] == [0, 100_000, 250_000]
    assert [stage.name for stage in small.stages()] == ["stage3"]
    run = shutil.copytree(staged / "80", tmp_path / "run")
    cond_attention.train(staged_config(scenes, **{"train.steps": 170}), run)
    out = capsys.readouterr().out
    assert "stage2 trains the decoder and encoder until step 100" in out
    assert "stage3 trains the decoder until step 170" in out


def test_the_model_is_the_last_stage_s_best_by_cider(staged):
    scores = [
        (r["validation/CIDEr"], r["step"]) for r in log_rows(staged / "run") if "loss" not in r
    ]
    assert Workdir(staged / "run").best.newest().step == max(s for s in scores if s[1] > 100)[1]
    assert json.loads((staged / "run" / "scores.json").read_text())["Bleu_4"] > 0.99


def test_a_model_from_before_the_last_stage_has_no_attention_or_masks(cli, scenes, staged):
    assert cond_attention.load(staged / "80").predict([scenes / "0.png"])[0].attention == {}
    assert cli("neighbours", staged / "80", "red")[0] == 2


def test_neighbours_are_the_nearest_rows_of_w_c(cli, staged):
    model = cond_attention.load(staged / "run").predictor
    masks = dict(
        zip(model.spec.vocabulary, model.variables["params"]["decoder"]["text_mask"], strict=True)
    )
    others = sorted(
        ["two", "big", "green", "blue", "blocks"],
        key=lambda w: float(((masks[w] - masks["red"]) ** 2).sum()),
    )
    assert cli("neighbours", staged / "run", "red")[1] == f"red: {' '.join(others)}\n"
    assert "did you mean 'green'" in cli("neighbours", staged / "run", "gren")[2]


def test_features_are_shared_until_the_weights_preprocessing_or_images_change(
    scenes, staged, tmp_path
):
    def new_files(model, data=None):
        before = set(data_dir().glob("cond_attention_cache/features_*/0.rows"))
        model.evaluate(data, "validation")
        return len(set(data_dir().glob("cond_attention_cache/features_*/0.rows")) - before)

    model = cond_attention.load(staged / "run")
    assert new_files(model) == new_files(cond_attention.load(staged / "20")) == 0
    assert new_files(cond_attention.load(staged / "80")) == 1
    model.config.data.path = str(shutil.copytree(scenes, tmp_path / "copy"))
    assert new_files(model) == 0  # A copy is the same data.
    for file in (tmp_path / "copy").glob("*.png"):
        Image.open(file).rotate(180).save(file)
    assert new_files(model) == 1
    model.config.data.height += 2
    assert new_files(model) == 1
    model.config.encoder.mean = (0.5, 0.5, 0.5)
    assert new_files(model) == 1


def test_eval_predict_score_and_export_agree_whatever_the_references(cli, scenes, staged, tmp_path):
    model, results = tmp_path / "model", tmp_path / "results.json"
    cli("export", staged / "run", model)
    cli(
        "predict",
        model,
        scenes,
        "--beam-size=3",
        f"--coco={results}",
        f"--attention={tmp_path}/maps",
    )
    predicted = [row["caption"] for row in json.loads(results.read_text())]
    assert len(list((tmp_path / "maps").iterdir())) == len(predicted) == 60

    files = sorted(scenes.glob("*.png"))
    images = [{"id": index, "file_name": str(file)} for index, file in enumerate(files)]
    expected = [{"image_id": index, "caption": text} for index, text in enumerate(predicted)]
    for reference in ("two red blocks", "something else", None):
        annotations = [
            {"image_id": i, "caption": f"{reference} {i}"} for i in range(60) if reference
        ]
        (tmp_path / "data.json").write_text(
            json.dumps({"images": images, "annotations": annotations})
        )
        status, out, _ = cli(
            "eval",
            model,
            f"--data={tmp_path}/data.json",
            "--beam-size=3",
            f"--results={results}",
            "--json",
        )
        assert status == 0
        assert json.loads(results.read_text()) == expected
        rescored = cli("score", results, tmp_path / "data.json", "--json")[1]
        assert json.loads(out) == (json.loads(rescored) if reference else {"examples": 60})


def test_init_from_matches_words_by_their_text(scenes, staged, tmp_path):
    other = shutil.copytree(scenes, tmp_path / "other")
    (other / "labels.csv").write_text((scenes / "labels.csv").read_text().replace("Two", "A a"))
    changes = {"init_from": staged / "run", "train.steps": 3, "optimizer.learning_rate": 1e-9}
    changes |= {"stages.stage1.share": 0, "stages.stage2.share": 0}
    new = cond_attention.train(staged_config(other, **changes), tmp_path / "run").predictor
    old = cond_attention.load(staged / "run").predictor
    assert new.spec.vocabulary.index("big") != old.spec.vocabulary.index("big")
    rows = [
        m.variables["params"]["decoder"]["classifier"]["kernel"][:, m.spec.vocabulary.index("big")]
        for m in (new, old)
    ]
    np.testing.assert_allclose(*rows, atol=1e-6)


def test_init_from_never_takes_the_layers_of_another_encoder(staged, monkeypatch):
    old = cond_attention.load(staged / "run").predictor
    old.config.update(init_from=str(staged / "run"), encoder={"name": "resnet18"})
    zeros, ones = (jax.tree.map(fill, old.variables) for fill in (np.zeros_like, np.ones_like))
    monkeypatch.setattr(starting, "load_weights", lambda *_: get_part(ones, "encoder"))
    old.config.encoder.weights = ""
    started = starting.starting_weights(zeros, old.spec)["params"]
    np.testing.assert_equal(started["encoder"], ones["params"]["encoder"])
    np.testing.assert_equal(started["decoder"], jax.device_get(old.variables["params"]["decoder"]))


@pytest.mark.parametrize(
    ("flag", "message"),
    [("encoder.name=resnet", "did you mean"), ("encoder.output=vector", "encoder.output=map")],
)
def test_a_mistake_in_the_model_is_found_before_the_data_is_touched(cli, tmp_path, flag, message):
    status, _, err = cli("train", "--config=coco_cond", f"--config.{flag}", f"--workdir={tmp_path}")
    assert status == 2
    assert message in err


def test_the_vocabulary_comes_from_training_captions_alone(scenes, tmp_path):
    lines = ["file,text,split", *(f"{scenes}/{i}.png,a block,train" for i in range(4))]
    lines += [
        f"{scenes}/4.png,held out,val",
        f"{scenes}/5.png,secret,test",
        f"{scenes}/6.png,,train",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    config = configured("captioner", TINY_CAPTIONS | {"data.path": tmp_path, "train.steps": 2})
    model = cond_attention.train(config, tmp_path / "run")
    assert model.predictor.spec.vocabulary == ["<EOS>", "<UNK>", "a", "block"]
    [prediction] = model.predict([scenes / "0.png"])
    assert prediction.attention["places"].shape == (len(prediction.tokens), 3, 3)


def test_the_demo_runs_with_no_data(cli, tmp_path):
    flags = ["--config.data.rendered=48", "--config.train.steps=2", f"--workdir={tmp_path}"]
    status, out, _ = cli("train", "--config=demo_captions", *flags)
    assert status == 0
    assert "test: 4 examples, BLEU-1" in out


@pytest.mark.slow
def test_edited_captions_do_not_reorder_a_resumed_run_s_words(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")

    def vocabulary(steps, name):
        settings = TINY_CAPTIONS | {"data.path": data, "train.steps": steps}
        model = cond_attention.train(configured("coco_cond:small", settings), tmp_path / name)
        return model.predictor.spec.vocabulary

    before, table = vocabulary(1, "run"), data / "labels.csv"
    table.write_text(table.read_text().replace("Two big", "Two two big"))
    assert vocabulary(2, "run") == before != vocabulary(1, "new")
