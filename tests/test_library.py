"""The models as a researcher uses them: through `cond_attention.models`, with no trainer."""

import functools
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT, noise, numpy_dense, numpy_lstm, randomised, softmax

import cond_attention
from cond_attention import InputError, models

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(2, 8, 8, 3)).astype(np.float32)
FEATURES = RNG.normal(size=(2, 2, 2, 6)).astype(np.float32)
WORDS = np.array([[[3, 2, 4, 0]], [[5, 0, 0, 0]]])
CNN = {"widths": (32, 4), "depths": (2, 1), "pools": (2, 2), "attend": ("conv2_1",)}
PLAIN = {"widths": (4, 4), "pools": (2, 1), "dense": 4, "kernel": 3}
READERS = {
    "ConditionalReader": CNN | {"hidden": 5, "ctc": 1.0},
    "CTCReader": CNN,
    "SoftReader": CNN | {"hidden": 5},
    "Goodfellow": PLAIN,
    "SpatialTransformerCNN": PLAIN,
    "DRAM": {"widths": (2, 2, 2), "hidden": 4, "dense": 4, "patch": 4, "glimpses": 1},
}
CAPTIONERS = [
    name
    for name in models.__all__
    if isinstance(kind := getattr(models, name), type) and models.Decoder in kind.__mro__[1:]
]


def reader(name="ConditionalReader", **fields):
    return getattr(models, name)(num_classes=4, length=3, **READERS[name] | fields)


def captioner(name="ConditionalCaptioner", **fields):
    kind = getattr(models, name)
    small = {"hidden": 6, "word_width": 6, "attention_width": 4, "heads": 2, "layers": 2}
    small = {key: value for key, value in small.items() if key in kind.__dataclass_fields__}
    return kind(num_classes=7, **small | fields)


def weights(module, *inputs):
    variables = randomised(jax.eval_shape(module.init, KEY, *inputs))
    return variables | jax.tree.map(np.abs, {"batch_stats": variables.get("batch_stats", {})})


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_the_examples_in_the_docs_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text())
    names = {}
    for block in blocks:
        if names or "import models" in block:
            exec(block, names)
    gradients = jax.tree.leaves(names["gradients"])
    assert all(np.isfinite(x).all() for x in gradients)
    assert any(x.any() for x in gradients)


def test_every_built_in_model_is_exported():
    from cond_attention.settings.models import MODELS

    assert cond_attention.models is models
    built_in = {model.module.__name__ for model in MODELS.values() if model.built_in}
    assert built_in == {*READERS, *CAPTIONERS}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*READERS, *CAPTIONERS])
def test_forward_mode_agrees_with_reverse_mode_and_vmap_with_a_loop(name):
    module = reader(name) if name in READERS else captioner(name)
    x, *rest = (IMAGES,) if name in READERS else (FEATURES, WORDS)
    variables = weights(module, x, *rest)

    def trained(x):
        output, _ = module.apply(variables, x, *rest, train=True, rngs=KEY, mutable=True)
        if name == "CTCReader":  # Its logits have no gradient.
            return output.losses(jnp.ones((2, 3), int).at[:, 1:].set(3), None)["ctc"].sum()
        return jnp.sin(output.logits).sum()

    @jax.jit
    def both(x, direction):
        return jax.jvp(trained, (x,), (direction,))[1], jnp.vdot(jax.grad(trained)(x), direction)

    forward, reverse = both(x, np.cos(3 * x))
    np.testing.assert_allclose(forward, reverse, rtol=2e-3, atol=1e-5)

    def apply(x):
        return module.apply(variables, x, *rest)  # The whole output must be a pytree of arrays.

    mapped = jax.jit(jax.vmap(apply))(np.stack([x, -x]))
    np.testing.assert_allclose(mapped.logits[1], jax.jit(apply)(-x).logits, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_a_reader_has_second_derivatives():
    module = reader(cnn_dropout=0.0, decoder_dropout=0.0, fixed_norm=True)
    variables = weights(module, IMAGES)

    def curvature(train):
        def loss(x):
            return jnp.sin(module.apply(variables, x, train).logits).sum()

        return jax.jit(lambda x: jax.jvp(jax.grad(loss), (x,), (jnp.cos(x),))[1])(IMAGES)

    # Only training takes the fast convolution.
    fast, plain = curvature(True), curvature(False)
    np.testing.assert_allclose(fast, plain, atol=1e-3 * np.abs(plain).max())


@pytest.mark.slow
def test_the_reader_s_conditional_global_feature_is_each_step_s_query():
    module = reader()
    variables = weights(module, IMAGES)
    output, state = module.apply(variables, IMAGES, capture_intermediates=True)
    captured, params = state["intermediates"], variables["params"]
    [encoded] = captured["encoder"]["__call__"]
    queries, layer = output.conditional_global_feature, encoded.local["conv2_1"].reshape(2, -1, 4)

    np.testing.assert_allclose(queries[:, 0], encoded.summary, atol=1e-5)
    mapped = numpy_dense(params["step"]["attention_conv2_1"]["mapping"], queries)
    maps = softmax(np.einsum("bpc,btc->btp", layer, mapped))
    np.testing.assert_allclose(output.attention["conv2_1"].reshape(maps.shape), maps, atol=1e-4)
    c, h = (captured[name]["__call__"][0] for name in ("initial_c", "initial_h"))
    _, second = numpy_lstm(params["step"]["lstm"], np.einsum("bp,bpc->bc", maps[:, 0], layer), c, h)
    np.testing.assert_allclose(queries[:, 1], second, atol=1e-4)
    [(_, captured_maps)] = captured["step"]["attention_conv2_1"]["__call__"]
    np.testing.assert_allclose(captured_maps, maps.swapaxes(0, 1), atol=1e-4)


@pytest.mark.slow
def test_the_captioner_s_conditional_global_feature_is_each_step_s_query():
    module = captioner()
    output = module.apply(weights(module, FEATURES, WORDS), FEATURES, WORDS)
    scores = np.einsum(
        "bpc,bntc->bntp", FEATURES.reshape(2, 4, 6), output.conditional_global_feature
    )
    maps = output.attention["places"].reshape(scores.shape)
    np.testing.assert_allclose(maps, softmax(scores), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "lstm"), [("SoftReader", "lstm"), ("DRAM", "lower")])
def test_intermediates_are_captured_inside_the_baselines_scans(name, lstm):
    module = reader(name)
    _, state = module.apply(weights(module, IMAGES), IMAGES, capture_intermediates=True)
    [(_, outputs)] = state["intermediates"][lstm]["__call__"]
    assert outputs.shape[:2] == (3, 2)


@pytest.mark.slow
@pytest.mark.parametrize("collection", ["intermediates", "mine"])
def test_a_step_can_sow(collection):
    class Sowing(models.TextConditionalCaptioner):
        def step(self, memory, state, embedding, train):
            state, output, aux = super().step(memory, state, embedding, train)
            self.sow(collection, "output", output)
            return state, output, aux

    module = Sowing(num_classes=7, hidden=6)
    variables = {"params": weights(module, FEATURES, WORDS)["params"]}
    output, state = module.apply(variables, FEATURES, WORDS, mutable=collection)
    [sown] = state[collection]["output"]
    np.testing.assert_array_equal(np.moveaxis(sown, 0, 2), output.outputs)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def additive(params, query, keys):
    layers = params["additive"]
    hidden = np.tanh(numpy_dense(layers["key"], keys) + numpy_dense(layers["query"], query))
    return numpy_dense(layers["score"], hidden)[..., 0]


def distance(query, keys):
    return -((query - keys) ** 2).sum(axis=-1)


@pytest.mark.parametrize(
    ("compatibility", "scores"),
    [
        ("dot", lambda _, q, k: (q * k).sum(-1)),
        ("scaled", lambda _, q, k: (q * k).sum(-1) / 6**0.5),
        ("cosine", lambda params, q, k: params["cosine"]["scale"] * (unit(q) * unit(k)).sum(-1)),
        ("additive", additive),
        (distance, lambda _, q, k: distance(q, k)),
    ],
)
def test_each_compatibility_function_follows_its_equation(compatibility, scores):
    layer, keys = models.ConditionalAttention(compatibility), FEATURES.reshape(2, 4, 6)
    query = IMAGES[:, 0, :5, 0]
    variables = weights(layer, keys, query)
    glimpse, attention = layer.apply(variables, keys, query)
    mapped = numpy_dense(variables["params"]["mapping"], query)
    wanted = softmax(scores(variables["params"], mapped[:, None], keys))
    np.testing.assert_allclose(attention, wanted, atol=1e-5)
    np.testing.assert_allclose(glimpse, np.einsum("bp,bpc->bc", wanted, keys), atol=1e-5)


class Bilinear(nn.Module):
    @nn.compact
    def __call__(self, query, keys):
        return (nn.Dense(keys.shape[-1])(query) * keys).sum(axis=-1)


@pytest.mark.slow
@pytest.mark.parametrize(("build", "inputs"), [(reader, (IMAGES,)), (captioner, (FEATURES, WORDS))])
def test_both_models_take_a_compatibility_function(build, inputs):
    def attention(**fields):
        module = build(**fields)
        [maps] = jax.jit(module.apply)(weights(module, *inputs), *inputs).attention.values()
        return maps

    uniform = attention(compatibility=lambda query, keys: 0 * (query * keys).sum(axis=-1))
    np.testing.assert_allclose(uniform, 1 / (uniform.shape[-1] * uniform.shape[-2]))
    np.testing.assert_array_equal(attention(compatibility="scaled"), attention(scaled=True))
    np.testing.assert_array_equal(attention(compatibility="dot", scaled=True), attention())
    for other in ("additive", "cosine", Bilinear()):
        assert not np.allclose(attention(compatibility=other), attention(), atol=1e-3)


def test_each_attended_layer_has_its_own_copy_of_a_compatibility_module():
    module = reader(attend=("conv1_2", "conv2_1"), compatibility=Bilinear())
    step = jax.eval_shape(module.init, KEY, IMAGES)["params"]["step"]
    kernels = [step[f"attention_{name}"]["custom"]["Dense_0"]["kernel"] for name in module.attend]
    assert [kernel.shape for kernel in kernels] == [(32, 32), (4, 4)]


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("shape", [(8, 8, 3), (2, 3, 8, 8), (2, 8, 8)])
def test_a_reader_names_the_shape_that_it_takes(name, shape):
    with pytest.raises(InputError, match=re.escape(f"(batch, height, width, 3), but got {shape}")):
        reader(name).init(KEY, np.zeros(shape))


def test_other_mistakes_are_named():
    module, keys = reader(trained_size=(8, 8)), FEATURES.reshape(2, 4, 6)
    attention, trained = models.ConditionalAttention, weights(captioner(), FEATURES, WORDS)
    mistakes = {
        r"need \(batch, 8, 8, 3\)": (
            module.apply,
            weights(module, IMAGES),
            np.zeros((1, 16, 8, 3)),
        ),
        r"words of shape \(2, captions, time\)": (captioner().init, KEY, FEATURES, WORDS[:, 0]),
        r"width, channels\), but got \(2, 4, 6\)": (captioner().init, KEY, keys, WORDS),
        r"width, channels\), but got \(2, 6\)": (captioner().init, KEY, keys[:, 0], WORDS),
        r"\(batch, positions, channels\)": (attention().init, KEY, FEATURES, keys[:, 0]),
        "float images": (module.init, KEY, noise(8, 8)[None]),
        "features of shape \\(2, 2, 2, 5": (captioner().apply, trained, FEATURES[..., :5], WORDS),
        r"as in Bilinear\(\)": (attention(Bilinear).init, KEY, keys, keys[:, 0]),
        "did you mean 'cosine'": (attention("cosin").init, KEY, keys, keys[:, 0]),
        r"\(batch, n, positions\)": (attention(jnp.multiply).init, KEY, keys, keys[:, 0]),
    }
    for message, (function, *arguments) in mistakes.items():
        with pytest.raises(InputError, match=message):
            jax.eval_shape(function, *arguments)


@pytest.mark.slow
def test_the_transformer_s_parallel_pass_is_its_scanned_step():
    class Scanned(models.TransformerCaptioner):
        teacher_force = models.Decoder.teacher_force

    fields = {"num_classes": 7, "hidden": 6, "heads": 2, "layers": 2, "max_length": 4}
    parallel, words = models.TransformerCaptioner(**fields), RNG.integers(7, size=(2, 3, 4))
    variables = weights(parallel, FEATURES, words)
    at_once, scanned = (x.apply(variables, FEATURES, words) for x in (parallel, Scanned(**fields)))
    np.testing.assert_allclose(at_once.logits, scanned.logits, atol=1e-5)
    np.testing.assert_allclose(at_once.attention["places"], scanned.attention["places"], atol=1e-5)
    assert "scan" not in str(jax.make_jaxpr(parallel.apply)(variables, FEATURES, words))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ConditionalCaptioner", "TransformerCaptioner"])
def test_a_wide_beam_finds_the_most_probable_caption(name):
    module = captioner(name)
    variables = weights(module, FEATURES, WORDS)
    every = np.array([(a, b, 0) for a in range(1, 7) for b in range(7)])
    words = np.stack([every, every])
    output = module.apply(variables, FEATURES, words)
    each = np.take_along_axis(jax.nn.log_softmax(output.logits), words[..., None], -1)[..., 0]
    totals = (each * output.mask).sum(axis=-1)

    search = functools.partial(models.beam_search, module, beam_size=49, max_words=2)
    best = jax.jit(search)(variables, FEATURES)
    np.testing.assert_array_equal(best.words, every[totals.argmax(axis=1)])
    np.testing.assert_allclose(best.log_p.sum(axis=1), totals.max(axis=1), atol=1e-5)


def test_a_cache_that_is_too_short_for_the_search_is_refused():
    with pytest.raises(InputError, match="max_length must be above"):
        models.beam_search(captioner("TransformerCaptioner", max_length=3), {}, FEATURES)


@pytest.mark.slow
def test_a_loaded_reader_s_module_gives_its_prediction():
    model, image = cond_attention.load("text"), ROOT / "docs" / "word.png"
    logits = model.module.apply(model.variables, model.preprocess(image), train=False).logits
    alphabet = [*model.vocabulary, "\n"]
    assert "".join(alphabet[i] for i in logits[0].argmax(axis=-1)).startswith("HOTEL\n")


@pytest.mark.slow
def test_a_loaded_pipeline_s_module_reads_the_located_crop():
    model = cond_attention.load("house-numbers")
    crops = model.preprocess([ROOT / "docs" / "number.png"] * 2)
    logits = model.module.apply(model.variables, crops, train=False).logits
    assert logits.argmax(axis=-1).tolist() == [[2, 7, 4, 1, 10]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conditional_export", "guided_export"])
def test_a_loaded_captioner_s_module_gives_its_prediction(name):
    model, image = cond_attention.load(ROOT / "tests" / "stored" / "v1" / name), noise(30, 40)
    [prediction], images = model.predict(image), model.preprocess(image)
    options = model.config.decode.to_dict() | {"max_words": model.config.data.max_words}
    del options["never_last"], options["repeats"], options["english"]
    best = models.beam_search(model.module, model.variables, images, **options)
    assert np.exp(best.log_p.sum()) == pytest.approx(prediction.confidence, rel=0.01)
    logits = model.module.apply(model.variables, images, best.words[:, None]).logits
    first = jax.nn.softmax(logits)[0, 0, 0, best.words[0, 0]]
    assert first == pytest.approx(prediction.tokens[0].probability, rel=0.01)
