import functools

import jax
import numpy as np
import optax
import pytest
from helpers import configured, noise, tiny_config
from jax.sharding import Mesh

from cond_attention.inference.captioner import Captioner
from cond_attention.inference.reader import Reader
from cond_attention.runtime import devices
from cond_attention.settings.stages import Stage
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import to_named
from cond_attention.training.captioning import Captioning
from cond_attention.training.optimizer import make_optimizer
from cond_attention.training.reading import Reading
from cond_attention.training.step import State, on_all_devices, replica_step

PIXELS = np.stack([noise(16, 32, seed) // (seed + 1) for seed in range(8)])


def sgd_step(task, model, batch, count, monkeypatch, step=0):
    """With plain SGD at rate 1, the weights change by the gradient. Adam would hide its size."""
    monkeypatch.setattr(devices, "mesh", lambda: Mesh(jax.devices()[:count], (devices.AXIS,)))
    variables = jax.device_get(jax.jit(model.initial_variables)(jax.random.key(0)))
    optimizer, objective = optax.sgd(1.0), functools.partial(task.loss, model)
    state = State(np.int32(step), variables, optimizer.init(variables["params"]))
    train_step = on_all_devices(replica_step(objective, optimizer, list(variables["params"]), 0))
    return to_named(train_step(state, batch))


def reading_step(count, monkeypatch, step=0, **changes):
    model = Reader(Spec(tiny_config("", **{"data.max_length": 2} | changes), list("rgb")))
    batch = {"inputs": PIXELS, "labels": np.random.default_rng(0).integers(4, size=(8, 2))}
    return sgd_step(Reading, model, batch, count, monkeypatch, step)


def captioning_step(count, monkeypatch, **changes):
    sizes = {"data.height": 16, "data.width": 32, "data.trim": 2, "model.hidden": 8}
    terms = {"model.doubly_stochastic": 1, "model.bidirectional": True}
    model = Captioner(Spec(configured("demo_captions", sizes | terms | changes), list("abcde")))
    words = np.random.default_rng(0).integers(1, 5, size=(8, 2, 4))
    words[:4, :, 1:] = words[:4, 1] = -1  # The first replica has far fewer words and captions.
    return sgd_step(Captioning, model, {"inputs": PIXELS, "words": words}, count, monkeypatch)


@pytest.mark.parametrize(
    "step", [functools.partial(reading_step, **{"model.decoder_dropout": 0}), captioning_step]
)
def test_two_devices_give_the_loss_gradients_and_statistics_of_one(step, monkeypatch):
    one, two = step(1, monkeypatch), step(2, monkeypatch)
    assert one["1/gradient_norm"] > 0.1
    for name, value in one.items():
        np.testing.assert_allclose(two[name], value, atol=1e-5, rtol=1e-4, err_msg=name)


def test_randomness_is_a_function_of_the_step(monkeypatch):
    first, again, later = (reading_step(2, monkeypatch, step)["1/loss"] for step in (3, 3, 4))
    assert first == again != later


@pytest.mark.parametrize("step", [reading_step, captioning_step])
def test_bfloat16_step_is_close_to_float32(step, monkeypatch):
    full, half = (step(2, monkeypatch, dtype=dtype) for dtype in ("float32", "bfloat16"))
    assert half["1/loss"] == pytest.approx(full["1/loss"], rel=1e-2)
    assert half["1/gradient_norm"] == pytest.approx(full["1/gradient_norm"], rel=5e-2)
    assert {x.dtype.name for x in half.values()} == {"float32", "int32"}


def test_l2_is_a_term_of_the_loss_and_spares_biases():
    changes = {"optimizer.l2": 0.5, "optimizer.weight_decay": 0, "optimizer.clip_norm": 0}
    settings = tiny_config("", **changes, **{"optimizer.schedule": "constant"}).optimizer
    params = {"layer": {"kernel": np.array([[1.0, -2.0]]), "bias": np.array([[3.0, 3.0]])}}
    grads = {"layer": {"kernel": np.array([[-0.4, 0.4]]), "bias": np.array([[-0.4, 0.4]])}}
    optimizer = make_optimizer(settings, Stage("", range(10)))
    updates, _ = optimizer.update(grads, optimizer.init(params), params)
    # Adam's first step is the rate times the sign of the gradient, here of g + 0.5 w.
    np.testing.assert_allclose(updates["layer"]["kernel"], [[-0.02, 0.02]], rtol=1e-4)
    np.testing.assert_allclose(updates["layer"]["bias"], [[0.02, -0.02]], rtol=1e-4)
