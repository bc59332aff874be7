"""Reads the list of attribute words, and fills in an `AttributeCaptioner`'s text embeddings."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float, PyTree
from ml_collections import ConfigDict

from cond_attention.captioning.models.attribute import AttributeCaptioner
from cond_attention.captioning.vocabulary import caption_tokens
from cond_attention.data.labels.text_files import read_text
from cond_attention.data.records import chunks
from cond_attention.encoders.registry import weights_source
from cond_attention.encoders.text_tower import TextEmbedder, TextTower
from cond_attention.errors import InputError
from cond_attention.runtime.console import progress
from cond_attention.runtime.precision import training_precision
from cond_attention.settings.models import find_registered
from cond_attention.storage.files import absolute
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part, join_parts, with_updates

EVERYDAY = "everyday"  # The value of `data.attributes` that names the built-in list.
_PROMPT = "a photo of {}."
_BATCH_SIZE = 16


def has_attributes(config: ConfigDict) -> bool:
    return issubclass(find_registered(config.model.name).module, AttributeCaptioner)


def check_encoder(config: ConfigDict) -> None:
    """Raises an error if the model has attributes that its encoder cannot score."""
    if has_attributes(config) and (config.encoder.name, config.encoder.output) != (
        "siglip2",
        "both",
    ):
        raise InputError(f"{config.model.name} needs encoder.name=siglip2 and encoder.output=both.")


def attribute_words(config: ConfigDict) -> list[str]:
    """Returns the attribute words and phrases, or none if the model has no attribute attention.

    In the file they are separated by commas or line breaks, and a `#` starts a comment.
    """
    if not has_attributes(config):
        return []
    name = config.data.attributes
    path = Path(__file__).with_name("everyday.txt") if name == EVERYDAY else absolute(name)
    if not path.is_file():
        raise InputError(f"data.attributes is {name!r}; give {EVERYDAY}, or a text file of words.")
    text = re.sub(r"#[^\r\n]*", "", read_text(path, config.data.encoding).content)
    entries = (caption_tokens(entry, config.data.tokens) for entry in re.split(r"[,;\t\r\n]", text))
    words = list(dict.fromkeys(" ".join(entry) for entry in entries if entry))
    if len(words) < config.model.top:
        raise InputError(f"{path} has {len(words)} words; add some, or lower model.top.")
    return words


def with_text_embeddings(variables: PyTree, spec: Spec) -> PyTree:
    """Returns the variables with the decoder's collection "words" filled in.

    Embeddings that came from `init_from` are kept, so only new words need the text tower.
    """
    stored = get_part(variables, "decoder")["words"]
    embeddings = np.array(stored["embeddings"])
    missing = np.flatnonzero(~embeddings.any(axis=1))
    if missing.size:
        embeddings[missing] = embed_words([spec.vocabulary[i] for i in missing], spec.config)
    words = {
        "embeddings": embeddings,
        "mean": stored["mean"] if stored["mean"].any() else embeddings.mean(axis=0),
        "is_attribute": np.isin(spec.vocabulary, attribute_words(spec.config)).astype(np.float32),
        "starts_with_vowel": np.array([word[0] in "aeiou" for word in spec.vocabulary], np.float32),
    }
    return with_updates(variables, join_parts(decoder={"words": words}))


def embed_words(words: list[str], config: ConfigDict) -> Float[np.ndarray, "words channels"]:
    """Returns SigLIP 2's embedding of a short text about each word."""
    source = weights_source(config.encoder)
    embed = TextEmbedder(TextTower(width=768, heads=12), source, training_precision(config.dtype))
    texts = [_PROMPT.format(word) for word in words] + [""] * (-len(words) % _BATCH_SIZE)
    batches = progress("Embedding words", chunks(texts, _BATCH_SIZE), unit="batch")
    return np.concatenate([embed(batch) for batch in batches])[: len(words)]
