import csv
import functools
import json
import shutil
import zipfile

import jax
import numpy as np
import pytest
from helpers import TINY, TINY_CAPTIONS, configured, flags, prepared_task
from scipy import stats

import cond_attention
from cond_attention.captioning.metrics.scores import caption_scores
from cond_attention.captioning.scorer import CaptionerScorer
from cond_attention.engine.predictor import Answer
from cond_attention.engine.shared_stages import shared_stage
from cond_attention.engine.stages import Stage
from cond_attention.reading.scorer import ReaderScorer
from cond_attention.runtime.flops import flops
from cond_attention.settings.config import flatten
from cond_attention.settings.loading import CONFIGS_FOLDER, names_in
from cond_attention.storage.checkpoints import Checkpoints
from cond_attention.storage.files import write_atomically
from cond_attention.storage.locks import lease
from cond_attention.storage.spec import Spec
from cond_attention.storage.workdir import Workdir
from cond_attention.tables import ratings, runs
from cond_attention.tables.definitions import TABLES, get_table, row_config
from cond_attention.tables.statistics import difference, estimate
from cond_attention.tasks import task_for

pytestmark = pytest.mark.usefixtures("without_meteor")
CAPTIONS = TINY_CAPTIONS | {"train.steps": 24, "train.eval_every": 24, "model.hidden": 8}
CAPTIONERS = sorted({row.config for t in ("he_table4", "zhou_table5") for row in get_table(t).rows})


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_list_has_every_table_and_row(cli):
    listed = json.loads(cli("tables", "--list", "--json")[1])
    sizes = {name: len(rows) for name, rows in listed.items()}
    assert list(sizes.values()) == [5, 9, 5, 8, 5, 4, 5, 1, 8, 3, 2]
    for row in (row for rows in listed.values() for row in rows):
        assert row["config"] in names_in(CONFIGS_FOLDER)
        assert row["config"].startswith(("svhn_", "coco_"))


@pytest.mark.slow
@pytest.mark.parametrize("name", names_in(TABLES))
def test_the_rows_of_a_small_table_see_the_same_examples(name):
    def protocol(row):
        settings = flatten(row_config(row, "small", {}))
        common = ("data.", "augment.", "train.", "optimizer.", "seed")
        return {key: value for key, value in settings.items() if key.startswith(common)}

    first, *others = map(protocol, get_table(name).rows)
    assert others == [first] * len(others)
    configs = {row.config for row in get_table(name).rows}
    assert {config for pair in get_table(name).comparisons for config in pair} <= configs


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["he_table"], "did you mean"),
        (["he_table2", "--rows=att3", "--dry-run"], "no row 'att3'"),
        (["he_table2", "--seeds=0"], "above 0"),
        (["he_table2"], "No data"),
        ([], "Name a table"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, words, message):
    status, _, err = cli("tables", *words, f"--workdir={tmp_path}")
    assert (status, message in err) == (2, True)


def test_a_dry_run_needs_no_data_and_writes_nothing(cli, tmp_path):
    status, out, _ = cli(
        "tables", "he_table2", "--dry-run", "--rows=ATT2", "--seeds=2", f"--workdir={tmp_path}"
    )
    assert (status, list(tmp_path.iterdir())) == (0, [])
    assert f"| att2 | svhn_att2 | {2 * 4200 + 3 * 700:,} |" in out


def test_the_estimate_counts_the_papers_multiply_adds_and_every_turn_of_a_loop():
    task = task_for(cond_attention.get_config("svhn_att2"))
    model = task.predictor(Spec(task.config, list("0123456789")))
    forward, _ = task.cost(model, jax.eval_shape(model.initial_variables, jax.random.key(0)))
    assert forward == pytest.approx(2 * 10.9e9, rel=0.01)
    assert flops(lambda x: jax.lax.scan(lambda y, _: (y @ x, 0), x, length=7), np.eye(3)) == 7 * 54


def resampled(scorer, texts, labels):
    return scorer.resampled([Answer(text, 1) for text in texts], labels)


def test_the_bootstrap_interval_is_the_binomial_one():
    texts, labels = ["1"] * 800 + ["7"] * 200, [["1"]] * 1000
    outcome = {
        "scores": {"sequence_accuracy": 0.8},
        "resampled": resampled(ReaderScorer(), texts, labels),
    }
    wanted = np.divide(stats.binom(1000, 0.8).interval(0.95), 10)
    np.testing.assert_allclose(estimate([outcome], "sequence_accuracy").interval, wanted, atol=0.3)


def test_resampled_bleu_is_the_bleu_of_the_resampled_images():
    rng = np.random.default_rng(0)
    texts, *references = (
        [" ".join(rng.choice(list("abc"), rng.integers(3, 9))) for _ in range(20)] for _ in range(3)
    )
    references, draw = (
        list(zip(*references, strict=True)),
        np.random.RandomState(0).randint(20, size=20),
    )
    wanted = caption_scores([texts[i] for i in draw], [references[i] for i in draw])
    ours = resampled(CaptionerScorer(), texts, references)
    assert ours["Bleu_4"][0] == pytest.approx(wanted["Bleu_4"], abs=1e-4)
    assert np.mean(ours["CIDEr"]) == pytest.approx(
        caption_scores(texts, references)["CIDEr"], rel=0.02
    )


@pytest.mark.parametrize(
    ("gains", "noise", "verdict"),
    [
        ([2, 2.1, 1.9], 0.1, "yes"),
        ([-2, -2.1, -1.9], 0.1, "no, it is worse"),
        ([2, 2.1, 1.9], 3, "can't tell"),
        ([6, 0.1, -0.1], 0.1, "can't tell"),
        ([9], 0.1, "can't tell"),
    ],
)
def test_a_verdict_needs_both_the_images_and_the_seeds(gains, noise, verdict):
    def outcome(mean, spread):
        scores = {"scores": {"m": mean / 100}, "resampled": {"m": (mean + spread) / 100}}
        return scores | {"data": {"test": "the same"}}

    shared, own = np.random.default_rng(0).normal(size=(2, 1000))
    first = [outcome(50 + gain, 9 * shared + noise * own) for gain in gains]
    found = difference(first, [outcome(50, 9 * shared)] * 3, "m")
    assert found.verdict == verdict
    if len(gains) > 1:
        np.testing.assert_allclose(
            found.over_seeds, stats.ttest_1samp(gains, 0).confidence_interval()
        )


@pytest.mark.slow
def test_a_table_survives_an_interruption_and_then_trains_nothing(
    cli, folder, tmp_path, monkeypatch
):
    data = {"data.crop": "none", "data.trim": 0, "data.alphabet": "rgb", "data.max_length": 2}
    settings = TINY | data | {"train.steps": 16, "train.checkpoint_every": 8}
    command = [
        "tables",
        "he_table2",
        "--rows=att2",
        f"--data={folder}",
        f"--workdir={tmp_path}",
        *flags(settings),
    ]
    save = Checkpoints.save

    def interrupted(self, step, tree, **info):
        save(self, step, tree, **info)
        if step == 8:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", interrupted)
        assert cli(*command)[0] == 130
    status, out, _ = cli(*command, "--seeds=2")
    assert (status, "Trial" in out, "Resuming from step 8" in out) == (0, False, True)

    outcomes = list(
        map(json.loads, (tmp_path / "outcomes/he_table2.jsonl").read_text().splitlines())
    )
    tried = {o["rate"]: o["validation"]["digit_accuracy"] for o in outcomes if "scores" not in o}
    finals = [cond_attention.load(path) for path in tmp_path.glob("runs/*")]
    assert sorted(tried) == [0.01, 0.02, 0.04]
    assert sorted(model.config.seed for model in finals) == [0, 1]
    assert {tried[model.config.optimizer.learning_rate] for model in finals} == {
        max(tried.values())
    }
    other, *_, row, _ = rows_of(tmp_path / "he_table2.csv")
    wanted = 100 * np.mean([model.evaluate()["sequence_accuracy"] for model in finals])
    assert float(row["low"]) <= float(row["ours"]) == pytest.approx(wanted, abs=0.01)
    assert (row["published"], other["ours"], other["status"]) == ("97.15", "", "not run yet")
    assert (tmp_path / "he_table2.png").read_bytes().startswith(b"\x89PNG")
    changes = (tmp_path / "he_table2.md").read_text().split("Changed in every row: ")[1]
    assert ("data.alphabet=rgb" in changes, "data.path" in changes) == (True, False)

    monkeypatch.setattr(runs, "fit", None)
    assert cli(*command)[0] == 0


def test_a_row_whose_encoder_cannot_be_downloaded_is_not_run(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    settings = CAPTIONS | {"encoder.weights": "nobody/nothing"}
    words = "--rows=sc-vgg-16", f"--data={scenes}", f"--workdir={tmp_path}", *flags(settings)
    assert cli("tables", "zhou_table3", *words)[0] == 0
    assert rows_of(tmp_path / "zhou_table3.csv")[0]["status"] == "not run: no weights"


@pytest.mark.parametrize("name", CAPTIONERS)
def test_every_captioner_accepts_a_data_set(scenes, name):
    task = prepared_task(configured(f"{name}:small", CAPTIONS | {"data.path": scenes}))
    assert "blocks" in task.spec.vocabulary


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture
def table(cli, scenes, root, monkeypatch):
    """All in one workdir, with one trial in place of three."""
    monkeypatch.setattr(runs, "LEARNING_RATE_FACTORS", (1.0,))
    monkeypatch.setattr(runs, "TRIAL_STEP_FRACTION", 0.5)
    return lambda *words: cli(
        "tables", f"--data={scenes}", f"--workdir={root}", *flags(CAPTIONS), *words
    )


def test_rows_share_stages_and_tables_share_runs_with_no_change_of_result(table, root, tmp_path):
    staged = "--config.stages.stage1.share=100"  # As at full scale.
    out = table("zhou_table5", "--rows=img-gLSTM,sentence", staged)[1]
    assert out.count("stage1 is shared") == 2
    assert "| sentence | img-gLSTM |" in out
    assert "Seed" not in table("zhou_table2", "--rows=sc-tanh", staged)[1]
    [shared] = (p for p in root.glob("runs/*") if cond_attention.load(p).config.model.conditional)
    cond_attention.train(cond_attention.load(shared).config, tmp_path)
    np.testing.assert_equal(*(Workdir(path).latest.newest().arrays for path in (shared, tmp_path)))


def test_two_jobs_may_write_one_file_at_once(tmp_path, monkeypatch):
    path = tmp_path / "table.md"

    def other_job_cuts_in(descriptor):
        monkeypatch.undo()
        write_atomically(path, "the other job's longer table")

    monkeypatch.setattr("os.fsync", other_job_cuts_in)
    write_atomically(path, "ours")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"table.md": "ours"}


def test_a_job_goes_on_while_another_stores_the_same_stage(tmp_path):
    spec = Spec(cond_attention.get_config("coco_text_sentence:small"), ["a"])
    once = functools.partial(shared_stage, tmp_path, spec, [Stage("stage1", steps=range(3))])
    once(lambda: {"weight": 1})
    [stored] = tmp_path.glob("*/3")
    shutil.rmtree(stored)
    with lease(stored.parent):
        assert once(lambda: {"weight": 2}) == {"weight": 2}
    assert not stored.exists()


def test_rating_sheets_are_blind_and_are_tallied_and_never_replaced(table, root):
    assert "not rated" in table("zhou_table6")[1]
    sheets, key = (
        root / "zhou_table6_sheets",
        json.loads((root / "zhou_table6_key.json").read_text()),
    )
    assert not any("LSTM" in file.read_text() for file in sheets.glob("sheet*"))
    first, second = rows_of(sheets / "sheet1.csv"), rows_of(sheets / "sheet2.csv")
    assert [key[row["item"]] for row in first] != [key[row["item"]] for row in second]
    assert sorted(row["caption"] for row in first) == sorted(row["caption"] for row in second)

    lines = (f"{row['item']};{3 if key[row['item']] == 'sentence' else '1,0'};" for row in first)
    (sheets / "sheet1.csv").write_text(
        "My sheet\nItem;Content;Grammar\n" + "\n".join(lines), "utf-16"
    )
    assert f"| sentence | 3.00 | {len(first) // 3} | 2.0 | not rated |" in table("zhou_table6")[1]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a,4,", "give 0, 1, 2 or 3"),
        ("a,2.5,", "give 0"),
        ("z,1,", "no item"),
        ("a,1,\na,2,", "two"),
    ],
)
def test_a_bad_rating_is_named(tmp_path, lines, message):
    (tmp_path / "key.json").write_text('{"a": "ours"}')
    (tmp_path / "sheet.csv").write_text(f"item,content,grammar\n{lines}\n")
    with pytest.raises(cond_attention.InputError, match=f"line [23]: .*{message}"):
        ratings.tally(tmp_path, tmp_path / "key.json")


def test_the_submission_has_a_caption_for_every_image_of_both_folders(
    table, root, scenes, tmp_path
):
    data = shutil.copytree(scenes, tmp_path / "scenes")
    for split in ("val2014", "test2014"):
        (data / split).mkdir()
        shutil.copy(data / "0.png", data / split / f"COCO_{split}_000000000042.jpg")
    assert table("zhou_table7", f"--data={data}")[0] == 0
    archive = zipfile.ZipFile(root / "zhou_table7" / "coconeuraltalk2.zip")
    names = [f"captions_{split}_coconeuraltalk2_results.json" for split in ("val2014", "test2014")]
    assert archive.namelist() == names
    assert [entry["image_id"] for entry in json.loads(archive.read(names[1]))] == [42]
