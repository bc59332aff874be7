"""Self-critical training (Rennie et al. 2017), which maximises the CIDEr-D of sampled captions.

Each step samples captions on the device, computes their rewards on the host, and then updates the
weights. A sample's baseline is the mean reward of the same image's other samples, so no greedy
decoding is needed.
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
from cond_attention.captioning.vocabulary import max_tokens, split_phrases
from cond_attention.decoding.sampling import sample
from cond_attention.decoding.words import EOS
from cond_attention.engine.task import StageFunctions
from cond_attention.runtime import devices
from cond_attention.storage.trees import get_part


def self_critical(
    cross_entropy: StageFunctions, model: Captioner, references: References
) -> StageFunctions:
    """Returns a self-critical stage's functions, which reuse a cross-entropy stage's inputs.

    Validation is also the same. The reward counts EOS as a word, because otherwise a caption that
    breaks off at "with a" would be rewarded for those words at no cost.
    """
    config = model.config
    vocabulary = model.spec.vocabulary
    reward = CiderReward(
        [[[*split_phrases(words), vocabulary[EOS]] for words in image] for image in references]
    )
    decoder = model.build_for_training()
    sample_captions = model.jit(
        lambda weights, features, draws: sample(*start_decoding(decoder, weights, features), draws)
    )

    def load(step: int, indices: list[int]) -> PyTree:
        return {"inputs": cross_entropy.load(step, indices)["inputs"], "indices": indices}

    def to_tokens(words: np.ndarray, mask: np.ndarray) -> list[list[str]]:
        """Returns the tokens of each of one image's sampled captions, without the padding."""
        return [
            split_phrases(vocabulary[i] for i in ids[real])
            for ids, real in zip(words, mask, strict=True)
        ]

    def complete_batch(variables: PyTree, batch: PyTree, step: int) -> PyTree:
        """Samples captions with the current weights, and returns a batch with their rewards."""
        inputs, indices = batch["inputs"], batch["indices"]
        # An image's random numbers depend on its position in the batch of all the hosts together.
        offset = jax.process_index() * len(indices)
        rngs = (np.random.default_rng([config.seed, step, offset + i]) for i in range(len(indices)))
        shape = config.train.samples, max_tokens(config.data) + 1
        draws = np.stack([rng.random(shape, np.float32) for rng in rngs])
        sharded = (devices.pad_and_shard(array, len(array)) for array in (inputs, draws))
        decoder_variables = devices.local_copies(get_part(variables, "decoder"))
        words, mask = jax.device_get(sample_captions(decoder_variables, *sharded))
        rewards = [
            reward(index, to_tokens(image_words, image_mask))
            for index, image_words, image_mask in zip(indices, words, mask, strict=True)
        ]
        words = np.where(mask, words, PADDING)
        return {"inputs": inputs, "words": words, "rewards": np.array(rewards, np.float32)}

    objective = functools.partial(self_critical_loss, model)
    return StageFunctions(objective, load, cross_entropy.validate, complete_batch)
