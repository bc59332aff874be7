"""The reader against the paper: its sizes, and its equations written out in NumPy."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import numpy_dense, numpy_lstm, randomised, softmax

import cond_attention
from cond_attention.decoding.positions import most_probable
from cond_attention.layers.attention import position_code
from cond_attention.reading.metrics.texts import accuracy
from cond_attention.reading.models.conditional import ConditionalReader
from cond_attention.reading.reader import Reader
from cond_attention.storage.spec import Spec

SMALL = {
    "widths": (4, 6),
    "depths": (2, 1),
    "pools": (2, 2),
    "attend": ("conv1_2", "conv2_1"),
    "hidden": 6,
}
IMAGES = np.random.default_rng(0).normal(size=(3, 9, 7, 3)).astype(np.float32)


def run_encoder_too(model, variables, images):
    (logits, maps, *_), state = model.apply(
        variables, images, False, capture_intermediates=lambda m, _: m.name == "encoder"
    )
    return logits, maps, state["intermediates"]["encoder"]["__call__"][0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["svhn_att1", "svhn_att2", "svhn_weak_att1", "svhn_weak_att2"])
def test_paper_configs_have_the_shapes_of_table_1(name):
    model = Reader(Spec(cond_attention.get_config(name), list("0123456789"))).module
    images = jnp.zeros((2, 54, 54, 3))
    variables = jax.eval_shape(lambda: model.init(jax.random.key(0), images, False))
    logits, aux, features = jax.eval_shape(lambda v: run_encoder_too(model, v, images), variables)
    assert features.local["conv4_3"].shape == (2, 27, 27, 512)
    assert features.local["conv5_3"].shape == (2, 14, 14, 512)
    assert len(features.local) == 15
    assert variables["params"]["encoder"]["fc"]["kernel"].shape == (2048, 512)
    assert logits.shape == (2, 5, 11)
    maps = {"conv5_3": (2, 5, 14, 14)} | ({"conv4_3": (2, 5, 27, 27)} if "att2" in name else {})
    assert {layer: a.shape for layer, a in aux.items()} == maps
    encoder = sum(x.size for x in jax.tree.leaves(variables["params"]["encoder"]))
    assert round(encoder / 1e6, 1) == 20.5
    assert not any(key.startswith("attention") for key in variables["params"]["step"])  # No A.
    assert not model.scaled
    assert not model.positions


@pytest.mark.parametrize(("scaled", "shared"), [(False, True), (True, False)])
def test_attention_and_recurrence_follow_the_equations(scaled, shared):
    model = ConditionalReader(5, 4, scaled=scaled, shared_classifier=shared, **SMALL)
    variables = jax.jit(model.init, static_argnums=2)(jax.random.key(0), IMAGES, False)
    p = variables["params"] = randomised(variables["params"])
    logits, aux, (local, summary) = run_encoder_too(model, variables, IMAGES)
    assert np.abs(summary).max() > 0.1

    c, h = (
        numpy_dense(p[name]["fc2"], np.tanh(numpy_dense(p[name]["fc1"], summary)))
        for name in ("initial_c", "initial_h")
    )
    query = np.asarray(summary)
    for t in range(4):
        glimpses = []
        for name, mapping in (
            ("conv1_2", p["step"]["attention_conv1_2"]["mapping"]["kernel"]),
            ("conv2_1", np.eye(6)),
        ):
            places = np.asarray(local[name]).reshape(3, -1, mapping.shape[1])
            scores = (places * (query @ mapping)[:, None]).sum(-1)
            a = softmax(scores / np.sqrt(mapping.shape[1]) if scaled else scores)
            glimpses.append((a[..., None] * places).sum(1))
            np.testing.assert_allclose(aux[name][:, t].reshape(3, -1), a, atol=1e-5)
        g = np.concatenate(glimpses, -1)
        f = p["classifier"] if shared else {k: v[t] for k, v in p["classifier"].items()}
        np.testing.assert_allclose(logits[:, t], numpy_dense(f, g), atol=1e-4)
        c, h = numpy_lstm(p["step"]["lstm"], g, c, h)
        query = h


@pytest.mark.slow
def test_bfloat16_compute_keeps_weights_softmax_and_logits_in_float32():
    full = ConditionalReader(5, 4, positions=True, **SMALL)
    half = full.clone(dtype=jnp.bfloat16)
    variables = jax.jit(half.init, static_argnums=2)(jax.random.key(0), IMAGES, False)
    logits, aux, features = run_encoder_too(half, variables, IMAGES)
    assert features.summary.dtype == jnp.bfloat16
    assert {x.dtype for x in jax.tree.leaves((variables, logits, aux))} == {np.dtype("float32")}
    np.testing.assert_allclose(logits, full.apply(variables, IMAGES, False)[0], atol=2e-3)


def test_position_code_is_closest_to_its_own_place():
    code = position_code(5, 20, 66).reshape(100, 66)
    assert ((code @ code.T).argmax(1) == np.arange(100)).all()


def test_decoding_equals_exhaustive_search_over_well_formed_sequences():
    logits = np.random.default_rng(0).normal(size=(200, 4, 4)).astype(np.float32)
    ids, log_p = most_probable(logits)
    sequences = [
        (*text, *[3] * (4 - n))
        for n in (1, 2, 3, 4)
        for text in itertools.product(range(3), repeat=n)
    ]
    probabilities = softmax(logits)[:, np.arange(4), np.array(sequences)].prod(-1)
    np.testing.assert_array_equal(ids, np.array(sequences)[probabilities.argmax(1)])
    np.testing.assert_allclose(np.exp(log_p.sum(1)), probabilities.max(1), rtol=1e-4)


def test_accuracy_counts_whole_strings_and_real_digits():
    texts, labels = ["12", "123", "7", "12345"], ["12", "12", "007", "123456"]
    assert accuracy(texts, labels) == {
        "examples": 4,
        "sequence_accuracy": 1 / 4,
        "digit_accuracy": (2 + 2 + 0 + 5) / 13,
    }
