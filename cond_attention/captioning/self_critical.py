"""Self-critical training (Rennie et al. 2017): sample on the device, score on the host, update.

A sample's baseline is the mean reward of the image's other samples, so no greedy pass is needed.
"""

import functools

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.loss import PADDING, self_critical_loss
from cond_attention.captioning.metrics.ngrams import References
from cond_attention.captioning.metrics.reward import CiderReward
from cond_attention.captioning.models.image_captioner import start_decoding
from cond_attention.captioning.vocabulary import max_tokens
from cond_attention.decoding.sampling import sample
from cond_attention.decoding.words import EOS
from cond_attention.engine.task import StageFunctions
from cond_attention.runtime import devices
from cond_attention.storage.trees import get_part


def self_critical(
    usual: StageFunctions, model: Captioner, references: References
) -> StageFunctions:
    """The end counts as a word. Otherwise "... with a" would earn a reward and cost none."""
    config, vocabulary = model.config, model.spec.vocabulary
    reward = CiderReward([[[*words, vocabulary[EOS]] for words in image] for image in references])
    draw = jax.jit(
        lambda weights, features, draws: sample(
            *start_decoding(model.decoder, weights, features), draws
        )
    )

    def load(step: int, indices: list[int]) -> PyTree:
        return {"inputs": usual.load(step, indices)["inputs"], "indices": indices}

    def complete(variables: PyTree, batch: PyTree, step: int) -> PyTree:
        inputs, indices = batch["inputs"], batch["indices"]
        first = jax.process_index() * len(indices)
        rngs = (np.random.default_rng([config.seed, step, first + i]) for i in range(len(indices)))
        shape = config.train.samples, max_tokens(config.data) + 1
        draws = np.stack([rng.random(shape, np.float32) for rng in rngs])
        given = (devices.pad_and_shard(x, len(x)) for x in (inputs, draws))
        decoder = devices.local_copies(get_part(variables, "decoder"))
        words, mask = jax.device_get(draw(decoder, *given))
        rewards = [
            reward(
                index, [[vocabulary[i] for i in ids[real]] for ids, real in zip(*x, strict=True)]
            )
            for index, *x in zip(indices, words, mask, strict=True)
        ]
        words = np.where(mask, words, PADDING)
        return {"inputs": inputs, "words": words, "rewards": np.array(rewards, np.float32)}

    objective = functools.partial(self_critical_loss, model)
    return StageFunctions(objective, load, usual.validate, complete)
