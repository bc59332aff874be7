"""Writes a caption that has a given word in it, with any captioner.

The word's logit gets a bonus until the word has been written. The smallest bonus that is enough
puts the word where the model finds it most natural.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.models.image_captioner import start_decoding
from cond_attention.captioning.vocabulary import WordIds, caption_tokens
from cond_attention.decoding.beam_search import beam_search
from cond_attention.decoding.words import EOS, UNK, Words
from cond_attention.storage.trees import get_part

_BONUSES = (0.0, 2.0, 4.0, 6.0, 8.0, 11.0, 15.0)


class TagSearch:
    """Searches for captions that name their images' tags.

    A tag that is not one token of the vocabulary is written in the place of the unknown word.
    """

    def __init__(self, model: Captioner) -> None:
        self._model = model
        self._word_ids = WordIds(model.spec.vocabulary)
        self._search = model.jit(self._captions_with_bonus)

    def __call__(self, features: np.ndarray, tags: Sequence[str]) -> list[str]:
        """Returns a caption for each image, which is empty if no bonus was enough."""
        model = self._model
        tags = [" ".join(caption_tokens(tag, model.config.data.tokens)) for tag in tags]
        tag_ids = np.array(self._word_ids(tags))
        decoder = get_part(model.variables, "decoder")
        captions = [""] * len(tags)
        for bonus in _BONUSES:
            if all(captions):
                break
            for index, ids in enumerate(
                np.asarray(self._search(decoder, features, tag_ids, bonus))
            ):
                if tag_ids[index] in ids and not captions[index]:
                    vocabulary = model.spec.vocabulary
                    words = (tags[index] if i == UNK else vocabulary[i] for i in ids[ids != EOS])
                    captions[index] = model.join(words)
        return captions

    def _captions_with_bonus(
        self, variables: PyTree, features: Array, tag_ids: Int[Array, " batch"], bonus: float
    ) -> Words:
        step, state = start_decoding(self._model.decoder, variables, features)
        classes = jnp.arange(len(self._model.spec.vocabulary))

        def favouring_step(
            state_and_done: PyTree, words: Int[Array, "batch beams"]
        ) -> tuple[PyTree, Float[Array, "batch beams classes"], PyTree]:
            state, done = state_and_done
            done |= words == tag_ids[:, None]
            state, logits, _ = step(state, words)
            is_wanted = (classes == tag_ids[:, None, None]) & ~done[..., None]
            logits = jnp.where(classes == UNK, jnp.where(is_wanted, logits, -jnp.inf), logits)
            return (state, done), logits + bonus * is_wanted, None

        rules = self._model.rules()._replace(suppress_unk=False)
        return beam_search(favouring_step, (state, jnp.zeros(len(features), bool)), rules).words
