"""The hybrid captioner with attribute attention, which Zhou et al. 2017 name as future work."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from cond_attention.captioning.models.decoder import Features, StepResult, image_vector
from cond_attention.captioning.models.hybrid import HybridCaptioner
from cond_attention.layers.lstm import Units
from cond_attention.layers.matmul import Dense
from cond_attention.settings.rules import Count

# SigLIP 2 turns a cosine into the logit of a match with this scale and bias.
_MATCH_SCALE, _MATCH_BIAS = 112.7, -16.8


class Attributes(NamedTuple):
    """The attribute words that match an image best."""

    ids: Int[Array, "batch top"]
    margins: Float[Array, "batch top"]  # Each word's match logit, minus that of the best word.
    vectors: Float[Array, "batch top hidden"]


class AttributeCaptioner(HybridCaptioner):
    """A `HybridCaptioner` that attends to attribute words, and can copy one into its caption.

    The image's vector is compared with a text embedding of each attribute word, which finds the
    `top` words without any training. Each step attends to these words, as in You et al. 2016. Their
    logits then come from a pointer (Vinyals et al. 2015) instead of from the classifier. All words
    share the pointer, so the model can write a word that no training caption has.

    The collection "words" has each class's text `embeddings`, their `mean`, and the flags
    `is_attribute` and `starts_with_vowel`. It is all zeros after `init`, and is never trained.
    """

    top: Count = 10  # Number of the best matching attribute words that the decoder attends to.
    copy_bonus: float = 0.0  # In decoding, a word's logit gains this times its share of the match.

    def setup(self) -> None:
        super().setup()
        small = nn.initializers.normal(0.02)
        self.text_projection = Dense(self.hidden, kernel_init=small, dtype=self.dtype)
        self.evidence = Dense(self.hidden, dtype=self.dtype)
        self.attribute_layer = Dense(self.hidden, dtype=self.dtype)
        self.attribute_query = Dense(self.hidden + 1, kernel_init=small, dtype=self.dtype)
        self.pointer_query = Dense(self.hidden + 1, kernel_init=small, dtype=self.dtype)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        image = image_vector(features, standardise=False)
        if self.is_initializing():
            self.put_variable("words", "embeddings", jnp.zeros((self.num_classes, image.shape[1])))
            self.put_variable("words", "mean", jnp.zeros(image.shape[1]))
            for flag in ("is_attribute", "starts_with_vowel"):
                self.put_variable("words", flag, jnp.zeros(self.num_classes))
        (local, global_feature), state = super().start(features, train)
        return (local, global_feature, self._detect(image, train)), state

    def _detect(self, image: Units, train: bool) -> Attributes:
        words = self.variables["words"]
        image *= jax.lax.rsqrt((image**2).sum(axis=-1, keepdims=True) + 1e-12)
        cosines = jnp.matmul(image, words["embeddings"].T, precision="highest")
        cosines = jnp.where(words["is_attribute"] > 0, cosines, -1)
        cosines, ids = jax.lax.top_k(cosines, min(self.top, self.num_classes))
        logits = _MATCH_SCALE * cosines + _MATCH_BIAS
        margins = logits - logits[:, :1]
        # The first letter lets the decoder choose "a" or "an" for a word that is new to it.
        vowel = jnp.take(words["starts_with_vowel"], ids)
        evidence = jnp.stack([logits / 4, margins / 4, 2 * nn.softmax(logits), vowel], axis=-1)
        meaning = self.drop(self._meaning(ids), not train)
        vectors = self.attribute_layer(jnp.tanh(meaning + self.evidence(evidence)))
        return Attributes(ids, margins, vectors.astype(jnp.float32))

    def _meaning(self, ids: Int[Array, "*any"]) -> Units:
        """Returns the words' projected text embeddings, without what all words have in common."""
        words = self.variables["words"]
        return self.text_projection(
            8 * (jnp.take(words["embeddings"], ids, axis=0) - words["mean"])
        )

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        """Returns each word's embedding and mask. An attribute has only its text embedding."""
        learnt, mask = super().embed(words)
        is_attribute = jnp.take(self.variables["words"]["is_attribute"], words)[..., None]
        return self._meaning(words) + (1 - is_attribute) * learnt, mask

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        *image_memory, attributes = memory
        word, mask = embedding
        weights = nn.softmax(_scores(self.attribute_query(_language_h(state)), attributes))
        word += weights @ attributes.vectors
        state, output, aux = super().step(image_memory, state, (word, mask), train)
        pointer = _scores(self.pointer_query(output), attributes)
        if not train:
            pointer += self.copy_bonus * nn.softmax(attributes.margins)[:, None]
        ids = jnp.broadcast_to(attributes.ids[:, None], pointer.shape)
        return state, (output, ids, pointer), aux

    def readout(self, output: PyTree, train: bool) -> Float[Array, "*any classes"]:
        """Returns the classifier's logits, with the pointer's in place of the attributes'."""
        output, ids, pointer = output
        logits = super().readout(output, train).astype(jnp.float32)
        return jnp.put_along_axis(logits, ids, pointer, axis=-1, inplace=False)


def _language_h(state: PyTree) -> Units:
    (_, language_state, _), _ = state
    return language_state.h


def _scores(query: Units, attributes: Attributes) -> Float[Array, "batch captions top"]:
    """Scores the attributes. The query's last channel is added to every score."""
    query = query.astype(jnp.float32)
    products = query[..., :-1] @ attributes.vectors.mT / attributes.vectors.shape[-1] ** 0.5
    return products + query[..., -1:] + attributes.margins[:, None] / 2
