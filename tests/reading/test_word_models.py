"""What `text` adds to He's reader, and its CTC baseline, against NumPy and exhaustive search."""

import itertools

import jax
import numpy as np
import pytest
from helpers import numpy_dense, numpy_lstm, randomised, softmax

from cond_attention.decoding.positions import most_probable
from cond_attention.layers.attention import _KNOTS, LocationPrior
from cond_attention.layers.mixer import Mixer
from cond_attention.layers.pooling import max_pool
from cond_attention.reading.models.conditional import ConditionalReader
from cond_attention.reading.models.ctc import ctc_loss, greedy_logits
from cond_attention.reading.training.loss import attention_box_loss, log_damped_mean

LAYOUT = {"widths": (4, 6), "depths": (1, 1), "pools": (2, 2), "attend": ("conv2_1",), "hidden": 6}


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def spelt(path, blank=2):
    return [c for c, _ in itertools.groupby(path) if c != blank]


def test_the_mixer_is_a_transformer_s_blocks():
    def norm(name, x):
        return p[name]["scale"] * x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6)

    layer, mixer = normal(2, 2, 3, 96), Mixer(2)
    p = randomised(jax.eval_shape(mixer.init, jax.random.key(0), layer)["params"], 0.2)
    x = layer.reshape(2, 6, 96)
    for n in (1, 2):
        y = norm(f"norm{n}_1", x)
        parts = (np.split(numpy_dense(p[f"{r}{n}"], y), 2, -1) for r in ("query", "key", "value"))
        heads = [softmax(q @ k.mT / 48**0.5) @ v for q, k, v in zip(*parts, strict=True)]
        x = x + numpy_dense(p[f"out{n}"], np.concatenate(heads, -1))
        up = numpy_dense(p[f"up{n}"], norm(f"norm{n}_2", x))
        x = x + numpy_dense(p[f"down{n}"], up.clip(0))
    found = jax.jit(mixer.apply)({"params": p}, layer)
    np.testing.assert_allclose(found, norm("norm", x).reshape(layer.shape), atol=1e-4)


@pytest.mark.parametrize("size", [(8, 6), (12, 20)])
def test_one_set_of_weights_reads_any_size_with_the_lstm_s_output_as_context(size):
    model = ConditionalReader(5, 3, any_size=True, context=True, column_pools=1, **LAYOUT)
    variables = jax.jit(model.init, static_argnums=2)(jax.random.key(0), normal(1, 8, 8, 3), False)
    p = variables["params"] = randomised(variables["params"])
    output, state = model.apply(
        variables,
        normal(2, *size, 3),
        False,
        capture_intermediates=lambda m, _: m.name == "encoder",
    )
    places = np.reshape(state["intermediates"]["encoder"]["__call__"][0][0]["conv2_1"], (2, -1, 6))
    query = numpy_dense(p["summary"], places.mean(axis=1))
    c, h = (
        numpy_dense(p[name]["fc2"], np.tanh(numpy_dense(p[name]["fc1"], query)))
        for name in ("initial_c", "initial_h")
    )
    for step in range(3):
        glimpse = (softmax((places * query[:, None]).sum(-1))[..., None] * places).sum(1)
        c, h = numpy_lstm(p["step"]["lstm"], glimpse, c, h)
        query, wanted = h, numpy_dense(p["classifier"], np.hstack([glimpse, h]))
        np.testing.assert_allclose(output.logits[:, step], wanted, atol=1e-4)


def test_the_onward_prior_is_a_bonus_by_distance_averaged_over_the_last_map():
    last, query = softmax(normal(2, 60)).reshape(2, 2, 30), normal(2, 4)
    last[1] = 0  # As before the first look.
    variables = randomised(jax.eval_shape(LocationPrior().init, jax.random.key(0), last, query))
    start = [-4 if knot <= 0 else -knot / 5 for knot in _KNOTS]
    later, first = numpy_dense(variables["params"]["shape"], query) + start
    wanted = [
        sum(
            p * np.interp(np.arange(30) - x, _KNOTS, later) for (_, x), p in np.ndenumerate(last[0])
        ),
        np.interp(np.arange(30) + 1, _KNOTS, first),
    ]
    np.testing.assert_allclose(
        LocationPrior().apply(variables, last, query), np.tile(wanted, 2), atol=1e-4
    )


def test_with_the_onward_prior_an_untrained_reader_looks_from_left_to_right():
    model = ConditionalReader(5, 4, onward=True, **LAYOUT)
    output, _ = jax.jit(model.init_with_output, static_argnums=2)(
        jax.random.key(0), np.zeros((1, 8, 64, 3)), False
    )
    assert (np.diff(output.attention["conv2_1"][0].sum(axis=1) @ np.arange(32)) > 3).all()


def test_pooling_rows_keeps_the_columns_and_sends_the_gradient_to_the_largest():
    x = normal(2, 4, 5, 3)
    wanted = np.maximum(x[:, ::2], x[:, 1::2])
    np.testing.assert_array_equal(max_pool(x, 2, rows_only=True), wanted)
    gradient = jax.grad(lambda x: max_pool(x, 2, rows_only=True).sum())(x)
    np.testing.assert_array_equal(gradient, x == wanted.repeat(2, axis=1))


def test_the_ctc_loss_sums_over_every_path_and_spares_a_text_that_has_too_few_columns():
    columns, texts = normal(4, 4, 3), [[0, 1], [1, 1], [], [0, 0, 0]]
    paths = list(itertools.product(range(3), repeat=4))
    chances = [
        sum(p[range(4), path].prod() for path in paths if spelt(path) == text)
        for p, text in zip(softmax(columns), texts, strict=True)
    ]
    assert chances[3] == 0
    labels = np.array([text + [2] * (3 - len(text)) for text in texts])
    np.testing.assert_allclose(3 * ctc_loss(columns, labels), [*-np.log(chances[:3]), 0], 1e-4)


def test_the_ctc_reader_s_text_is_its_best_path_s():
    columns = normal(200, 8, 3)
    ids, _ = most_probable(greedy_logits(columns, 4), stops=True, empty=True)
    found = [[c for c in row if c != 2] for row in ids.tolist()]
    assert found == [spelt(path)[:4] for path in columns.argmax(-1).tolist()]


def test_past_the_knee_an_image_counts_less():
    each = np.array([0.0, 2.0, 18.0])
    np.testing.assert_allclose(3 * jax.grad(log_damped_mean, 1)(2.0, each), [1, 0.5, 0.1], 1e-5)
    assert log_damped_mean(0, each) == pytest.approx(20 / 3)


def test_the_attention_loss_is_least_at_the_character_s_place_and_ignores_the_end():
    boxes = np.array([[[5.5 / 8, 0.75, 0.05, 0.2], [0, 0, 0, 0]]])
    maps = np.eye(16).reshape(16, 1, 1, 2, 8).repeat(2, axis=2)
    losses = np.array([attention_box_loss(x, boxes) for x in maps]).reshape(2, 8)
    assert losses[1, 5] == pytest.approx(0, abs=1e-5)
    assert (np.diff(losses[1, :6]) <= 0).all()
    assert losses[0, 5] > 0.5
