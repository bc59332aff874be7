"""The mechanism that defines each of the other captioners."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import numpy_dense, numpy_lstm, randomised, softmax
from scipy import sparse

from cond_attention.captioning.models.att_fcn import AttFCN
from cond_attention.captioning.models.cca import cca, tf_idf
from cond_attention.captioning.models.conditional import ConditionalCaptioner
from cond_attention.captioning.models.deep_vs import DeepVS
from cond_attention.captioning.models.emb_glstm import EmbGLSTM
from cond_attention.captioning.models.hard_attention import HardAttention
from cond_attention.captioning.models.hybrid import HybridCaptioner
from cond_attention.captioning.models.m_rnn import MultimodalRNN
from cond_attention.captioning.models.nic import NIC
from cond_attention.captioning.models.sca_cnn import SCACNN
from cond_attention.captioning.models.soft_attention import SoftAttention

pytestmark = pytest.mark.slow
RNG, KEY = np.random.default_rng(0), jax.random.key(0)
FEATURES = RNG.normal(size=(2, 2, 2, 6)).astype(np.float32)
WORDS, MASK = RNG.integers(1, 9, (2, 1, 3)), np.ones((2, 1, 3), bool)
PLACES, VECTOR, ZEROS = FEATURES.reshape(2, 4, 6), FEATURES.mean((1, 2)), np.zeros((2, 5))
SIZES = {"num_classes": 9, "hidden": 5, "word_width": 4, "dropout": 0.0}


def weights(model):
    return randomised(jax.eval_shape(lambda: model.init(KEY, FEATURES, WORDS, MASK, True)), 0.7)


def check(model, outputs):
    """`outputs` yields the classifier's input for each word, from the weights and embeddings."""
    variables = weights(model)
    p, previous = variables["params"], np.pad(WORDS[:, 0, :-1], [(0, 0), (1, 0)])
    wanted = np.stack(list(outputs(p, p["embedding"]["embedding"][previous.T])), axis=1)
    logits, *_ = jax.jit(lambda: model.apply(variables, FEATURES, WORDS, MASK, False))()
    np.testing.assert_allclose(logits[:, 0], numpy_dense(p["classifier"], wanted), atol=2e-4)


def test_nic_sees_the_image_once_as_an_input():
    def outputs(p, words):
        c, h = numpy_lstm(p["lstm"], numpy_dense(p["projection"], VECTOR), ZEROS, ZEROS, 3)
        for word in words:
            c, h = numpy_lstm(p["lstm"], word, c, h, forget_bias=3)
            yield h

    check(NIC(**SIZES), outputs)


def test_a_standardised_nic_ignores_the_scale_of_its_projection():
    model, arguments = NIC(**SIZES, standardise=True), (FEATURES, WORDS, MASK, False)
    params = model.init(KEY, *arguments)["params"]
    grown = params | {"projection": jax.tree.map(lambda x: 30 * x, params["projection"])}
    before, after = (model.apply({"params": p}, *arguments)[0] for p in (params, grown))
    np.testing.assert_allclose(before, after, atol=1e-4)


def test_deep_vs_has_the_image_as_a_bias_of_the_first_step():
    def outputs(p, words):
        h = ZEROS
        for t, word in enumerate(words):
            image = (t == 0) * numpy_dense(p["projection"], VECTOR)
            yield (h := np.maximum(numpy_dense(p["recurrence"], np.hstack([word, h])) + image, 0))

    check(DeepVS(**SIZES), outputs)


@pytest.mark.parametrize("model", [NIC, DeepVS])
def test_an_untrained_model_still_has_the_image_after_ten_words(model):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2, 64))
    words = np.broadcast_to(rng.integers(2, 20, 11), (2, 1, 11))
    arguments = features, words, words > 0, False
    logits, *_ = model(20, 128, 128).init_with_output(jax.random.key(0), *arguments)[0]
    apart = np.linalg.norm(logits[0, 0] - logits[1, 0], axis=-1)
    assert apart[-1] > 0.4 * apart[0]


def test_m_rnn_keeps_the_image_out_of_the_recurrence():
    def outputs(p, words):
        r = ZEROS
        for word in numpy_dense(p["second_embedding"], words):
            r = np.maximum(numpy_dense(p["recurrence"], r) + word, 0)
            m = numpy_dense(p["multimodal"], np.hstack([word, r]))
            yield 1.7159 * np.tanh(2 / 3 * (m + numpy_dense(p["projection"], VECTOR)))

    check(MultimodalRNN(**SIZES), outputs)


def test_soft_attention_follows_the_state():
    def outputs(p, words):
        a, (c, h) = p["attention"], np.split(np.tanh(numpy_dense(p["initial"], VECTOR)), 2, -1)
        for word in words:
            sums = numpy_dense(a["key"], PLACES) + numpy_dense(a["query"], h)[:, None]
            alpha = softmax(numpy_dense(a["score"], np.tanh(sums))[..., 0])
            z = (alpha[..., None] * PLACES).sum(1) / (1 + np.exp(-numpy_dense(a["gate"], h)))
            c, h = numpy_lstm(p["lstm"], np.hstack([word, z]), c, h)
            yield np.tanh(word + numpy_dense(p["output"], np.hstack([h, z])))

    check(SoftAttention(**SIZES, attention_width=3), outputs)


def test_sca_cnn_weighs_the_channels_and_then_the_places():
    def outputs(p, words):
        c = h = ZEROS
        for word in words:
            first, second = np.split(numpy_dense(p["queries"], h)[:, None], 2, -1)
            sums = numpy_dense(p["channel_key"], VECTOR[..., None]) + first
            v = (
                PLACES
                * 6
                * softmax(numpy_dense(p["channel_score"], np.tanh(sums))[..., 0])[:, None]
            )
            sums = numpy_dense(p["place_key"], v) + second
            x = (
                v * 4 * softmax(numpy_dense(p["place_score"], np.tanh(sums))[..., 0])[..., None]
            ).mean(1)
            x *= 6**0.5 / np.linalg.norm(x, axis=1, keepdims=True)
            c, h = numpy_lstm(p["lstm"], np.hstack([word, x]), c, h)
            yield np.tanh(word + numpy_dense(p["output"], h))

    check(SCACNN(**SIZES, attention_width=3), outputs)


def test_att_fcn_attends_to_the_words_that_its_detector_finds():
    def outputs(p, words):
        present = 1 / (1 + np.exp(-numpy_dense(p["detector"], PLACES / 6**0.25)))
        e = p["embedding"]["embedding"][2 + np.argsort((1 - present).prod(1))[:, :3]]
        c, h = numpy_lstm(p["lstm"], numpy_dense(p["projection"], VECTOR), ZEROS, ZEROS)
        for word in words:
            alpha = softmax((numpy_dense(p["input_key"], e) * word[:, None]).sum(-1))[..., None]
            c, h = numpy_lstm(p["lstm"], word + p["input_gain"] * (alpha * e).sum(1), c, h)
            beta = softmax((numpy_dense(p["output_key"], np.tanh(e)) * h[:, None]).sum(-1))[
                ..., None
            ]
            yield h + p["output_gain"] * numpy_dense(p["output_value"], (beta * e).sum(1))

    check(AttFCN(**SIZES, top=3), outputs)


def test_att_fcn_takes_no_attribute_from_the_captions_even_in_training():
    model = AttFCN(**SIZES, top=3)

    @jax.jit
    def run(words):
        unrolled = model.apply(variables := weights(model), FEATURES, words, MASK, True)
        return unrolled.logits, model.apply(variables, unrolled, None, method="losses")

    (first, one), (second, other) = run(WORDS), run(WORDS % 8 + 1)
    np.testing.assert_array_equal(first[:, :, 0], second[:, :, 0])
    assert one["detector"] != other["detector"]


def test_hard_attentions_gradient_is_that_of_the_expected_loss():
    """With one word there are four places to sample, so the expectation is a short sum."""
    sizes = SIZES | {"attention_width": 3}
    model = HardAttention(**sizes, sample_rate=1.0, reinforce=1.0, entropy=0.0)
    variables, image, count = weights(model), FEATURES[:1], 200_000

    def sampled(params):
        words = np.full((1, count, 1), 3)
        given = variables | {"params": params}
        unrolled = model.apply(given, image, words, words > 0, True, rngs={"dropout": KEY})
        errors = -jax.nn.log_softmax(unrolled.logits)[..., 3]
        terms, _ = model.apply(given, unrolled, errors, method="losses", mutable=True)
        return errors.mean() + terms["policy"]

    class Fixed(SoftAttention):
        def choose(self, memory, weights, train):
            return jnp.eye(4)[None], {}  # Caption i looks at place i.

    def exact(params):
        words = np.full((1, 4, 1), 3)
        logits, maps, *_ = Fixed(**sizes).apply({"params": params}, image, words, words > 0, False)
        return maps["places"][0, 0].ravel() @ -jax.nn.log_softmax(logits)[0, :, 0, 3]

    ours, wanted = (jax.jit(jax.grad(f))(variables["params"]) for f in (sampled, exact))
    assert abs(wanted["attention"]["score"]["kernel"]).max() > 0.05
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=0.015), ours, wanted)


def test_cca_recovers_a_planted_correlation():
    x, y = RNG.normal(size=(2, 20_000, 5))
    y[:, 0] = 0.8 * x[:, 1] + 0.6 * y[:, 0]
    mixed = x @ RNG.normal(size=(5, 5)) + 3
    mean, directions, correlations = cca(np.split(mixed, 8), sparse.csr_array(y + 1), 2, ridge=0)
    np.testing.assert_allclose(correlations, [0.8, 0], atol=0.04)
    found = (mixed - mean) @ directions[:, 0]
    np.testing.assert_allclose(found * np.sign(found @ x[:, 1]), x[:, 1], atol=0.15)


def test_tf_idf_drops_a_word_that_every_image_has():
    rows = tf_idf([[[2, 3, 0], [3, 4, 0]], [[2, 0]], [[2, 4, 9]]], range(2, 5)).toarray()
    first = np.array([0, 2 * np.log(4 / 2), np.log(4 / 3)])
    np.testing.assert_allclose(rows, [first / np.linalg.norm(first), [0, 0, 0], [0, 0, 1]])


def test_emb_glstms_guidance_keeps_only_what_goes_with_the_words():
    model, x = EmbGLSTM(**SIZES, dimensions=3), RNG.normal(size=(4000, 6)).astype(np.float32)
    fitted = model.fit(iter(np.split(x, 4)), [[[2 + int(row[4] > 0), 0]] for row in x])
    variables = weights(model) | fitted
    guidance, _ = model.apply(variables, x, False, method="start")
    assert abs(np.corrcoef(guidance[:, 0], np.sign(x[:, 4]))[0, 1]) > 0.95


def test_the_hybrid_is_the_conditional_captioner_with_its_glimpses_masked():
    hybrid, plain = HybridCaptioner(9, hidden=6), ConditionalCaptioner(9, hidden=6)
    variables = weights(hybrid)

    def run(model, **changes):
        return model.apply({"params": variables["params"] | changes}, FEATURES, WORDS, MASK, False)

    np.testing.assert_allclose(run(hybrid.clone(conditional=False))[0], run(plain)[0], atol=1e-5)
    masks = variables["params"]["text_mask"][np.pad(WORDS[..., :-1], [(0, 0), (0, 0), (1, 0)])]
    means = masks.cumsum(axis=2) / np.arange(1, 4)[:, None]
    np.testing.assert_allclose(run(hybrid).attention["channels"], means, atol=1e-5)
    outputs = [
        m.apply(variables, FEATURES, WORDS, MASK, False, method="unroll").outputs
        for m in (hybrid, plain)
    ]
    masked, glimpse = (output[:, :, 0, :6] for output in outputs)
    assert masked == pytest.approx(np.tanh(glimpse * means[:, :, 0]), abs=1e-5)
