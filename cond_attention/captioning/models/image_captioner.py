"""A module that joins an encoder to a decoder, and beam search for it or for a decoder alone."""

import functools
from typing import Any, cast

import flax.linen as nn
from jaxtyping import Array, PyTree

from cond_attention.captioning.models.decoder import (
    FEATURE_SHAPES,
    Decoder,
    Features,
    Unrolled,
    as_aux,
    from_float16,
    with_max_length,
)
from cond_attention.decoding import beam_search as search
from cond_attention.decoding.words import Mask, Step, Words
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Images, check_shape
from cond_attention.storage.trees import get_part


class ImageCaptioner(nn.Module):
    """An image encoder followed by a `Decoder`: a captioner that takes images instead of features.

    The images have the shape (batch, height, width, 3), and are standardised as the encoder
    expects. The module's variables have the parts "encoder" and "decoder".
    """

    encoder: nn.Module
    decoder: Decoder
    pooled: bool = False  # Give the decoder the mean of the encoder's feature map.

    def __call__(
        self, images: Images, words: Words, mask: Mask | None = None, train: bool = False
    ) -> Unrolled:
        """Returns the `logits` for each of the words, given the image and the words before it."""
        return self.decoder(self.encode(images, train), words, mask, train)

    def encode(self, images: Images, train: bool = False) -> Features:
        """Returns the images' features, in the form that the decoder takes."""
        check_shape("ImageCaptioner", "images", images, "(batch, height, width, 3)")
        return decoder_input(self.encoder(images, train), self.pooled)


def decoder_input(encoded: Array, pooled: bool) -> Features:
    """Checks an encoder's output and returns it, averaged over spatial positions if `pooled`."""
    if encoded.ndim not in (2, 3, 4):
        raise InputError("An encoder must return (batch, height, width, channels).")
    return encoded.mean(axis=(1, 2)) if pooled and encoded.ndim == 4 else encoded


def start_decoding(decoder: Decoder, variables: PyTree, features: Features) -> tuple[Step, PyTree]:
    """Returns the step function and the initial state, which are all that a search needs.

    The step function maps a state and the previous words to the next state, the logits and the
    attention maps.
    """
    run: Any = functools.partial(decoder.apply, variables)
    memory, state = run(from_float16(features), False, method="start")

    def step(state: PyTree, words: Array) -> tuple[PyTree, Array, PyTree]:
        embedding = run(words, method="embed")
        state, output, aux = run(memory, state, embedding, False, method="step")
        return state, run(output, False, method="readout"), as_aux(aux).attention

    return step, state


def beam_search(
    captioner: Decoder | ImageCaptioner,
    variables: PyTree,
    inputs: Features | Images,
    beam_size: int = 3,
    max_words: int = 20,
    length_power: float = 0.0,
    suppress_unk: bool = False,
) -> search.BestCaptions:
    """Returns the best caption for each input. It can be jitted with the options held static.

    Args:
      captioner: A decoder, which takes features, or an `ImageCaptioner`, which takes images.
      variables: The captioner's variables.
      inputs: A batch of features or of images.
      beam_size: How many hypotheses are kept at each step. 1 is greedy decoding.
      max_words: The most words in a caption.
      length_power: A caption's log-probability is divided by its length to this power.
      suppress_unk: Whether to rule out class 1, the unknown word.

    Returns:
      `words`, padded with class 0, and their `log_p`, both of shape (batch, max_words + 1); and
      `aux`, the attention maps of the steps that chose those words.
    """
    if isinstance(captioner, ImageCaptioner):
        inputs = cast(Features, captioner.apply(variables, inputs, method="encode"))
        captioner = captioner.decoder
        variables = get_part(variables, "decoder")
    check_shape("beam_search", "features", inputs, *FEATURE_SHAPES)
    captioner = with_max_length(captioner, max_words)
    if getattr(captioner, "max_length", max_words + 1) <= max_words:
        raise InputError(f"The captioner's max_length must be above max_words, {max_words}.")
    step, state = start_decoding(captioner, variables, inputs)
    rules = search.SearchRules(beam_size, max_words, length_power, suppress_unk)
    return search.beam_search(step, state, rules)
