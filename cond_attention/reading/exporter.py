"""Exports a reader. Its encoder is small and its own, so an export always holds it."""

from collections.abc import Mapping
from typing import Any

from cond_attention.engine.exporter import CardFacts
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays


class ReaderExporter:
    onnx_settings: Mapping[str, Any] = {}

    def card_facts(self, spec: Spec) -> CardFacts:
        return CardFacts("Reads a short text", "ocr", "Alphabet")

    def without_encoder_weights(self, spec: Spec, weights: NamedArrays) -> tuple[Spec, NamedArrays]:
        return spec, weights

    def with_encoder_weights(self, spec: Spec, weights: NamedArrays) -> NamedArrays:
        return weights
