"""A captioner that combines He et al.'s spatial attention with Zhou et al.'s channel masks."""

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
    """A `ConditionalCaptioner` whose attended features are masked by the words so far.

    Conditional attention (He et al. 2019) weighs the spatial positions. Text-conditional attention
    (Zhou et al. 2017) then weighs the channels of the attended features, as it weighs the image's
    in `TextConditionalCaptioner`. The two are returned as the attention "places" and "channels".

    The feature map must have `hidden` channels, which `project=True` ensures.
    """

    conditional: bool = True  # Mask the attended features by the text.
    ngram: int = 0  # Number of latest words whose masks are averaged; 0 means all words so far.
    transfer: Transfer = "tanh"  # After the mask: tanh, relu, sigmoid, softmax or tempered_softmax.

    def setup(self) -> None:
        super().setup()
        self.text_mask = self.param("text_mask", near_one, (self.num_classes, self.hidden))  # W_c

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        memory, state = super().start(features, train)
        local, _ = memory
        if local.shape[-1] != self.hidden:
            raise InputError(
                f"The mask needs a map of {self.hidden} channels (hidden), but this one has "
                f"{local.shape[-1]}. Set project=True, which in a config is model.project."
            )
        return memory, (state, no_history(len(features), self.ngram, self.hidden))

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        """Returns each word's embedding and its mask over the channels."""
        return self.embedding(words), jnp.take(self.text_mask, words, axis=0)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        state, history = state
        word, mask = embedding
        history, mean = mean_mask(history, mask, self.ngram)

        def apply_mask(glimpse: Array) -> Array:
            """Applies Zhou et al.'s eq. 6, with He et al.'s attended features g_t as the image."""
            return TRANSFERS[self.transfer](glimpse * mean) if self.conditional else glimpse

        state, output, aux = self._advance(memory, state, word, apply_mask, train)
        channels = {"channels": mean} if self.conditional else {}
        return (state, history), output, aux._replace(attention={**aux.attention, **channels})
