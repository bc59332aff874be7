"""Both captioners against their equations in NumPy."""

import functools
import itertools

import jax
import numpy as np
import pytest
import scipy.stats
from helpers import configured, numpy_dense, numpy_lstm, randomised, softmax

import cond_attention
from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.models.conditional import ConditionalCaptioner
from cond_attention.captioning.models.text_conditional import TextConditionalCaptioner
from cond_attention.decoding.words import EOS
from cond_attention.settings.loading import CONFIGS_FOLDER, names_in
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import join_parts

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(2, 2, 2, 6)).astype(np.float32)
WORDS = RNG.integers(1, 7, (2, 3, 5))
MASK = np.arange(5) < np.array([[5, 3, 0], [1, 4, 5]])[..., None]
PREVIOUS = np.concatenate([np.full((2, 3, 1), EOS), WORDS[..., :-1]], -1)
KEY = jax.random.key(0)
CONFIGS = {name: cond_attention.get_config(name) for name in names_in(CONFIGS_FOLDER)}
# One config for each kind of decoder.
CAPTIONERS = {
    (config.model.name, config.model.get("ngram", 0) > 1): name
    for name, config in CONFIGS.items()
    if config.task == "captioning" and name != "captions"  # That one takes other features.
}.values()


def weights(model, steady_scale=1):
    """Large weights before a batch norm leave its epsilon no part."""
    found = randomised(jax.eval_shape(lambda: model.init(KEY, FEATURES, WORDS, MASK, True)), 0.6)
    return jax.tree.map_with_path(
        lambda path, x: x * steady_scale ** ("linear" in str(path)), found
    )


def per_caption(x):
    return np.repeat(x[:, None], 3, axis=1)


def steady(params, x):
    """Batch norm with no scale or bias, of a product."""
    return scipy.stats.zscore(x.reshape(-1, 6) @ params["linear"]["kernel"]).reshape(x.shape)


@pytest.mark.parametrize("ours", [False, True])
def test_conditional_captioner_follows_equations_3_6_to_3_9(ours):
    changes = {"project": ours, "normalise": ours, "feed_word": ours, "head_ratio": 2 - ours}
    model = ConditionalCaptioner(7, 6, lstm_dropout=0, dropout=0, doubly_stochastic=2, **changes)
    variables = weights(model, 1000)
    p = variables["params"]
    aux, _ = model.apply(variables, FEATURES, WORDS, MASK, True, mutable="batch_stats")
    logits, places = aux.logits, FEATURES.reshape(2, 4, 6)

    if ours:
        summary = steady(p["steady_1"], scipy.stats.zscore(places.mean(1), axis=-1))
        places = steady(p["steady_0"], scipy.stats.zscore(places, axis=-1))
    else:
        summary = numpy_dense(p["summary"], places.max(1))
    places, summary = per_caption(places), per_caption(np.maximum(summary, 0))
    c1, h1 = (
        numpy_dense(p[name]["fc2"], np.tanh(numpy_dense(p[name]["fc1"], summary)))
        for name in ("initial_c", "initial_h")
    )
    c2 = h2 = np.zeros_like(h1)

    def attend(query):
        a = softmax((places * query[:, :, None]).sum(-1))
        return (a[..., None] * places).sum(2), a

    (g, _), looks = attend(h1), 0
    for t in range(5):
        word = p["embedding"]["embedding"][PREVIOUS[..., t]]
        c1, h1 = numpy_lstm(p["attention_lstm"], np.concatenate([g, h2, word], -1), c1, h1)
        g, a = attend(h1)
        c2, h2 = numpy_lstm(p["language_lstm"], np.concatenate([g, h1, *[word] * ours], -1), c2, h2)
        hidden = np.tanh(numpy_dense(p["head"], np.concatenate([g, h2, *[word] * ours], -1)))
        np.testing.assert_allclose(logits[:, :, t], numpy_dense(p["classifier"], hidden), atol=1e-4)
        np.testing.assert_allclose(aux.attention["places"][:, :, t].reshape(a.shape), a, atol=1e-5)
        looks = looks + a * MASK[:, :, t, None]
    expected = 2 * 0.5 * ((1 - looks[MASK[..., 0]]) ** 2).mean()
    terms = model.apply({"params": p}, aux, None, method="losses")
    assert terms == {"doubly_stochastic": pytest.approx(expected, rel=1e-5)}


@pytest.mark.parametrize(
    ("ngram", "transfer", "phi"),
    [
        (0, "tanh", np.tanh),
        (1, "relu", lambda x: np.maximum(x, 0)),
        (2, "sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        (4, "softmax", softmax),
        (
            3,
            "tempered_softmax",
            lambda x: 4 * softmax(x / np.sqrt(x.var(-1, keepdims=True) + 1e-5)),
        ),
        (0, None, None),
    ],
)
def test_guided_captioner_follows_equations_1_2_5_and_6(ngram, transfer, phi):
    model = TextConditionalCaptioner(7, 4, conditional=bool(phi), ngram=ngram, transfer=transfer)
    p = weights(model)["params"]
    logits, *_ = aux = model.apply({"params": p}, FEATURES, WORDS, MASK, False)

    image = per_caption(numpy_dense(p["projection"], FEATURES.mean((1, 2))))
    c, h = numpy_lstm(p["lstm"], np.concatenate([image, image], -1), 0 * image, 0 * image)
    for t in range(5):
        mask = p["text_mask"][PREVIOUS[..., : t + 1][..., -ngram:]].mean(2)
        guidance = phi(image * mask) if phi else image
        word = p["embedding"]["embedding"][PREVIOUS[..., t]]
        c, h = numpy_lstm(p["lstm"], np.concatenate([word, guidance], -1), c, h)
        np.testing.assert_allclose(logits[:, :, t], numpy_dense(p["classifier"], h), atol=1e-4)
        if phi:
            np.testing.assert_allclose(aux.attention["channels"][:, :, t], mask, atol=1e-5)
    assert bool(aux.attention) == bool(phi)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes"),
    [*((name, {}) for name in CAPTIONERS), ("coco_cond", {"model.bidirectional": True})],
)
def test_later_words_cannot_change_earlier_logits(name, changes):
    hidden = 8 if name == "coco_transformer" else 6  # Its eight heads must divide the width.
    model = Captioner(
        Spec(configured(name, {"model.hidden": hidden} | changes), list("1234567"))
    ).decoder
    variables = weights(model)
    train = functools.partial(model.apply, variables, rngs=KEY, mutable="batch_stats")
    logits = jax.jit(lambda words: train(FEATURES, words, MASK, True)[0].logits)
    before = logits(WORDS)
    for t in range(4):
        after = logits(np.where(np.arange(5) >= t, WORDS % 6 + 1, WORDS))
        np.testing.assert_array_equal(after[:, :, : t + 1], before[:, :, : t + 1])
        moved = np.abs(after - before)[:, :, t + 1].max(-1) > 0
        assert moved.any() if name == "coco_deep_vs" else moved.all()  # Its ReLUs may all be off.


def test_the_backward_head_sees_only_the_real_words_after_its_target():
    model = ConditionalCaptioner(7, hidden=6, bidirectional=True)
    variables = weights(model)
    logits = jax.jit(
        lambda words: model.apply(
            variables, FEATURES[:, 0, 0], words, MASK, False, method="backward"
        )
    )
    before = logits(WORDS)
    for t in range(5):
        moved = (
            np.abs(logits(np.where(np.arange(5) == t, WORDS % 6 + 1, WORDS)) - before).max(-1) > 0
        )
        np.testing.assert_array_equal(moved, (np.arange(5) < t) & MASK[..., t, None])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["coco_cond", "coco_text_2gram", "coco_text_sentence"])
def test_a_real_model_s_winner_comes_with_its_own_probability_and_attention(name):
    settings = {"model.hidden": 6, "data.max_words": 3, "decode.beam_size": 108}
    model = Captioner(Spec(configured(name, settings | {"decode.length_power": 1}), list("0123")))
    variables = weights(model.decoder)
    model.variables = join_parts(decoder=variables)
    captions = np.array(
        [(*c, *[EOS] * (4 - n)) for n in (1, 2, 3) for c in itertools.product([1, 2, 3], repeat=n)]
    )
    counted = np.arange(4) <= (captions != EOS).sum(-1, keepdims=True)
    features = FEATURES.astype(np.float16)
    logits, *_ = aux = model.decoder.apply(
        variables, features, np.stack([captions] * 2), None, False
    )
    log_p = np.log(softmax(np.asarray(logits)))[:, np.arange(39)[:, None], np.arange(4), captions]
    totals = (log_p * counted).sum(-1)
    for image, decoded in enumerate(model.run(features)):
        best = (totals[image] / counted.sum(-1)).argmax()
        np.testing.assert_array_equal(decoded.ids, captions[best])
        confidence = model.answer(decoded, None).confidence
        assert confidence == pytest.approx(np.exp(totals[image, best]), rel=1e-4)
        for layer, maps in aux.attention.items():
            np.testing.assert_allclose(decoded.attention[layer], maps[image, best], atol=1e-5)


def test_a_normalised_image_has_the_same_scale_however_large_its_projection_grows():
    model, features = TextConditionalCaptioner(7, 6, normalise=True), RNG.normal(3, 1, (50, 6))
    for scale in (100, 10_000):
        variables = weights(model, scale)
        (image, _), _ = model.apply(variables, features, True, method="start", mutable=True)
        wanted = 0.4 * steady(variables["params"]["steady"], features)
        np.testing.assert_allclose(image, wanted, atol=1e-4)
