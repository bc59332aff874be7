import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY_CAPTIONS, assert_same_end, configured, log_rows, softmax
from pycocoevalcap.cider.cider import Cider

import cond_attention
from cond_attention.captioning.metrics.reward import CiderReward
from cond_attention.decoding.sampling import sample

pytestmark = pytest.mark.usefixtures("without_meteor")
RNG = np.random.default_rng(0)


def test_the_reward_is_pycocoevalcaps_cider():
    def sentence():
        return [str(word) for word in RNG.choice(list("abcdef"), RNG.integers(1, 9))]

    references = [[sentence() for _ in range(1 + image % 4)] for image in range(30)]
    captions, reward = [sentence() for _ in references], CiderReward(references)
    _, wanted = Cider().compute_score(
        {i: [" ".join(words) for words in image] for i, image in enumerate(references)},
        {i: [" ".join(words)] for i, words in enumerate(captions)},
    )
    ours = [reward(image, [caption])[0] for image, caption in enumerate(captions)]
    np.testing.assert_allclose(ours, wanted, atol=1e-9)


def test_samples_have_the_models_probabilities_and_end_at_the_first_eos():
    logits = RNG.normal(size=(3, 3))  # By the word before.
    words, mask = sample(
        lambda state, last: (state, jnp.take(logits, last, axis=0), {}),
        jnp.zeros(1),
        RNG.random((1, 100_000, 2), np.float32),
    )
    shares = np.bincount(words[0] @ np.array([3, 1]), minlength=9).reshape(3, 3) / 100_000
    np.testing.assert_allclose(shares, softmax(logits)[0][:, None] * softmax(logits), atol=0.005)
    np.testing.assert_array_equal(mask[0, :, 1], words[0, :, 0] != 0)
    assert mask[..., 0].all()


@pytest.mark.slow
def test_the_stage_raises_the_reward_and_resumes_exactly(scenes, tmp_path):
    def train(name, steps):
        stages = {"stages.stage4.share": 9, "stages.stage4.rate": 1, "train.steps": steps}
        changes = {"data.path": scenes, "train.log_every": 10, "optimizer.schedule": "constant"}
        settings = TINY_CAPTIONS | stages | changes | {"model.word_width": 16}
        cond_attention.train(configured("coco_nic:small", settings), tmp_path / name)

    train("whole", 104)
    rewards = [row["reward"] for row in log_rows(tmp_path / "whole") if "reward" in row]
    assert rewards[-1] > 1.5 * rewards[0] > 0
    train("parts", 100)
    train("parts", 104)
    assert_same_end(tmp_path / "parts", tmp_path / "whole")


def test_the_stage_needs_a_frozen_encoder(tmp_path):
    config = configured("coco_self_critical", {"stages.stage4.encoder_rate": 1})
    with pytest.raises(cond_attention.InputError, match=r"stage4\.encoder_rate=0"):
        cond_attention.train(config, tmp_path)
