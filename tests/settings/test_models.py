"""A model's fields are its keys."""

import copy
import functools
import itertools
import json
import pickle
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl import flags as absl_flags
from flax.core import DenyList
from flax.errors import ScopeParamNotFoundError, ScopeParamShapeError
from helpers import configured, narrow, noise
from jax.interpreters import partial_eval
from ml_collections import ConfigDict, config_flags

import cond_attention
from cond_attention import InputError, get_config
from cond_attention.captioning.models.decoder import Decoder
from cond_attention.settings.fallback import fallback_values
from cond_attention.settings.loading import CONFIGS_FOLDER, names_in
from cond_attention.settings.models import MODELS, Registered, build_model
from cond_attention.settings.overrides import override
from cond_attention.tasks import task_for

# One config for each built-in model.
CONFIGS = {get_config(name).model.name: name for name in names_in(CONFIGS_FOLDER)}
OTHER = {"attend": ("conv1_1",), "transfer": "relu", "compatibility": "cosine"}
SMALLER = {"widths": (4, 4, 4), "depths": (2, 1, 1), "pools": (2, 2, 1), "attend": ("conv2_1",)}
SMALLER |= {"hidden": 3, "attributes": 12, "dimensions": 2, "heads": 1}
SMALLER |= {"layer_norm": False}  # Some fields act only on batch norm.
KEY = jax.random.key(0)


def training_program(module, variables, inputs):
    """Its outputs, extra losses and statistics, less the operations that they do not depend on.

    None if the variables do not fit.
    """

    def run(bound):
        found = bound(*inputs, True)
        if isinstance(bound, Decoder):
            return found.logits, bound.losses(found, jnp.ones((2, 1, 1)))
        own = found.losses(jnp.zeros((2, 2), int), jnp.ones((2, 2))) if found.losses else {}
        return found.logits, own, jnp.asarray(found.stops)

    apply = functools.partial(module.apply, rngs=KEY, mutable=DenyList("params"), method=run)
    try:
        traced = jax.make_jaxpr(apply)(variables)
    except (ScopeParamNotFoundError, ScopeParamShapeError, ValueError):
        return None
    return text_of(traced)


def text_of(traced):
    used = partial_eval.dce_jaxpr(traced.jaxpr, [True] * len(traced.jaxpr.outvars))[0]
    return re.sub(r"0x\w+", "", f"{used} {traced.consts}")


def other_value(key, value):
    if key == "heads":  # They must divide the width.
        return 3
    if key == "hidden":
        return 2 * value
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + (1 if isinstance(value, int) else 0.05)
    return OTHER.get(key) or (value[0] + 1, *value[1:])


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_each_field_has_an_effect(name):
    config, fields = get_config(f"{CONFIGS[name]}:small"), MODELS[name].fields
    config.model.update({key: value for key, value in SMALLER.items() if key in fields})
    module = build_model(config, num_classes=16, length=2)
    words = np.ones((2, 1, 1), int)
    inputs = (noise(2 * 8, 8).reshape(2, 8, 8, 3) / np.float32(255),)
    inputs += (words, words > 0) if isinstance(module, Decoder) else ()

    def start(module):
        return jax.make_jaxpr(
            lambda: module.init(KEY, *inputs, isinstance(module, Decoder)), return_shape=True
        )()

    first, variables = start(module)
    usual = training_program(module, variables, inputs)
    assert usual
    assert training_program(module.clone(), variables, inputs) == usual
    assert text_of(start(module.clone())[0]) == text_of(first)
    for key in fields.keys() - {"copy_bonus"}:  # It acts only in decoding; see test_attributes.py.
        other = module.clone(**{key: other_value(key, config.model[key])})
        if training_program(other, variables, inputs) in (usual, None):
            assert text_of(start(other)[0]) != text_of(first), key


def test_every_built_in_model_has_a_config_with_its_keys_and_no_others():
    assert CONFIGS.keys() == {name for name, model in MODELS.items() if model.built_in}
    for name, preset in itertools.product(names_in(CONFIGS_FOLDER), ("", ":small")):
        model = get_config(name + preset).model
        task_keys = {"name", "temperature", "spelling", "calibration"}
        assert set(model) - task_keys == MODELS[model.name].fields.keys()


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("svhn_att2", "dense"),
        ("svhn_cnn11", "sweep"),
        ("coco_nic", "scaled"),
        ("coco_m_rnn", "lstm_dropout"),
    ],
)
def test_a_key_that_the_model_lacks_is_refused(cli, name, key):
    config = get_config(name)
    with pytest.raises(AttributeError):
        setattr(config.model, key, 1)
    with config.unlocked():
        config.model[key] = 1
    with pytest.raises(InputError, match=f"no setting model.{key}"):
        task_for(config).check()
    assert "no config key" in cli("train", f"--config={name}", f"--config.model.{key}=1")[2]


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setitem(MODELS, "mine", None)
    del MODELS["mine"]
    return cond_attention.register_model("mine")


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize(("given", "wanted"), [({}, 3), ({"hidden": 128}, 128), ({"hidden": 7}, 7)])
@pytest.mark.parametrize(
    "passed", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_registered_model_has_its_own_defaults_unless_the_user_sets_them(
    register, early, given, wanted, passed
):
    if early:
        register(narrow(3))
    config = get_config("demo")  # Its own model has a `hidden` of 128.
    config.model.update(**given, name="mine")
    register(narrow(3))
    assert task_for(passed(config)).config.model.to_dict() == {
        "name": "mine",
        "temperature": 1.0,
        "spelling": 0.0,
        "hidden": wanted,
    }


def test_fields_without_a_plain_default(register):
    @register
    class Mine(nn.Module):
        widths: tuple
        depth: int
        rate: float = 1
        activation: object = staticmethod(nn.relu)

    config = configured("demo", {"model.rate": 0.5, "model.name": "mine"})
    with pytest.raises(InputError, match=r"no default for model\.depth"):
        task_for(config).check()
    override(config, {"model.depth": "2"})
    task_for(config).check()
    module = build_model(config)
    assert (module.widths, module.depth, module.rate) == ((32, 64, 128, 128), 2, 0.5)


def test_our_models_keep_the_preset_s_values_and_take_their_own_defaults():
    assert configured("svhn_soft:small", {"model.name": "conditional_reader"}).model.scaled
    assert configured("svhn_att2", {"model.name": "dram"}).model == get_config("svhn_dram").model


@pytest.mark.slow
def test_a_run_keeps_the_defaults_that_it_began_with_but_refuses_another_choice(register, tmp_path):
    def train(default, name, **given):
        register(narrow(default))
        config = configured("demo", {"data.rendered": 12, "train.steps": 1, "model.name": "mine"})
        config.model.update(given)
        return cond_attention.train(config, tmp_path / name).config.model.hidden

    assert [train(default, "left") for default in (3, 4, 5)] == [3, 3, 3]
    with pytest.raises(InputError, match="was 3 and is now 4"):
        train(4, "left", hidden=4)
    assert train(4, "chosen", hidden=3) == 3
    assert train(4, "chosen") == 3


def test_a_config_is_still_an_ordinary_config_dict():
    config, values = get_config("svhn_cnn11"), absl_flags.FlagValues()
    argv = ["main", "--config.model.kernel=3", "--config.train.steps=7"]
    config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
    values(argv)
    assert (values.config.model.kernel, values.config.train.steps) == (3, 7)
    plain = ConfigDict(json.loads(config.to_json()))
    assert task_for(plain).config == config
    with config.unlocked():
        config.model.update(kernel=7, sweep=1.0)
        del config.model.kernel, config.model.sweep
    assert (config.model.kernel, config.model.unknown_keys()) == (5, [])
    for model in (plain.model, {"name": "dram"}):
        config.model = model
        task_for(config).check()


@pytest.mark.parametrize("config_name", ["svhn_att2:small", "reader", "coco_cond:small"])
def test_a_subclass_keeps_the_config_s_values_for_the_fields_that_it_inherits(
    register, config_name
):
    parent = get_config(config_name).model

    @register
    class Mine(MODELS[parent.name].module):
        hidden: int = 7
        extra: int = 1

    config = configured(config_name, {"model.name": "mine"})
    assert config.model.to_dict() == parent.to_dict() | {"name": "mine", "hidden": 7, "extra": 1}
    assert fallback_values(config, get_config("text")) == {}
    config.model.positions = False
    assert task_for(config).config.model.positions is False


@pytest.mark.slow
def test_a_subclass_s_run_that_began_with_its_fields_defaults_resumes(
    register, tmp_path, monkeypatch
):
    register(type("Mine", (MODELS["conditional_reader"].module,), {"__module__": __name__}))
    tiny = {"widths": "4,4", "depths": "1,1", "pools": "4,4", "attend": "conv2_1", "hidden": 4}
    settings = {f"model.{key}": value for key, value in tiny.items()} | {"model.name": "mine"}
    settings |= {"data.rendered": 12, "train.batch_size": 2}
    with monkeypatch.context() as patch:
        patch.setattr(Registered, "is_built_in_field", lambda self, _: self.built_in)
        cond_attention.train(configured("demo", settings | {"train.steps": 1}), tmp_path)
    model = cond_attention.train(configured("demo", settings | {"train.steps": 2}), tmp_path)
    assert (model.config.model.scaled, get_config("demo").model.scaled) == (False, True)
