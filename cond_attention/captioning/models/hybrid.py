"""Both attentions: Zhou et al.'s text-conditional mask on the regions that He et al. attend to."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.errors import InputError
from cond_attention.models.conditional_captioner import ConditionalCaptioner
from cond_attention.models.decoder import Aux, Features
from cond_attention.models.text_mask import TRANSFERS, mean_mask, near_one, no_history


class HybridCaptioner(ConditionalCaptioner):
    conditional: bool = True
    ngram: int = 0
    transfer: str = "tanh"

    def setup(self) -> None:
        super().setup()
        self.text_mask = self.param("text_mask", near_one, (self.num_classes, self.hidden))  # W_c

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        memory, state = super().start(features, train)
        if memory[0].shape[-1] != self.hidden:
            raise InputError("The mask needs a map of model.hidden channels; set model.project.")
        return memory, (state, no_history(len(features), self.ngram, self.hidden))

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words), jnp.take(self.text_mask, words, axis=0)

    def step(
        self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool
    ) -> tuple[PyTree, Float[Array, "batch captions outputs"], Aux]:
        (state, history), (word, mask) = state, embedding
        history, mean = mean_mask(history, mask, self.ngram)

        def guide(g: Array) -> Array:  # Zhou et al.'s eq. 6, with He et al.'s g_t for the image.
            return TRANSFERS[self.transfer](g * mean) if self.conditional else g

        state, output, aux = self._advance(memory, state, word, guide, train)
        if self.conditional:
            aux["attention"]["channels"] = mean
        return (state, history), output, aux
