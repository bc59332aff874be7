"""The reading task's part of exporting a model."""

from collections.abc import Mapping
from typing import Any

from cond_attention.engine.exporter import CardFacts
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays


class ReaderExporter:
    """The `Exporter` of readers.

    A reader's encoder is small and is trained with it, so an export always includes its weights.
    """

    onnx_settings: Mapping[str, Any] = {}

    def card_facts(self, spec: Spec) -> CardFacts:
        return CardFacts("Reads a short text", "ocr", "Alphabet")

    def without_encoder_weights(self, spec: Spec, weights: NamedArrays) -> tuple[Spec, NamedArrays]:
        return spec, weights

    def with_encoder_weights(self, spec: Spec, weights: NamedArrays) -> NamedArrays:
        return weights
