"""When a run resumes, a key that the user did not set takes its stored value."""

import pytest
from helpers import ROOT, configured

from cond_attention import InputError, get_config
from cond_attention.engine.resuming import keep_stored_values, refuse_other_settings
from cond_attention.settings.config import flatten
from cond_attention.storage.migration import migrate
from cond_attention.storage.spec import Spec
from cond_attention.tasks import task_for

MEASURED = {"data.split_by": "content", "data.direction": "rtl", "data.crop": "box"}
MEASURED |= {"data.height": 48, "data.width": 96, "data.max_length": 7}


def stored_run(name, settings, recipe=None):
    config = configured(name, settings)
    return Spec(migrate(config.to_dict()), [], recipe=config.recipe if recipe is None else recipe)


def resumed(config, stored):
    task = task_for(config)
    keep_stored_values(task.config, stored, task.free_keys)
    refuse_other_settings(task.config, stored, task.free_keys, "workdir")
    return task.config


@pytest.mark.parametrize("recipe", [None, ""])
@pytest.mark.parametrize(
    ("name", "then"),
    [
        ("reader", MEASURED | {"optimizer.name": "adam", "train.steps": 6000, "init_from": ""}),
        ("captioner", {"encoder.name": "resnet50", "model.normalise": False, "seed": 3}),
        ("coco_text_sentence:small", {"model.hidden": 384, "stages.stage1.share": 30}),
        ("svhn_att2:fast", {"train.batch_size": 8, "optimizer.learning_rate": 3e-4}),
    ],
)
def test_a_key_that_is_not_given_takes_its_stored_value(name, then, recipe, capsys):
    stored = stored_run(name, then, recipe)
    assert flatten(resumed(get_config(name), stored)) == flatten(stored.config)
    said = capsys.readouterr().out
    assert {key for key in then if f"{key}=" in said} == then.keys() - MEASURED.keys()


def test_the_model_itself_is_kept_with_its_own_keys():
    stored = stored_run("demo", {"model.name": "dram", "model.glimpses": 2})
    assert resumed(get_config("demo"), stored).model == stored.config.model


@pytest.mark.parametrize(
    ("key", "value"), [("seed", 1), ("model.hidden", 7), ("data.height", 32), ("data.trim", 2)]
)
def test_a_given_change_is_refused_by_name(key, value):
    with pytest.raises(InputError, match=f"another run: {key} was \\d+ and is now {value}\\."):
        resumed(configured("reader", {key: value}), stored_run("reader", MEASURED))


def test_giving_the_config_s_own_value_is_a_change_too():
    with pytest.raises(InputError, match="seed was 5 and is now 0"):
        resumed(configured("demo", {"seed": 0}), stored_run("demo", {"seed": 5}))


@pytest.mark.parametrize(
    ("name", "recipe", "key"),
    [
        ("svhn_att1:small", None, "model.attend"),
        ("svhn_att2", None, "began with the config svhn_att2:small, augment.colours"),
        ("svhn_dram:small", "", "model.name"),
        ("coco_cond:small", "", "task"),
    ],
)
def test_another_config_is_refused_by_the_keys_that_differ(name, recipe, key):
    with pytest.raises(InputError, match=f"{key} was"):
        resumed(get_config(name), stored_run("svhn_att2:small", {}, recipe))


def test_a_config_file_is_the_same_recipe_as_its_name():
    stored = stored_run("svhn_att2:small", {"seed": 5})
    assert resumed(get_config(f"{ROOT}/configs/svhn_att2.py:small"), stored).seed == 5


def test_automatic_values_count_as_unset_even_if_they_are_given():
    automatic = {key: "auto" if isinstance(value, str) else 0 for key, value in MEASURED.items()}
    stored = stored_run("reader", MEASURED | {"dtype": "float32"})
    config = resumed(configured("reader", automatic | {"dtype": "auto"}), stored)
    assert (config.data, config.dtype) == (stored.config.data, "auto")


def test_steps_are_kept_unless_steps_or_epochs_are_given():
    stored, cases = stored_run("svhn_att2:fast", {"train.steps": 70}), {}
    for key in ("seed", "train.steps", "train.epochs"):
        cases[key] = resumed(configured("svhn_att2:fast", {key: 90 * (key != "seed")}), stored)
    assert [config.train.steps for config in cases.values()] == [70, 90, 0]  # 0 follows the epochs.


def test_migration_gives_old_values_for_later_keys_and_drops_retired_ones():
    old = get_config("coco_nic:small").to_dict()
    del old["data"]["split_by"], old["data"]["tokens"], old["decode"]["never_last"]
    old["model"] |= {"word_deviation": 0.3, "scaled": True}
    config = migrate(old)
    assert (config.data.split_by, config.data.tokens) == ("path", "english")
    assert config.model == get_config("coco_nic:small").model
    task_for(config).check()
