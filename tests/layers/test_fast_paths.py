"""Each shortcut gives what the plain way gives."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import COMPILER, configured, randomised
from jax.flatten_util import ravel_pytree

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.loss import PADDING, captioning_loss
from cond_attention.encoders.vgg import VGG16
from cond_attention.engine.dropout_keys import HASHED
from cond_attention.engine.step import Keys
from cond_attention.layers import cnn, convolution
from cond_attention.layers.pooling import overlapping_max_pool
from cond_attention.runtime import devices
from cond_attention.runtime.devices import AXIS
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)
AS_FOR_USERS = {option: value for option, (_, value) in COMPILER.items()}


def assert_same_with_gradients(ours, theirs, *arguments):
    def run(function):
        output, pull = jax.vjp(function, *arguments)
        return output, pull(jnp.cos(jnp.arange(output.size)).reshape(output.shape))

    compiled = jax.jit(run, static_argnums=0, compiler_options=AS_FOR_USERS)
    results = (jax.tree.leaves(compiled(function)) for function in (ours, theirs))
    for a, b in zip(*results, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5 * np.abs(b).max() + 1e-7)


@pytest.mark.parametrize(
    ("shape", "stride"),
    [
        ((7, 4, 32), 1),
        ((1, 5, 72), 1),
        ((6, 6, 64), 2),
        ((6, 7, 3), 2),
        ((5, 4, 3), 1),
        ((8, 7, 3), 3),
    ],
)
def test_the_cpu_s_convolution(shape, stride):
    conv = functools.partial(nn.Conv, 5, (3, 3), stride)
    x = RNG.normal(size=(2, *shape)).astype(np.float32)
    variables = conv().init(jax.random.key(0), x)
    fast = conv(conv_general_dilated=convolution.fast_convolution)
    assert_same_with_gradients(fast.apply, conv().apply, variables, x)


def test_without_jit_vgg_has_only_the_plain_convolutions_that_onnx_knows():
    images = np.zeros((1, 32, 32, 3), np.float32)
    variables = jax.eval_shape(lambda: VGG16().init(jax.random.key(0), images, False))
    with jax.disable_jit():
        jaxpr = jax.make_jaxpr(lambda variables: VGG16().apply(variables, images, False))(variables)
    assert str(jaxpr).count("conv_general_dilated") == 13


@pytest.mark.parametrize("size", [2, 3, 4])
def test_max_pool(size):
    x = RNG.normal(size=(2, 7, 10, 3)).astype(np.float32)
    window = (size, size)
    assert_same_with_gradients(
        lambda x: cnn.max_pool(x, size), lambda x: nn.max_pool(x, window, window, "SAME"), x
    )


def test_the_compiled_cnn_has_the_gradients_of_the_plain_one():
    """XLA may compute a layer twice and round it differently, which no gradient may depend on."""
    module = cnn.CNN((64, 8), (1, 2), (2, 2), 4, 2, 0.0, 0.9)
    x = RNG.normal(size=(4, 14, 14, 3)).astype(np.float32)
    variables = randomised(jax.eval_shape(lambda: module.init(jax.random.key(0), x, True)))

    def ours(variables, x):
        return module.apply(variables, x, True, mutable=True)[0].summary

    def plain(variables, x):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(convolution, "fast_convolution", None)
            patch.setattr(cnn, "max_pool", lambda x, n, **_: nn.max_pool(x, (n, n), (n, n), "SAME"))
            patch.setattr(cnn, "_promote_with_frozen_bias", nn.dtypes.promote_dtype)
            return ours(variables, x)

    assert_same_with_gradients(*(functools.partial(f, variables) for f in (ours, plain)), x)
    gradients = (jax.jit(jax.grad(lambda v, f=f: f(v, x).sum()))(variables) for f in (ours, plain))
    a, b = (ravel_pytree(gradient["params"])[0] for gradient in gradients)
    np.testing.assert_allclose(a, b, atol=1e-5 * np.abs(b).max())


def test_an_accelerator_s_scan_has_the_plain_one_s_dropout_and_gradients(monkeypatch):
    changes = {"model.hidden": 6, "model.lstm_dropout": 0.3, "model.bidirectional": True}
    changes["model.normalise"] = False  # Outside the scan; on two images it inflates rounding.
    model = Captioner(Spec(configured("demo_captions", changes), list("abcde")))
    variables = randomised(jax.eval_shape(model.initial_variables, jax.random.key(0)))
    features, words = RNG.random((2, 2, 2, 64), np.float32), RNG.integers(5, size=(2, 2, 4))

    def run(accelerated, decoder):
        monkeypatch.setattr(devices, "accelerated", lambda: accelerated)
        rngs = {"dropout": jax.random.key(0, impl=HASHED)}
        found = model.decoder.apply(decoder, features, words, words >= 0, True, rngs=rngs)
        terms = model.decoder.apply(decoder, found, None, rngs=rngs, method="losses")
        return found.logits + terms["backward"]

    ways = (functools.partial(run, accelerated) for accelerated in (True, False))
    assert_same_with_gradients(*ways, get_part(variables, "decoder"))


def test_hashed_masks_are_fair_and_independent():
    """Of their neighbours along each axis, and of the masks of related keys."""
    key = jax.random.key(0, impl=HASHED)
    keys = [key, *jax.random.split(key, 8), *(jax.random.fold_in(key, n) for n in range(8))]
    keys += [jax.random.fold_in(other, 1) for other in keys[1:]]
    masks = np.stack([jax.random.bernoulli(key, 0.7, (64, 32, 128)) for key in keys])
    error = masks[0].size ** -0.5
    assert np.abs(masks.mean(axis=(1, 2, 3)) - 0.7).max() < 4 * error * 0.21**0.5
    shifted = [np.roll(masks[0], step, axis) for axis in range(3) for step in (1, 2, 8)]
    correlations = np.corrcoef(np.reshape([*masks, *shifted], (-1, masks[0].size)))
    assert np.abs(correlations - np.eye(len(correlations))).max() < 4.5 * error


def test_the_caption_loss_on_real_words_only():
    changes = {"model.hidden": 6, "train.label_smoothing": 0.1}
    model = Captioner(Spec(configured("demo_captions", changes), list("abcde")))
    variables = randomised(jax.eval_shape(model.initial_variables, jax.random.key(0)))
    features, words = RNG.random((2, 2, 2, 64), np.float32), RNG.integers(5, size=(2, 2, 8))
    # Each piece, and none, is skipped.
    padded = np.stack([np.where(np.arange(8) < real, words, PADDING) for real in (8, 6, 4, 2)])

    def ours(variables, words):
        batch = {"inputs": features, "words": words}
        loss = functools.partial(captioning_loss, model, variables, batch, Keys(None, {}))
        return jax.vmap(loss, axis_size=1, axis_name=AXIS)()[0][0]

    def plain(variables, words):
        decoder = get_part(variables, "decoder")
        (logits, *_), _ = model.decoder.apply(
            decoder, features, words.clip(0), None, True, mutable="batch_stats"
        )
        targets = optax.smooth_labels(jax.nn.one_hot(words, 5), 0.1)
        return optax.softmax_cross_entropy(logits, targets).mean(where=words >= 0)

    both = (jax.jit(jax.value_and_grad(f), compiler_options=AS_FOR_USERS) for f in (ours, plain))
    results = ([ravel_pytree(f(variables, words))[0] for words in padded] for f in both)
    for a, b in zip(*results, strict=True):
        np.testing.assert_allclose(a[0], b[0], rtol=1e-5)
        np.testing.assert_allclose(a[1:], b[1:], atol=1e-6 * np.abs(b[1:]).max())


@pytest.mark.parametrize("shape", [(2, 7, 8, 3), (1, 1, 2, 1)])
def test_overlapping_max_pool(shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    wanted = nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))
    np.testing.assert_array_equal(overlapping_max_pool(x), wanted)
