"""Both attentions: Zhou et al.'s text-conditional mask on the regions that He et al. attend to."""

import jax.numpy as jnp
from jaxtyping import Array, Int, PyTree

from cond_attention.captioning.models.conditional import ConditionalCaptioner
from cond_attention.captioning.models.decoder import Features, StepResult
from cond_attention.captioning.models.text_mask import (
    TRANSFERS,
    Transfer,
    mean_mask,
    near_one,
    no_history,
)
from cond_attention.errors import InputError


class HybridCaptioner(ConditionalCaptioner):
    conditional: bool = True  # Mask the glimpse by the text.
    ngram: int = 0  # The mask is the mean over this many last words; 0 is the whole sentence.
    transfer: Transfer = "tanh"  # As for guided_captioner.

    def setup(self) -> None:
        super().setup()
        self.text_mask = self.param("text_mask", near_one, (self.num_classes, self.hidden))  # W_c

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        memory, state = super().start(features, train)
        local, _ = memory
        if local.shape[-1] != self.hidden:
            raise InputError("The mask needs a map of model.hidden channels; set model.project.")
        return memory, (state, no_history(len(features), self.ngram, self.hidden))

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words), jnp.take(self.text_mask, words, axis=0)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        (state, history), (word, mask) = state, embedding
        history, mean = mean_mask(history, mask, self.ngram)

        def guide(g: Array) -> Array:  # Zhou et al.'s eq. 6, with He et al.'s g_t for the image.
            return TRANSFERS[self.transfer](g * mean) if self.conditional else g

        state, output, aux = self._advance(memory, state, word, guide, train)
        channels = {"channels": mean} if self.conditional else {}
        return (state, history), output, aux._replace(attention={**aux.attention, **channels})
