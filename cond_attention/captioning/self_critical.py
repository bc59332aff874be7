"""Self-critical training (Rennie et al. 2017): sample on the device, score on the host, update.

A sample's baseline is the mean reward of the image's other samples, so no greedy pass is needed.
"""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.inference.captioner import Captioner
from cond_attention.inference.parts import part
from cond_attention.metrics.reward import CiderReward
from cond_attention.models.decoder import EOS
from cond_attention.runtime import devices
from cond_attention.training import objectives
from cond_attention.training.loop import Work


def self_critical(work: Work, model: Captioner, references: Sequence[Sequence[list[str]]]) -> Work:
    """The end counts as a word. Otherwise "... with a" would earn a reward and cost none."""
    config, vocabulary = model.config, model.spec.vocabulary
    reward = CiderReward([[[*words, vocabulary[EOS]] for words in image] for image in references])
    sample = jax.jit(model.samples)

    def load(step: int, indices: list[int]) -> PyTree:
        return {"inputs": work.load(step, indices)["inputs"], "indices": indices}

    def complete(variables: PyTree, batch: PyTree, step: int) -> PyTree:
        inputs, indices = batch["inputs"], batch["indices"]
        first = jax.process_index() * len(indices)
        rngs = (np.random.default_rng([config.seed, step, first + i]) for i in range(len(indices)))
        shape = config.train.samples, config.data.max_words + 1
        draws = np.stack([rng.random(shape, np.float32) for rng in rngs])
        given = (devices.padded(x, len(x)) for x in (inputs, draws))
        decoder = devices.local_copies(part(variables, "decoder"))
        words, mask = jax.device_get(sample(decoder, *given))
        rewards = [
            reward(
                index,
                [[vocabulary[i] for i in ids[real]] for ids, real in zip(*image, strict=True)],
            )
            for index, *image in zip(indices, words, mask, strict=True)
        ]
        words = np.where(mask, words, objectives.PADDING)
        return {"inputs": inputs, "words": words, "rewards": np.array(rewards, np.float32)}

    return Work(functools.partial(objectives.self_critical, model), load, work.validate, complete)
