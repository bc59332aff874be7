"""Exports a captioner. A compact export refers to its encoder's weights on the model hub."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from cond_attention.encoders.registry import build_encoder, find_encoder, weights_source
from cond_attention.encoders.weights import DownloadError, load_weights, pin_revision
from cond_attention.engine.exporter import CardFacts
from cond_attention.engine.predictor import input_shape
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.hub import describe_failure
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays, checksum, join_parts, to_named


class CaptionerExporter:
    """The `Exporter` for captioners. An ONNX export decodes greedily."""

    onnx_settings: Mapping[str, Any] = {"decode.beam_size": 1}

    def card_facts(self, spec: Spec) -> CardFacts:
        vocabulary = f"{len(spec.vocabulary):,} words, in vocabulary.json"
        return CardFacts("Captions photos", "image-captioning", "Vocabulary", vocabulary)

    def without_encoder_weights(self, spec: Spec, weights: NamedArrays) -> tuple[Spec, NamedArrays]:
        """Replaces the encoder's weights by a reference, if the model hub has identical ones."""
        encoder = {
            name: array for name, array in weights.items() if name.split("/")[1] == "encoder"
        }
        source = pin_revision(weights_source(spec.config.encoder))
        if not (source and checksum(_published_weights(spec, source)) == checksum(encoder)):
            note("The encoder is kept, since the model hub does not have these very weights.")
            return spec, weights
        rest = {name: array for name, array in weights.items() if name not in encoder}
        return spec._replace(encoder={"source": source, "checksum": checksum(encoder)}), rest

    def with_encoder_weights(self, spec: Spec, weights: NamedArrays) -> NamedArrays:
        """Adds the encoder's weights that a compact export refers to, and checks their checksum."""
        if not spec.encoder:
            return weights
        source = spec.encoder["source"]
        try:
            encoder = _published_weights(spec, source)
        except DownloadError as error:
            reason = describe_failure(error.__cause__ or error)
            raise DownloadError(
                f"Could not download this model's encoder, {source}: {reason}. Or on a machine "
                "that can, `cond-attention export` the model, which then holds its encoder, and "
                "copy that."
            ) from error
        if checksum(encoder) != spec.encoder["checksum"]:
            raise InputError(
                f"{source} is not the encoder that this model was trained with; remove it from the "
                "hub's cache, to download it again."
            )
        return weights | encoder


def _published_weights(spec: Spec, source: str) -> NamedArrays:
    """Loads the encoder's weights from `source`, under the names that a stored model gives them."""
    settings = spec.config.encoder
    images = jnp.zeros(input_shape(spec.config.data))
    shapes = jax.eval_shape(lambda: build_encoder(settings).init(jax.random.key(0), images, False))
    weights = load_weights(source, shapes, find_encoder(settings.name).names)
    return to_named(join_parts(encoder=weights))
