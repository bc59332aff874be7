"""The mechanism that defines each of the other readers."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import configured, noise, numpy_dense, randomised, softmax
from scipy import ndimage, stats

from cond_attention import InputError
from cond_attention.decoding.positions import most_probable
from cond_attention.engine.step import Keys
from cond_attention.layers.additive import AdditiveAttention
from cond_attention.reading.models import dram, goodfellow
from cond_attention.reading.models.soft import SoftReader
from cond_attention.reading.models.st_cnn import SpatialTransformerCNN, Transformer, bilinear
from cond_attention.reading.reader import Reader
from cond_attention.reading.training.loss import reading_loss
from cond_attention.runtime.devices import AXIS
from cond_attention.storage.spec import Spec
from cond_attention.tasks import task_for

pytestmark = pytest.mark.slow
RNG, KEY = np.random.default_rng(0), jax.random.key(0)
IMAGES = RNG.normal(size=(3, 12, 12, 3)).astype(np.float32)


def test_goodfellows_heads_decode_to_the_best_length_and_digits_with_their_probability():
    lengths, digits = RNG.normal(0, 2, (50, 4)), RNG.normal(0, 2, (50, 3, 2))
    ids, log_p = most_probable(goodfellow.as_sequence(lengths, digits), stops=True)
    for row, (p_length, p_digit) in enumerate(zip(softmax(lengths), softmax(digits), strict=True)):
        texts = [text for n in (1, 2, 3) for text in itertools.product(range(2), repeat=n)]
        chances = [p_length[len(t)] * p_digit[range(len(t)), t].prod() for t in texts]
        assert tuple(ids[row][ids[row] < 2]) == texts[np.argmax(chances)]
        assert np.exp(log_p[row].sum()) == pytest.approx(max(chances), rel=1e-4)


def test_the_11th_layer_has_weights_for_each_place_and_the_first_has_three_pieces():
    def shapes(local):
        model = goodfellow.Goodfellow(11, 5, widths=(4, 6), pools=(2, 1), dense=8, local=local)
        return jax.eval_shape(lambda: model.init(KEY, IMAGES, False))["params"]

    assert shapes(True).keys() - shapes(False).keys() == {"local"}
    assert shapes(True)["local"]["kernel"].shape == (6, 6, 3 * 3 * 6, 6)
    assert shapes(True)["conv1"]["kernel"].shape == (5, 5, 3, 3 * 4)


def test_overlapping_pooling_is_a_2x2_maximum():
    wanted = ndimage.maximum_filter(IMAGES, (1, 2, 2, 1), origin=(0, -1, -1, 0), mode="nearest")
    np.testing.assert_array_equal(goodfellow._pool(IMAGES, 1), wanted)


def test_a_transformer_starts_as_the_identity_and_can_flip():
    transformer = Transformer((1, 1), 3, jnp.float32)
    variables = jax.jit(transformer.init)(KEY, IMAGES)
    np.testing.assert_allclose(transformer.apply(variables, IMAGES), IMAGES, atol=1e-4)
    variables["params"]["affine"]["bias"] = np.array([0, 0, 0, 0, -2.0, 0])
    np.testing.assert_allclose(transformer.apply(variables, IMAGES), IMAGES[:, :, ::-1], atol=1e-4)


def test_bilinear_sampling_is_scipys():
    points = RNG.uniform(-1.2, 1.2, (3, 2, 4, 5)).astype(np.float32)
    at = (points[1] + 1) / 2 * 11
    wanted = ndimage.map_coordinates(IMAGES[1, ..., 2], at, order=1, mode="grid-constant")
    np.testing.assert_allclose(bilinear(IMAGES, points)[1, ..., 2], wanted, atol=1e-5)


@pytest.mark.parametrize(("multi", "count"), [(False, 1), (True, 4)])
def test_st_cnn_has_one_transformer_or_four(multi, count):
    model = SpatialTransformerCNN(11, 5, widths=(2,) * 5, pools=(1,) * 5, dense=4, multi=multi)
    params = jax.eval_shape(lambda: model.init(KEY, IMAGES, False))["params"]
    assert sum(name.startswith("transformer") for name in params) == count


def test_additive_attention_is_xus():
    attention, local, h = AdditiveAttention(5, float), IMAGES[:, 0], IMAGES[:, 1, :2]

    def run(module):
        return module.glimpse(local, module.weights(module.keys(local), h), h)

    p = randomised(jax.eval_shape(lambda: attention.init(KEY, method=run)))["params"]
    sums = numpy_dense(p["key"], local)[:, None] + numpy_dense(p["query"], h)[:, :, None]
    alpha = softmax(numpy_dense(p["score"], np.tanh(sums))[..., 0])
    wanted = alpha @ local / (1 + np.exp(-numpy_dense(p["gate"], h)))
    np.testing.assert_allclose(attention.apply({"params": p}, method=run), wanted, atol=1e-5)


def test_soft_attention_moves_with_the_state():
    model = SoftReader(4, 3, attend=("conv1_1",), widths=(6,), depths=(1,), pools=(1,), hidden=8)
    variables = jax.jit(lambda: model.init(KEY, IMAGES, False))()
    variables["params"] = randomised(variables["params"], 0.8)
    maps = jax.jit(lambda: model.apply(variables, IMAGES, False))().attention["conv1_1"]
    assert abs(maps[:, 0] - maps[:, 1]).sum(axis=(1, 2)).min() > 0.1


def test_a_glimpse_is_the_pixels_around_its_place():
    grey, at = IMAGES[..., 0], np.tile([(4.5 / 11) * 2 - 1, (6.5 / 11) * 2 - 1], (3, 1))
    np.testing.assert_allclose(dram._patch(grey, at, 4, 1), grey[:, 3:7, 5:9], atol=1e-5)


def test_drams_policy_gradient_is_that_of_the_expected_reward():
    """One glimpse reads the target if it falls right of 0.1. The chance of that is known."""
    noise, sigma = RNG.normal(size=400_000).astype(np.float32), 0.5

    def policy(mean):
        at = jax.lax.stop_gradient(mean + sigma * noise)
        looks = dram.PolicyOutputs(
            (-(((at - mean) / sigma) ** 2) / 2)[:, None, None], jnp.full((1, 1, 1), 0.3)
        )
        logits = jnp.stack([at - 0.1, 0 * at, 0 * at - 9], axis=-1)[:, None]
        labels = np.zeros((len(noise), 1), int)
        return dram.losses(logits, looks, 1.0, labels, 0.0 * labels)["policy"].mean()

    assert -jax.grad(policy)(0.4) == pytest.approx(stats.norm(0.4, sigma).pdf(0.1), rel=0.02)


def test_dram_learns_nothing_after_its_first_mistake_or_the_end():
    logits = 5.0 * np.eye(3)[[[0, 1, 0, 0], [0, 2, 2, 2]]]
    labels, none = np.array([[0, 0, 0, 0], [0, 2, 2, 2]]), np.zeros((2, 4, 1))

    def loss(errors):
        own = dram.losses(logits, dram.PolicyOutputs(none, none), 1, labels, errors)
        return sum(own.values()).mean()

    weights = jax.grad(loss)(np.ones((2, 4)))
    np.testing.assert_array_equal(8 * weights, [[1, 1, 0, 0], [1, 1, 0, 0]])


@pytest.mark.slow
@pytest.mark.parametrize("setting", [{"augment.overlong": 0.99}, {"train.loss_knee": 1.0}])
def test_dram_s_loss_is_not_lowered_by_confident_mistakes(setting):
    small = {"model.widths": "2,2,2", "model.hidden": 4, "model.dense": 4, "model.glimpses": 1}
    config = configured("svhn_dram:small", small | setting)
    model = Reader(Spec(config, list("01")))
    variables = jax.jit(model.initial_variables)(KEY)
    variables["params"]["classifier"]["bias"] = jnp.array([0.0, 50.0, 0.0])
    batch = {"inputs": np.stack([noise(64, 64)] * 2), "labels": np.zeros((2, 5), int)}
    keys = Keys(jax.random.split(KEY), {"dropout": KEY})

    def loss(_):
        return reading_loss(model, variables, batch, keys)

    total, (_, metrics) = jax.jit(jax.vmap(loss, axis_name=AXIS))(np.zeros(1))
    assert min(total, *(x for name, x in metrics.items() if name.startswith("loss/"))) >= 0


def test_only_reinforce_moves_drams_glimpses():
    model = dram.DRAM(4, 2, widths=(2,) * 3, pools=(2,) * 3, hidden=4, dense=4, glimpses=2, patch=4)
    params = randomised(jax.eval_shape(lambda: model.init(KEY, IMAGES, False)))["params"]
    labels = np.zeros((3, 2), int)

    def terms(params):
        logits, _, _, losses, *_ = model.apply(
            {"params": params}, IMAGES, True, rngs={"dropout": KEY}
        )
        errors = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return jax.tree.map(jnp.mean, losses(labels, errors))

    gradients = jax.jit(jax.jacrev(terms))(params)
    moved = {name for name, tree in gradients.items() if tree["emission"]["kernel"].any()}
    assert moved == {"policy"}


def test_an_impossible_size_is_refused():
    with pytest.raises(InputError, match=r"model\.glimpses is 0"):
        task_for(configured("svhn_dram", {"model.glimpses": 0})).check()
