"""The text-conditional attention captioner of Zhou et al. 2017, "Watch What You Just Said"."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Int, PyTree

from cond_attention.captioning.models.decoder import (
    Aux,
    Decoder,
    Features,
    Outputs,
    StepResult,
    image_vector,
    word_embedding,
)
from cond_attention.captioning.models.text_mask import (
    TRANSFERS,
    Transfer,
    mean_mask,
    near_one,
    no_history,
)
from cond_attention.layers.lstm import LSTM, zero_state
from cond_attention.layers.matmul import Dense
from cond_attention.layers.projection import SlowProjection
from cond_attention.settings.rules import Count, Share


class TextConditionalCaptioner(Decoder):
    """The captioner of Zhou et al. 2017, in which the words so far mask the image's channels.

    A guiding LSTM (gLSTM) gets the image's projected feature vector at every step, as its guidance.
    Text-conditional attention (td-gLSTM) learns a mask over that vector's channels for each word.
    The guidance is then the vector times the mean mask of the words so far, passed through a
    transfer function. The mean masks are returned as the attention "channels". The transfer
    function "tempered_softmax" is our addition, and the others are from the paper.

    The defaults are the paper's sentence-conditional model, and `conditional=False` is the plain
    gLSTM. With `normalise`, the image goes through a `SlowProjection`, which learns at a tenth of
    the learning rate and has batch norm.
    """

    hidden: Count = 512  # Width of the word embedding and the LSTM.
    conditional: bool = True  # Mask the image by the text (td-gLSTM), or not (gLSTM).
    ngram: int = 0  # Number of latest words whose masks are averaged; 0 means all words so far.
    transfer: Transfer = "tanh"  # After the mask: tanh, relu, sigmoid, softmax or tempered_softmax.
    standardise: bool = False  # Standardise the image's features, and apply dropout to them.
    normalise: bool = False  # The image projection learns slowly, with batch norm and no dropout.
    rectify: bool = False  # Apply a ReLU to the projected image, as the authors do for VGG-16.
    squash: bool = True  # Output o * tanh(c), as in the authors' code; False is the paper's o * c.
    lstm_dropout: Share = 0.0  # Dropout on the LSTM's input, output and hidden state.
    dropout: Share = 0.5  # Dropout before the classifier.
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        small = nn.initializers.normal(0.01)
        self.embedding = word_embedding(self.num_classes, self.hidden, self.normalise, small)  # W_e
        self.text_mask = self.param("text_mask", near_one, (self.num_classes, self.hidden))  # W_c
        self.projection = Dense(self.hidden, dtype=self.dtype)
        # With `normalise`, this replaces `projection`.
        self.steady = SlowProjection(self.hidden, self.dtype, self.axis_name)
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash)
        self.classifier = Dense(self.num_classes, dtype=self.dtype)
        self.drop = nn.Dropout(self.dropout)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        pooled = image_vector(features, self.standardise)
        if self.normalise:  # The factor of 0.4 keeps the transfer functions from saturating.
            image = 0.4 * self.steady(pooled, train)
        else:
            image = self.projection(self.drop(pooled, not (train and self.standardise)))
        image = image.astype(jnp.float32)  # The paper's I.
        image = nn.relu(image) if self.rectify else image
        # As in the authors' code, the LSTM takes the image as an input before the first word.
        lstm_state, _ = self.lstm(
            zero_state(*image.shape), jnp.concatenate([image, image], axis=-1), train
        )
        return image, (lstm_state, no_history(len(image), self.ngram, self.hidden))

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        """Returns each word's embedding and its mask over the image's channels."""
        return self.embedding(words), jnp.take(self.text_mask, words, axis=0)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        lstm_state, history = state
        word, mask = embedding
        guidance = jnp.broadcast_to(memory[:, None], word.shape)  # Eq. 1
        aux = Aux()
        if self.conditional:
            history, mean = mean_mask(history, mask, self.ngram)
            guidance = TRANSFERS[self.transfer](guidance * mean)  # Eq. 5 and 6
            aux = Aux({"channels": mean})
        inputs = jnp.concatenate([word, guidance], axis=-1)
        lstm_state, output = self.lstm(lstm_state, inputs, train)  # Eq. 2
        return (lstm_state, history), output, aux

    def readout(self, output: Outputs, train: bool) -> Outputs:
        return self.classifier(self.drop(output, not train))
