import functools

import jax
import numpy as np
import optax
import pytest
from helpers import noise, tiny_config
from jax.sharding import Mesh

from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import to_named
from cond_attention.training.optimizer import make_optimizer
from cond_attention.training.reading import initial_variables, reading_loss
from cond_attention.training.step import State, on_all_devices, replica_step


def sgd_step(count, monkeypatch, step=0, **changes):
    """With plain SGD at rate 1 the change in the weights is the gradient; Adam would hide its size."""
    monkeypatch.setattr(devices, "mesh", lambda: Mesh(jax.devices()[:count], (devices.AXIS,)))
    spec = Spec(tiny_config("", **{"data.max_length": 2} | changes), list("rgb"))
    variables = jax.jit(functools.partial(initial_variables, spec))(jax.random.key(0))
    optimizer = optax.sgd(1.0)
    state = State(np.int32(step), jax.device_get(variables), optimizer.init(variables["params"]))
    batch = {
        "pixels": np.stack([noise(16, 32, seed) // (seed + 1) for seed in range(8)]),
        "labels": np.random.default_rng(0).integers(4, size=(8, 2)),
    }
    train_step = on_all_devices(replica_step(functools.partial(reading_loss, spec), optimizer, 0))
    return to_named(train_step(state, batch))


def test_two_devices_give_the_loss_gradients_and_statistics_of_one(monkeypatch):
    one, two = (sgd_step(n, monkeypatch, **{"model.decoder_dropout": 0}) for n in (1, 2))
    assert one["1/gradient_norm"] > 0.1
    for name, value in one.items():
        np.testing.assert_allclose(two[name], value, atol=1e-5, rtol=1e-4, err_msg=name)


def test_randomness_is_a_function_of_the_step(monkeypatch):
    first, again, later = (sgd_step(2, monkeypatch, step)["1/loss"] for step in (3, 3, 4))
    assert first == again != later


def test_bfloat16_step_is_close_to_float32(monkeypatch):
    full, half = (sgd_step(2, monkeypatch, dtype=dtype) for dtype in ("float32", "bfloat16"))
    assert half["1/loss"] == pytest.approx(full["1/loss"], rel=1e-2)
    assert half["1/gradient_norm"] == pytest.approx(full["1/gradient_norm"], rel=5e-2)
    assert {x.dtype.name for x in half.values()} == {"float32", "int32"}


def test_l2_is_a_term_of_the_loss_and_spares_biases():
    changes = {"optimizer.l2": 0.5, "optimizer.weight_decay": 0, "optimizer.clip_norm": 0}
    settings = tiny_config("", **changes, **{"optimizer.schedule": "constant"}).optimizer
    params = {"kernel": np.array([[1.0, -2.0]]), "bias": np.array([[3.0, 3.0]])}
    grads = {"kernel": np.array([[-0.4, 0.4]]), "bias": np.array([[-0.4, 0.4]])}
    optimizer = make_optimizer(settings, 10)
    updates, _ = optimizer.update(grads, optimizer.init(params), params)
    # Adam's first step is the rate times the sign of the gradient, here of g + 0.5 w.
    np.testing.assert_allclose(updates["kernel"], [[-0.02, 0.02]], rtol=1e-4)
    np.testing.assert_allclose(updates["bias"], [[0.02, -0.02]], rtol=1e-4)
