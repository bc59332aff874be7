"""`init_from` carries a token's weights over by its text, in any model."""

import jax
import numpy as np
import pytest
from helpers import TINY, configured, narrow, noise, randomised

import cond_attention
from cond_attention.engine.warm_start import warm_start
from cond_attention.reading.models.base import as_output
from cond_attention.reading.reader import Reader
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import to_named
from cond_attention.tasks import task_for

cond_attention.register_model("flat")(narrow(4))
SIZES = {"data.height": 16, "data.width": 32, "data.max_length": 2, "data.crop": "none"}
MODELS = {
    "conditional": TINY,
    "a classifier for each position": TINY | {"model.shared_classifier": False},
    "a user's, with one flat layer": {"model.name": "flat"},
}


@pytest.mark.parametrize("alphabet", ["xca", "ba", "0cbza"])
@pytest.mark.parametrize("model", MODELS)
def test_shared_characters_and_the_blank_keep_their_logits(model, alphabet):
    config = configured("reader_from_scratch", MODELS[model] | SIZES)
    old, new = (task_for(config).predictor(Spec(config, list(x))) for x in ("abc", alphabet))
    trained, fresh = (
        randomised(jax.eval_shape(reader.initial_variables, jax.random.key(0)), scale)
        for reader, scale in ((old, 0.4), (new, 0.01))
    )
    trained["batch_stats"] = jax.tree.map(np.abs, trained.get("batch_stats", {}))
    started = warm_start(Reader, new.spec, fresh, old.spec, to_named(trained))
    before, after = (
        as_output(jax.jit(x.module.apply, static_argnums=2)(v, noise(16, 32)[None] / 255, False))[0]
        for x, v in ((old, trained), (new, started))
    )
    for index, token in enumerate([*alphabet, "blank"]):
        kept = [np.allclose(after[..., index], before[..., i], atol=1e-5) for i in range(4)]
        assert kept == [token == theirs for theirs in [*"abc", "blank"]]
