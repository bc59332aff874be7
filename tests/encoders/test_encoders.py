"""The encoders against outputs recorded from timm, and what comes with their weights."""

import json
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
from helpers import (
    TINY_CAPTIONS,
    configured,
    needing_hub,
    noise,
    randomised,
    write_synthetic_weights,
)
from ml_collections import ConfigDict

import cond_attention
from cond_attention import InputError
from cond_attention.captioning import starting
from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.models.decoder import image_map, image_vector
from cond_attention.encoders.registry import ENCODERS, Encoder, build_encoder, weights_source
from cond_attention.encoders.text_tower import TextEmbedder, TextTower
from cond_attention.encoders.vit import ViT
from cond_attention.encoders.weights import load_weights, preprocessing
from cond_attention.runtime.precision import training_precision
from cond_attention.settings.config import with_changes
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import join_parts, named_leaves
from cond_attention.tasks import task_for
from experiments.references.timm_outputs import IMAGE, MADE_UP, PUBLISHED, sample
from experiments.references.transformers_outputs import TEXTS, VIEWS

RECORDED = json.loads(Path(__file__).with_name("timm_outputs.json").read_text())
TRANSFORMERS = json.loads(Path(__file__).with_name("transformers_outputs.json").read_text())


def encoder(name, output="map"):
    module = build_encoder(ConfigDict({"name": name, "output": output}))
    return module, jax.eval_shape(lambda: module.init(jax.random.key(0), IMAGE, False))


def assert_as_recorded(name, source, output="map"):
    module, shapes = encoder(name, output)
    found = jax.jit(module.apply, static_argnums=2)(load_weights(str(source), shapes), IMAGE, False)
    ours, theirs = sample(np.asarray(found)), RECORDED[name][output]
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.hub
@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_weights_give_timm_s_features(name):
    source = weights_source(ConfigDict({"name": name, "weights": ""}))
    with needing_hub():
        assert_as_recorded(name, source)
    base = cond_attention.get_config("captioning_base")
    assert len(stated := preprocessing(source)) == 4
    assert stated == {key: base[key] for key in stated}


@pytest.mark.hub
@pytest.mark.slow
@pytest.mark.parametrize("name", ["siglip2", "dinov2"])
@pytest.mark.parametrize(("output", "view"), [("map", "wide"), ("vector", "square")])
def test_published_weights_give_transformers_features(name, output, view):
    (module, shapes), (_, source, _, names, statistics, _) = encoder(name, output), ENCODERS[name]
    with needing_hub():
        weights, stated = load_weights(source, shapes, names), preprocessing(source)
    ours = sample(np.asarray(jax.jit(module.apply, static_argnums=2)(weights, VIEWS[view], False)))
    theirs = TRANSFORMERS[name][f"{output} {view}"]
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
    base = cond_attention.get_config("captioning_base")
    assert stated == {key: statistics.get(key, base[key]) for key in stated} and len(stated) == 4


@pytest.mark.hub
@pytest.mark.slow
def test_the_text_tower_gives_transformers_embeddings():
    tower, precision = TextTower(width=768, heads=12), training_precision("float32")
    with needing_hub():
        embed = TextEmbedder(tower, ENCODERS["siglip2"].weights, precision)
    np.testing.assert_allclose(sample(embed(TEXTS)), TRANSFORMERS["siglip2"]["texts"], atol=1e-5)


def test_both_outputs_are_the_vector_and_then_the_map():
    images = np.random.default_rng(0).normal(size=(2, 12, 12, 3))
    both = ViT(width=8, heads=2, patch=4, grid=3, depth=1, output="both")
    weights = randomised(jax.eval_shape(lambda: both.init(jax.random.key(0), images, False)))
    tokens, vector, patches = (
        both.clone(output=output).apply(weights, images, False)
        for output in ("both", "vector", "map")
    )
    np.testing.assert_array_equal(image_vector(tokens, standardise=False), vector)
    np.testing.assert_array_equal(image_map(tokens), patches)


def test_a_view_that_is_not_whole_patches_is_still_seen_to_its_edge():
    module, images = (
        ViT(width=8, heads=2, patch=4, grid=3, depth=1),
        np.random.default_rng(0).normal(size=(2, 9, 11, 3)),
    )
    weights = randomised(jax.eval_shape(lambda: module.init(jax.random.key(0), images, False)))
    found = module.apply(weights, images, False)
    images[:, -1] = 0
    assert found.shape == (2, 2, 3, 8)
    assert not np.allclose(module.apply(weights, images, False), found)


@pytest.mark.slow
@pytest.mark.usefixtures("without_meteor")
@pytest.mark.parametrize(("name", "dino"), [("coco_cond", False), ("coco_text_sentence", True)])
def test_a_vit_can_be_tuned(name, dino, scenes, tmp_path, monkeypatch):
    small = {"width": 8, "heads": 2, "patch": 6, "grid": 2, "depth": 1, "dino": dino}
    monkeypatch.setitem(ENCODERS, "mine", Encoder(ViT, "", small))
    settings = {"encoder.name": "mine", "data.path": scenes, "stages.stage2.encoder_rate": 1}
    settings |= {"stages.stage2.share": 150, "stages.stage1.share": 0, "train.steps": 2}
    model = cond_attention.train(configured(f"{name}:small", TINY_CAPTIONS | settings), tmp_path)
    first = jax.jit(model.predictor.initial_variables)(jax.random.key(0))
    before, after = (
        named_leaves(x["params"]["encoder"]) for x in (first, model.predictor.variables)
    )
    assert not [key for key in before if "_k/" not in key and (before[key] == after[key]).all()]


@pytest.mark.slow
@pytest.mark.parametrize("name", MADE_UP)
def test_made_up_weights_give_timm_s_features(name, tmp_path):
    outputs = ["vector", "map"] if name == "vgg16" else ["map"]
    write_synthetic_weights(tmp_path, encoder(name, outputs[0])[1])
    for output in outputs:
        assert_as_recorded(name, tmp_path, output)
    (tmp_path / "model.safetensors").unlink()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "output", "shape"),
    [
        ("vgg16", "map", (14, 14, 512)),
        ("vgg16", "vector", (4096,)),
        ("resnet18", "map", (7, 7, 512)),
        ("resnet18", "vector", (512,)),
        ("siglip2", "map", (14, 14, 768)),
        ("dinov2", "map", (16, 16, 384)),
        ("dinov2", "vector", (384,)),
    ],
)
def test_output_shapes(name, output, shape):
    config = configured("coco_nic", {"encoder.name": name, "encoder.output": output})
    model, variables = (
        Captioner(Spec(config, list("abc"))),
        join_parts(encoder=encoder(name, output)[1]),
    )
    assert jax.eval_shape(model.features, variables, IMAGE)[0].shape == (1, *shape)


@pytest.mark.slow
def test_weights_that_are_absent_or_do_not_fit_are_refused(tmp_path):
    _, shapes = encoder("resnet18")
    with pytest.raises(InputError, match="does not exist"):
        load_weights(str(tmp_path), shapes)
    (tmp_path / "model.safetensors").write_text("no")
    with pytest.raises(InputError, match="damaged"):
        load_weights(str(tmp_path), shapes)
    write_synthetic_weights(tmp_path, deeper := encoder("resnet34")[1])
    assert load_weights(str(tmp_path), deeper)
    for name in ("resnet18", "resnet50"):
        with pytest.raises(InputError, match="does not fit"):
            load_weights(str(tmp_path), encoder(name)[1])


def test_random_weights_are_never_a_default_of_ours():
    with pytest.raises(InputError, match=r"encoder\.weights=random"):
        weights_source(ConfigDict({"name": "tiny", "weights": ""}))


MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.5, 0.7)
TIMM = {"pretrained_cfg": {"mean": MEAN, "std": STD, "input_size": [3, 16, 24]}}
STATED = {"encoder.mean": MEAN, "encoder.std": STD, "data.height": 16, "data.width": 24}


@pytest.mark.parametrize(
    ("file", "content", "wanted"),
    [
        ("config.json", TIMM, STATED),
        ("config.json", {"architectures": []}, {}),
        (
            "preprocessor_config.json",
            {"image_mean": MEAN, "image_std": STD, "size": {"height": 16, "width": 24}},
            STATED,
        ),
        ("preprocessor_config.json", {"size": 32}, {"data.height": 32, "data.width": 32}),
    ],
)
def test_what_weights_state_of_their_input(tmp_path, file, content, wanted):
    (tmp_path / file).write_text(json.dumps(content), "utf-8-sig")
    (tmp_path / "mine.safetensors").touch()
    for source in (tmp_path, tmp_path / "mine.safetensors"):
        assert preprocessing(str(source)) == wanted


def test_a_hub_model_may_state_nothing(hub):
    assert preprocessing("someone/model") == {}


@pytest.mark.slow
@pytest.mark.usefixtures("without_meteor")
def test_a_hub_model_is_fed_as_it_states_and_so_is_every_later_copy(
    hub, scenes, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(ENCODERS, "mine", None)

    @cond_attention.register_encoder("mine", weights="someone/model")
    class Mine(nn.Module):
        @nn.compact
        def __call__(self, images, train):
            return nn.Dense(4, name="a_b")(images)

    weights = write_synthetic_weights(hub, encoder("mine")[1])
    (hub / "config.json").write_text(json.dumps(TIMM))
    settings = {"encoder.name": "mine", "data.path": scenes, "model.hidden": 4, "train.steps": 1}
    config = configured("coco_nic:small", settings)
    cond_attention.train(config, tmp_path / "run")
    monkeypatch.setattr(starting, "preprocessing", None)  # The run has all that it needs.
    config.train.steps = 2
    model, pixels = cond_attention.train(config, tmp_path / "run").predictor, noise(16, 24)
    assert {key: model.config[key] for key in STATED} == STATED
    wanted = (pixels / 255 - MEAN) / STD @ weights["a_b.weight"].T + weights["a_b.bias"]
    np.testing.assert_allclose(
        model.features(model.variables, pixels[None])[0][0], wanted, atol=1e-5
    )

    (
        task := task_for(with_changes(config, {"init_from": str(tmp_path / "run")}))
    ).check_before_data(None)
    assert task.config.encoder.std == STD
    monkeypatch.setattr(starting, "preprocessing", preprocessing)
    (
        task := task_for(with_changes(config, {"data.height": 224, "encoder.std": (1, 1, 1)}))
    ).check_before_data(None)
    assert (task.config.data.height, task.config.encoder.std) == (224, (1, 1, 1))
    assert "weights were trained with (0.2, 0.5, 0.7)" in capsys.readouterr().err
