"""Zhou et al. 2017: an LSTM guided by the image (gLSTM), under a mask from the text (td-gLSTM)."""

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
from cond_attention.layers.projection import SlowProjection
from cond_attention.settings.rules import Count, Share


class TextConditionalCaptioner(Decoder):
    """The defaults are the paper's sentence-conditional model."""

    hidden: Count = 512  # Width of the embedding and the LSTM.
    conditional: bool = True  # Mask the image by the text (td-gLSTM), or not (gLSTM).
    ngram: int = 0  # The mask is the mean over this many last words; 0 is the whole sentence.
    transfer: Transfer = "tanh"  # Or the paper's relu, sigmoid or softmax, or our tempered_softmax.
    standardise: bool = False  # Standardise the image's features, and apply dropout to them.
    normalise: bool = False  # Project the image slowly, with batch norm and with no dropout.
    rectify: bool = False  # A ReLU on the projected image, as the authors' code has for VGG-16.
    squash: bool = True  # h = o * tanh(c), as in the authors' code; False is the paper's o * c.
    lstm_dropout: Share = 0.0  # Dropout around the LSTM.
    dropout: Share = 0.5  # Dropout before the classifier.
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        small = nn.initializers.normal(0.01)
        self.embedding = word_embedding(self.num_classes, self.hidden, self.normalise, small)  # W_e
        self.text_mask = self.param("text_mask", near_one, (self.num_classes, self.hidden))  # W_c
        self.projection = nn.Dense(self.hidden, dtype=self.dtype)
        self.steady = SlowProjection(self.hidden, self.dtype, self.axis_name)
        self.lstm = LSTM(self.lstm_dropout, self.dtype, self.squash)
        self.classifier = nn.Dense(self.num_classes, dtype=self.dtype)
        self.drop = nn.Dropout(self.dropout)

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        pooled = image_vector(features, self.standardise)
        if self.normalise:  # At this scale the transfer functions are far from flat.
            image = 0.4 * self.steady(pooled, train)
        else:
            image = self.projection(self.drop(pooled, not (train and self.standardise)))
        image = image.astype(jnp.float32)  # I
        image = nn.relu(image) if self.rectify else image
        # The authors' code shows the LSTM the image once before the first word.
        lstm, _ = self.lstm(
            zero_state(*image.shape), jnp.concatenate([image, image], axis=-1), train
        )
        return image, (lstm, no_history(len(image), self.ngram, self.hidden))

    def embed(self, words: Int[Array, "*any"]) -> PyTree:
        return self.embedding(words), jnp.take(self.text_mask, words, axis=0)

    def step(self, memory: PyTree, state: PyTree, embedding: PyTree, train: bool) -> StepResult:
        (lstm, history), (word, mask) = state, embedding
        guidance, aux = jnp.broadcast_to(memory[:, None], word.shape), Aux()  # Eq. 1
        if self.conditional:
            history, mean = mean_mask(history, mask, self.ngram)
            guidance = TRANSFERS[self.transfer](guidance * mean)  # Eq. 5 and 6
            aux = Aux({"channels": mean})
        lstm, output = self.lstm(lstm, jnp.concatenate([word, guidance], axis=-1), train)  # Eq. 2
        return (lstm, history), output, aux

    def readout(self, output: Outputs, train: bool) -> Outputs:
        return self.classifier(self.drop(output, not train))
