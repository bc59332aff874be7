import re

import pytest
from helpers import ROOT

import cond_attention
from cond_attention import InputError
from cond_attention.settings.config import flatten
from cond_attention.settings.loading import CONFIGS_FOLDER, names_in, with_defaults
from cond_attention.settings.overrides import override
from cond_attention.tasks import task_for


@pytest.mark.parametrize("preset", ["", ":small"])
@pytest.mark.parametrize("name", names_in(CONFIGS_FOLDER))
def test_every_config_is_valid_by_name_and_by_file(name, preset):
    config = cond_attention.get_config(name + preset)
    task_for(config).check()
    assert config == cond_attention.get_config(f"{ROOT}/configs/{name}.py{preset}")


@pytest.mark.parametrize(
    "name",
    ["svhn_att1", "svhn_att2", "svhn_weak_att1", "svhn_weak_att2", "coco_cond", "coco_text_2gram"],
)
def test_fast_has_the_paper_s_size_and_the_small_recipe(name):
    paper, small, fast = (cond_attention.get_config(name + p) for p in ("", ":small", ":fast"))
    task_for(fast).check()
    paper, small, fast = map(flatten, (paper, small, fast))
    for key in ("widths", "depths", "pools", "attend", "hidden", "first_stride"):
        assert fast.get(f"model.{key}") == paper.get(f"model.{key}")
    assert fast.get("encoder.name") == paper.get("encoder.name")
    recipe = re.compile(r"augment\..*|stages\..*|.*(dropout|scaled|schedule|l2|clip_norm)")
    assert all(fast[key] == small[key] for key in filter(recipe.fullmatch, fast))


@pytest.mark.parametrize("name", names_in(CONFIGS_FOLDER))
def test_every_key_is_documented(name):
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs" / "configs.md").read_text()))
    keys = {re.sub(r"stages\.\w+\.", "", key) for key in flatten(cond_attention.get_config(name))}
    assert {key for key in keys if not key.startswith("model.")} <= documented


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("train.steps", "3e5", 300_000),
        ("data.alphabet", "0123", "0123"),
        ("data.skip_bad", "true", True),
        ("optimizer.l2", "0", 0.0),
        ("model.widths", "(8, 16)", (8, 16)),
        ("model.attend", "conv5_3", ("conv5_3",)),
        ("model.attend", "('conv5_3',)", ("conv5_3",)),
    ],
)
def test_overrides_take_the_type_of_their_key(key, text, value):
    config = cond_attention.get_config("svhn_att2")
    override(config, {key: text})
    assert repr(flatten(config)[key]) == repr(value)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config=svhn_at2", "did you mean 'svhn_att2'"),
        ("--config=demo:smal", "did you mean 'small'"),
        ("--config=demo:fast", "papers' own models"),
        ("--config=svhn_cnn11:fast", "papers' own models"),
        ("--config.train.step=5", "did you mean 'train.steps'"),
        ("--config.train.steps=many", "give a value like"),
        ("--config.train.steps=1.5", "give a value like"),
        ("--config.train.steps=0", "above 0"),
        ("--config.optimizer.learning_rate=nan", "finite"),
        ("--config.optimizer.schedule=onecycle", "did you mean 'one_cycle'"),
        ("--config.model.name=conditional", "did you mean 'conditional_reader'"),
        ("--config.train.batch_size=33", "use 32 or 34"),
        ("--config.data.path=nowhere", "nowhere does not exist"),
        ("--work=x", "unrecognized"),
    ],
)
def test_mistakes_get_one_line_and_status_2(cli, tmp_path, flag, message):
    status, _, err = cli("train", "--config=demo", f"--workdir={tmp_path}", flag)
    assert status == 2
    assert message in err
    assert err.count("\n") == 1


def test_a_mistake_in_a_config_file_names_its_line(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import cond_attention\n"
        "def get_config():\n"
        "    config = cond_attention.get_config('reader')\n"
        "    config.train.step = 5\n"
    )
    with pytest.raises(InputError, match=r'(?s)mine\.py, line 4.*"steps"'):
        cond_attention.get_config(tmp_path / "mine.py")


def test_a_stored_config_gains_the_defaults_of_later_keys():
    stored = cond_attention.get_config("reader").to_dict()
    del stored["model"]["positions"]
    assert with_defaults(stored).model.positions is False
    assert with_defaults(stored).model.scaled is True
