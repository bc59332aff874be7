"""Both captioners against their equations in NumPy, and beam search against exhaustive search."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import configured, numpy_dense, numpy_lstm, randomised, softmax

import cond_attention
from cond_attention.decoding.beam_search import beam_search
from cond_attention.inference.captioner import Captioner, decoder_module
from cond_attention.inference.parts import joined
from cond_attention.models.conditional_captioner import ConditionalCaptioner
from cond_attention.models.decoder import EOS, UNK
from cond_attention.models.guided_captioner import GuidedCaptioner
from cond_attention.settings.loading import config_names
from cond_attention.storage.spec import Spec

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(2, 2, 2, 6)).astype(np.float32)
WORDS = RNG.integers(1, 7, (2, 3, 5))
MASK = np.arange(5) < np.array([[5, 3, 0], [1, 4, 5]])[..., None]
PREVIOUS = np.concatenate([np.full((2, 3, 1), EOS), WORDS[..., :-1]], -1)
KEY = jax.random.key(0)
CONFIGS = {name: cond_attention.get_config(name) for name in config_names()}
# One config for each kind of decoder.
CAPTIONERS = {
    (config.model.name, config.model.get("ngram", 0) > 1): name
    for name, config in CONFIGS.items()
    if config.task == "captioning"
}.values()


def weights(model):
    return randomised(jax.eval_shape(lambda: model.init(KEY, FEATURES, WORDS, MASK, True)), 0.6)


def per_caption(x):
    return np.repeat(x[:, None], 3, axis=1)


def test_conditional_captioner_follows_equations_3_6_to_3_9():
    model = ConditionalCaptioner(7, hidden=6, lstm_dropout=0, dropout=0, doubly_stochastic=2)
    p = weights(model)["params"]
    logits, aux = model.apply({"params": p}, FEATURES, WORDS, MASK, True)

    places = per_caption(FEATURES.reshape(2, 4, 6))
    summary = np.maximum(numpy_dense(p["summary"], places.max(2)), 0)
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
        c2, h2 = numpy_lstm(p["language_lstm"], np.concatenate([g, h1], -1), c2, h2)
        hidden = np.tanh(numpy_dense(p["head"], np.concatenate([g, h2], -1)))
        np.testing.assert_allclose(logits[:, :, t], numpy_dense(p["classifier"], hidden), atol=1e-4)
        np.testing.assert_allclose(
            aux["attention"]["places"][:, :, t].reshape(a.shape), a, atol=1e-5
        )
        looks = looks + a * MASK[:, :, t, None]
    expected = 2 * 0.5 * ((1 - looks[MASK[..., 0]]) ** 2).mean()
    assert aux["losses"] == {"doubly_stochastic": pytest.approx(expected, rel=1e-5)}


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
    model = GuidedCaptioner(7, 4, conditional=bool(phi), ngram=ngram, transfer=transfer)
    p = weights(model)["params"]
    logits, aux = model.apply({"params": p}, FEATURES, WORDS, MASK, False)

    image = per_caption(numpy_dense(p["projection"], FEATURES.mean((1, 2))))
    c, h = numpy_lstm(p["lstm"], np.concatenate([image, image], -1), 0 * image, 0 * image)
    for t in range(5):
        mask = p["text_mask"][PREVIOUS[..., : t + 1][..., -ngram:]].mean(2)
        guidance = phi(image * mask) if phi else image
        word = p["embedding"]["embedding"][PREVIOUS[..., t]]
        c, h = numpy_lstm(p["lstm"], np.concatenate([word, guidance], -1), c, h)
        np.testing.assert_allclose(logits[:, :, t], numpy_dense(p["classifier"], h), atol=1e-4)
        if phi:
            np.testing.assert_allclose(aux["attention"]["channels"][:, :, t], mask, atol=1e-5)
    assert ("attention" in aux) == bool(phi)


@pytest.mark.parametrize(
    ("name", "changes"),
    [*((name, {}) for name in CAPTIONERS), ("coco_cond", {"model.bidirectional": True})],
)
def test_later_words_cannot_change_earlier_logits(name, changes):
    model = decoder_module(Spec(configured(name, {"model.hidden": 6} | changes), list("1234567")))
    variables = weights(model)
    logits = jax.jit(lambda words: model.apply(variables, FEATURES, words, MASK, True, rngs=KEY)[0])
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


def table_search(table, beam_size, **options):
    """A model whose logits depend on the whole history: table[image, history as a number]."""

    def step(history, words):
        history = history * 4 + words
        return history, jnp.asarray(table)[jnp.arange(len(table))[:, None], history], {}

    return np.asarray(beam_search(step, jnp.zeros(len(table), int), beam_size, 3, **options).words)


def table_log_p(rows, caption):
    histories = itertools.accumulate(caption, lambda history, word: history * 4 + word, initial=0)
    return sum(np.log(softmax(rows[h]))[word] for h, word in zip(histories, caption, strict=False))


TABLE = RNG.normal(0, 1.5, (60, 64, 4)).astype(np.float32)


@pytest.mark.parametrize(("power", "suppress"), [(0, False), (1, False), (0.7, True)])
def test_a_wide_beam_equals_exhaustive_search(power, suppress):
    words = [2, 3] if suppress else [UNK, 2, 3]
    captions = [(*c, EOS) for n in (1, 2, 3) for c in itertools.product(words, repeat=n)]
    found = table_search(TABLE, 108, length_power=power, suppress_unk=suppress)
    for rows, caption in zip(TABLE, found, strict=True):
        best = max(captions, key=lambda c: table_log_p(rows, c) / len(c) ** power)
        assert tuple(caption) == best + (EOS,) * (4 - len(best))


def test_a_beam_of_1_is_greedy():
    for rows, caption in zip(TABLE, table_search(TABLE, 1, length_power=1.0), strict=True):
        greedy = [rows[0, 1:].argmax() + 1]
        while len(greedy) < 3 and greedy[-1] != EOS:
            greedy.append(rows[int("".join(map(str, greedy)), 4)].argmax())
        assert list(caption) == greedy + [EOS] * (4 - len(greedy))


def test_batch_mates_change_nothing():
    together = table_search(TABLE, 2, length_power=1.0)
    for index in range(0, 60, 20):
        alone = table_search(TABLE[index : index + 1], 2, length_power=1.0)
        np.testing.assert_array_equal(alone[0], together[index])


def test_if_no_beam_ends_the_best_live_one_is_returned():
    table = np.where(np.arange(4) == EOS, -99, TABLE)
    for rows, caption in zip(table, table_search(table, 9), strict=True):
        best = max(itertools.product([1, 2, 3], repeat=3), key=lambda c: table_log_p(rows, c))
        assert tuple(caption) == (*best, EOS)


@pytest.mark.parametrize("name", ["coco_cond", "coco_text_2gram", "coco_text_sentence"])
def test_a_real_model_s_winner_comes_with_its_own_probability_and_attention(name):
    settings = {"model.hidden": 6, "data.max_words": 3, "decode.beam_size": 108}
    model = Captioner(Spec(configured(name, settings | {"decode.length_power": 1}), list("0123")))
    variables = weights(model.decoder)
    model.variables = joined(decoder=variables)
    captions = np.array(
        [(*c, *[EOS] * (4 - n)) for n in (1, 2, 3) for c in itertools.product([1, 2, 3], repeat=n)]
    )
    counted = np.arange(4) <= (captions != EOS).sum(-1, keepdims=True)
    features = FEATURES.astype(np.float16)
    logits, aux = model.decoder.apply(variables, features, np.stack([captions] * 2), None, False)
    log_p = np.log(softmax(np.asarray(logits)))[:, np.arange(39)[:, None], np.arange(4), captions]
    totals = (log_p * counted).sum(-1)
    for image, decoded in enumerate(model.run(features)):
        best = (totals[image] / counted.sum(-1)).argmax()
        np.testing.assert_array_equal(decoded["ids"], captions[best])
        confidence = model.answer(decoded, None).confidence
        assert confidence == pytest.approx(np.exp(totals[image, best]), rel=1e-4)
        for layer, maps in aux["attention"].items():
            np.testing.assert_allclose(decoded["attention"][layer], maps[image, best], atol=1e-5)
