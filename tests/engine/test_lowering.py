"""What can be checked of the accelerators without one: the paper-size programs lower for them."""

import re

import jax
import jax.export
import numpy as np
import pytest
from helpers import configured
from one_step import sgd

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.loss import captioning_loss
from cond_attention.reading.reader import Reader
from cond_attention.reading.training.loss import reading_loss
from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part

pytestmark = pytest.mark.slow

# Annotations, and an operation that XLA has for every backend.
HARMLESS = re.compile(r"Sharding|SPMD.*|xla\.sdy\..*|mhlo\.topk")


def lowered(function, platform, *arguments):
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments)
    text = jax.export.export(jax.jit(function), platforms=[platform])(*shapes).mlir_module()
    calls = set(re.findall(r"custom_call @([\w.]+)", text))
    assert not [call for call in calls if not HARMLESS.fullmatch(call)]
    assert not re.search(r"stablehlo\.(send|recv|infeed|outfeed)|inlineable", text)
    return text


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("svhn_att2", "auto"),
        ("svhn_att2", "float32"),  # Only float32 has a path of its own on a CPU.
        ("svhn_att2:fast", "auto"),
        ("coco_cond", "auto"),
        ("coco_text_sentence", "auto"),
    ],
)
def test_the_train_and_decode_steps_lower(name, dtype, platform, monkeypatch):
    monkeypatch.setattr(devices, "accelerated", lambda: True)
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    config = configured(name, {"dtype": dtype})
    reading, data = config.task == "reading", config.data
    model = (Reader if reading else Captioner)(Spec(config, list("0123456789")))
    variables = jax.eval_shape(model.initial_variables, jax.random.key(0))
    pixels = np.zeros((2, data.height, data.width, 3), np.uint8)
    targets = {"labels": (2, 5)} if reading else {"words": (2, 5, 17)}
    batch = {"inputs": pixels} | {key: np.zeros(shape, int) for key, shape in targets.items()}

    train, state = sgd(reading_loss if reading else captioning_loss, model, variables)
    text = lowered(train.compiled, platform, state, *train.arguments([batch]))
    assert "all_reduce" in text
    is_fast = name.endswith(":fast")  # This preset warps its images, and has no dropout.
    assert ("rng_bit_generator" in text) == (platform == "tpu" and not is_fast)
    assert ("bf16" in text) == (dtype == "auto")
    if reading:  # Each of 15 layers forward and twice backward, but none back to the image.
        assert text.count("stablehlo.convolution") >= 3 * 15 - 1
        gathers_pixels = re.search(r"stablehlo\.gather.* -> tensor<[\dx]*54x54xf32>", text)
        assert bool(gathers_pixels) == (is_fast and platform == "cuda")

    def decode(variables, pixels):
        if reading:
            return model._read(variables, pixels)
        features = model._stored_features(variables, pixels)
        return model._best_caption(get_part(variables, "decoder"), features, model.rules(), None)

    assert "stablehlo.while" in lowered(decode, platform, variables, pixels)
