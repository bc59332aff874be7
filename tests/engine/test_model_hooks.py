"""What a user's model may ask for: a reader its labels, and a captioner its maximum length."""

import flax.linen as nn
import jax.numpy as jnp
import pytest
from helpers import TINY_CAPTIONS, configured, log_rows, noise

import cond_attention
from cond_attention.settings.models import MODELS
from cond_attention.storage.spec import Spec
from cond_attention.tasks import task_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_meteor")]


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setitem(MODELS, "mine", None)
    return cond_attention.register_model("mine")


def test_a_reader_gets_the_labels_in_training_and_never_in_evaluation(register, tmp_path):
    @register
    class Cheat(nn.Module):
        num_classes: int
        length: int

        @nn.compact
        def __call__(self, images, train, labels):
            if labels is None:
                return jnp.zeros((len(images), self.length, self.num_classes)), {}
            scale = self.param("scale", nn.initializers.constant(30.0), ())
            return scale * nn.one_hot(labels, self.num_classes), {}

    settings = {"data.rendered": 24, "train.steps": 1, "model.name": "mine"}
    model = cond_attention.train(configured("demo", settings), tmp_path)
    training, validation = log_rows(tmp_path)
    assert training["loss"] < 1e-6
    assert validation["validation/sequence_accuracy"] == 0
    assert model.predict(noise(30, 40))[0].confidence < 0.1


@pytest.mark.parametrize(("given", "wanted"), [({}, 9), ({"model.max_length": 30}, 30)])
def test_a_captioner_s_max_length_is_filled_in_unless_it_is_given(register, given, wanted):
    @register
    class Mine(cond_attention.models.NIC):
        max_length: int | None = None

    task = task_for(configured("demo_captions", {"model.name": "mine"} | given))
    task.check()
    assert task.config.data.max_words == 8
    assert task.predictor(Spec(task.config, list("abc"))).decoder.max_length == wanted


def test_the_transformer_learns_and_decodes(scenes, tmp_path):
    settings = TINY_CAPTIONS | {"data.path": scenes, "train.steps": 60, "train.eval_every": 60}
    settings |= {"model.layers": 1, "stages.stage1.encoder_rate": 1}
    model = cond_attention.train(configured("coco_transformer:small", settings), tmp_path)
    assert model.evaluate()["Bleu_4"] > 0.9
    [prediction] = model.predict(scenes / "0.png", top=2)
    sums = prediction.attention["places"].sum(axis=(1, 2))
    assert jnp.allclose(sums, jnp.ones(4))
