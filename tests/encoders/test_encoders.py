"""The encoders against timm. timm is large, so its own tests run only where it is installed."""

import jax
import numpy as np
import pytest
import safetensors.numpy
from helpers import shared
from ml_collections import ConfigDict

from cond_attention import InputError
from cond_attention.data.crops import to_pixels
from cond_attention.data.images import open_image
from cond_attention.models.encoders import build_encoder, weights_source
from cond_attention.storage.pretrained import IMAGENET_MEAN, IMAGENET_STD, load_timm
from cond_attention.storage.trees import named_leaves

WAVES = np.sin(np.arange(224 * 224 * 3, dtype=np.float64) ** 0.6).reshape(1, 224, 224, 3)


def encoder(name, output="map"):
    module = build_encoder(ConfigDict({"name": name, "output": output}), np.float32)
    return module, jax.eval_shape(lambda: module.init(jax.random.key(0), WAVES, False))


def features(name, source, images, output="map"):
    module, shapes = encoder(name, output)
    return np.asarray(
        jax.jit(module.apply, static_argnums=2)(load_timm(str(source), shapes), images, False)
    )


def relative_error(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


def timm_features(model, images):
    import torch

    with torch.no_grad():
        x = torch.tensor(images.transpose(0, 3, 1, 2), dtype=torch.float32)
        last = model.eval().forward_features(x)
        local = model.features[:-1](x) if hasattr(model, "features") else last
        return local.permute(0, 2, 3, 1).numpy(), model.forward_head(last, pre_logits=True).numpy()


def assert_same_features(name, source, model, images):
    for output, theirs in zip(("map", "vector"), timm_features(model, images), strict=True):
        error = relative_error(features(name, source, images, output), theirs)
        print(f"{name} {output}: {error:.1e}")
        assert error < 1e-4


@pytest.mark.parametrize("name", ["vgg16", "resnet18", "resnet34", "resnet50"])
def test_published_weights_give_timm_s_features_on_real_photos(name):
    timm = pytest.importorskip("timm")
    photos = sorted((shared("coco") / "val2014").iterdir())[:4]
    pixels = np.stack([to_pixels(open_image(photo), 224, 224) for photo in photos])
    images = (pixels / 255 - IMAGENET_MEAN) / IMAGENET_STD
    source = weights_source(ConfigDict({"name": name, "weights": ""}))
    model = timm.create_model(source.removeprefix("timm/"), pretrained=True)
    assert_same_features(name, source, model, images)


@pytest.mark.parametrize("name", ["resnet152", "resnet200d"])
def test_random_weights_give_timm_s_features(name, tmp_path):
    timm = pytest.importorskip("timm")
    import torch

    torch.manual_seed(0)
    model = timm.create_model(name)
    for key, value in model.state_dict().items():  # As initialised, each branch is switched off.
        if value.ndim == 1:
            value.uniform_(*((-0.1, 0.1) if key.endswith(("bias", "mean")) else (0.2, 0.6)))
    weights = {key: value.numpy() for key, value in model.state_dict().items()}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    assert_same_features(name, tmp_path, model, WAVES)


def test_resnet18_from_the_hub_gives_values_recorded_from_timm():
    try:
        vector = features("resnet18", "timm/resnet18.a1_in1k", WAVES, "vector")[0]
    except InputError as error:
        if "Could not download" not in str(error):
            raise
        pytest.skip("needs the model hub")
    recorded = [14.41752, 14.54575, 11.33683, 9.0342]  # Sums of a quarter of the channels each.
    np.testing.assert_allclose(vector.reshape(4, -1).sum(-1), recorded, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "output", "shape"),
    [
        ("vgg16", "map", (14, 14, 512)),
        ("vgg16", "vector", (4096,)),
        ("resnet34", "vector", (512,)),
        ("resnet152", "map", (7, 7, 2048)),
        ("resnet200d", "map", (7, 7, 2048)),
    ],
)
def test_output_shapes(name, output, shape):
    module, shapes = encoder(name, output)
    assert jax.eval_shape(lambda v: module.apply(v, WAVES, False), shapes).shape == (1, *shape)


def test_weights_that_are_absent_or_do_not_fit_are_refused(tmp_path):
    _, shapes = encoder("resnet18")
    with pytest.raises(InputError, match="does not exist"):
        load_timm(str(tmp_path), shapes)
    (tmp_path / "model.safetensors").write_text("no")
    with pytest.raises(InputError, match="damaged"):
        load_timm(str(tmp_path), shapes)

    names = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    deeper = {}
    for name, x in named_leaves(encoder("resnet34")[1]).items():
        _, layer, leaf = name.split("/")
        deeper[f"{layer}.{names.get(leaf, leaf)}"] = np.zeros(x.shape[::-1], np.float16)
    safetensors.numpy.save_file(deeper, tmp_path / "model.safetensors")
    assert load_timm(str(tmp_path), encoder("resnet34")[1])
    for name in ("resnet18", "resnet50"):
        with pytest.raises(InputError, match="does not fit"):
            load_timm(str(tmp_path), encoder(name)[1])


def test_random_weights_are_never_a_default():
    with pytest.raises(InputError, match=r"encoder\.weights=random"):
        weights_source(ConfigDict({"name": "tiny", "weights": ""}))
