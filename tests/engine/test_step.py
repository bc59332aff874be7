import os
import subprocess
import sys

import jax
import numpy as np
import one_step
import optax
import pytest
from helpers import tiny_config
from one_step import captioning_step, reading_step

from cond_attention.engine.optimizer import learning_rates, make_optimizer
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import SeedAndRate, State, replica_step
from cond_attention.runtime import devices


@pytest.mark.slow
def test_1_2_and_8_devices_give_the_same_loss_gradients_and_statistics(tmp_path):
    results = []
    for count, way in ((1, "shard_map"), (2, "pmap"), (8, "shard_map")):
        command = [sys.executable, one_step.__file__, way, tmp_path / f"{count}.npz"]
        subprocess.run(command, env=os.environ | {"JAX_NUM_CPU_DEVICES": str(count)}, check=True)
        results.append(np.load(command[-1]))
    reference = results[0]
    assert reference["reading 1/gradient_norm"] > 0.1
    assert any("reading" in name and "batch_stats" in name for name in reference)
    for result in results[1:]:
        for name, wanted in reference.items():
            np.testing.assert_allclose(result[name], wanted, atol=1e-5, rtol=1e-4, err_msg=name)


@pytest.mark.slow
def test_randomness_is_a_function_of_the_step():
    first, again, later = (reading_step(step=step)["1/loss"] for step in (3, 3, 4))
    assert first == again != later


@pytest.mark.slow
@pytest.mark.parametrize("step", [reading_step, captioning_step])
@pytest.mark.parametrize("accelerated", [False, True], ids=["matmuls", "activations"])
def test_bfloat16_step_is_close_to_float32(step, accelerated, monkeypatch):
    monkeypatch.setattr(devices, "accelerated", lambda: accelerated)
    full, half = (step(dtype=dtype) for dtype in ("float32", "bfloat16"))
    assert full["1/loss"] != half["1/loss"] == pytest.approx(full["1/loss"], rel=1e-2)
    assert half["1/gradient_norm"] == pytest.approx(full["1/gradient_norm"], rel=5e-2)
    assert {x.dtype.name for x in half.values()} == {"float32", "int32"}


def test_accumulating_over_parts_of_a_batch_gives_the_same_step():
    def objective(variables, batch, keys):
        noise = jax.vmap(jax.random.normal)(keys.examples)
        errors = (batch["inputs"] @ variables["params"]["layer"] + noise) ** 2
        return errors.mean(), ({}, {"noise": noise.mean()})

    params, optimizer = {"layer": np.ones(3, np.float32)}, optax.sgd(1.0)
    state = State(np.int32(0), {"params": params}, optimizer.init(params))
    batch = {"inputs": np.random.default_rng(0).normal(size=(1, 12, 3))}
    whole, in_parts = (
        jax.vmap(
            replica_step(objective, optimizer, ["layer"], parts),
            (None, 0, None),
            axis_name=devices.AXIS,
        )(state, batch, SeedAndRate(0, 1.0))
        for parts in (1, 8)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), whole, in_parts)


def test_muon_s_first_step_is_about_the_gradient_s_nearest_orthogonal_matrix():
    changes = {"optimizer.name": "muon", "optimizer.weight_decay": 0, "optimizer.clip_norm": 0}
    rng = np.random.default_rng(0)
    grads = {
        name: {"kernel": rng.normal(size=(3, 3, 8, 6)), "bias": rng.normal(size=6)}
        for name in ("layer", "classifier")
    }
    optimizer = make_optimizer(tiny_config("", **changes).optimizer, Stage(steps=range(10)))
    updates, _ = jax.jit(optimizer.update)(grads, optimizer.init(grads), grads)
    left, _, right = np.linalg.svd(grads["layer"]["kernel"].reshape(72, 6), full_matrices=False)
    step = np.reshape(updates["layer"].pop("kernel"), (72, 6)) / (0.2 * 72**0.5)
    np.testing.assert_allclose(-left.T @ step @ right.T, np.eye(6), atol=0.35)
    del grads["layer"]["kernel"]
    for step, gradient in zip(*map(jax.tree.leaves, (updates, grads)), strict=True):
        np.testing.assert_allclose(step, -np.sign(gradient), rtol=1e-3)


def test_sgd_is_nesterov_s_method():
    changes = {"optimizer.name": "sgd", "optimizer.weight_decay": 0, "optimizer.clip_norm": 0}
    optimizer = make_optimizer(tiny_config("", **changes).optimizer, Stage(steps=range(3)))
    params, velocity = {"layer": {"kernel": np.zeros(4)}}, 0
    state = optimizer.init(params)
    for gradient in np.random.default_rng(0).normal(size=(3, 4)):
        updates, state = optimizer.update({"layer": {"kernel": gradient}}, state, params)
        velocity = 0.9 * velocity + gradient
        np.testing.assert_allclose(updates["layer"]["kernel"], -gradient - 0.9 * velocity, 1e-5)


def test_a_longer_trapezoid_is_the_same_until_the_shorter_one_falls():
    settings = tiny_config("", **{"optimizer.schedule": "trapezoid"}).optimizer
    short, long = (learning_rates(settings, Stage(steps=range(n))) for n in (5000, 8000))
    np.testing.assert_array_equal(short[:3001], long[:3001])
    wanted = np.interp(range(5000), [-1, 299, 3000, 5000], [0, 0.02, 0.02, 0])
    np.testing.assert_allclose(short, wanted, rtol=1e-5)


def test_l2_is_a_term_of_the_loss_and_spares_biases():
    changes = {"optimizer.l2": 0.5, "optimizer.weight_decay": 0, "optimizer.clip_norm": 0}
    settings = tiny_config("", **changes, **{"optimizer.schedule": "constant"}).optimizer
    params = {"layer": {"kernel": np.array([[1.0, -2.0]]), "bias": np.array([[3.0, 3.0]])}}
    grads = {"layer": {"kernel": np.array([[-0.4, 0.4]]), "bias": np.array([[-0.4, 0.4]])}}
    optimizer = make_optimizer(settings, Stage(steps=range(10)))
    updates, _ = optimizer.update(grads, optimizer.init(params), params)
    # Adam's first step is against the sign of the gradient, here of g + 0.5 w.
    np.testing.assert_allclose(updates["layer"]["kernel"], [[-1, 1]], rtol=1e-4)
    np.testing.assert_allclose(updates["layer"]["bias"], [[1, -1]], rtol=1e-4)


@pytest.mark.parametrize("length", [1, 7, 45])
def test_one_cycle_rises_for_a_tenth_and_then_falls_as_a_cosine(length):
    settings, stage = tiny_config("").optimizer, Stage(rate=0.5, steps=range(5, 5 + length))
    rise = np.linspace(0.04, 1, length // 10, endpoint=False)
    fall = 0.001 + 0.999 * (1 + np.cos(np.linspace(0, np.pi, length - len(rise), False))) / 2
    np.testing.assert_allclose(learning_rates(settings, stage), 0.01 * np.r_[rise, fall], rtol=1e-4)
