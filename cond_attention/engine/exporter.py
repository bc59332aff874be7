"""The interface through which any task's model is exported."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays


class CardFacts(NamedTuple):
    """The parts of a model card that depend on the task."""

    task: str  # What the model does, in a few words.
    tag: str  # The model hub's tag for that task.
    vocabulary_title: str
    vocabulary_summary: str = ""  # If this is empty, the card lists the tokens themselves.


class Exporter(Protocol):
    """The task-specific parts of a model card, a compact export and an ONNX export."""

    # The config values under which a predictor's `run` agrees with its `decode_for_export`.
    onnx_settings: Mapping[str, Any]

    def card_facts(self, spec: Spec) -> CardFacts: ...

    def without_encoder_weights(self, spec: Spec, weights: NamedArrays) -> tuple[Spec, NamedArrays]:
        """Drops the encoder's weights if the model hub has them, and names them in the spec."""

    def with_encoder_weights(self, spec: Spec, weights: NamedArrays) -> NamedArrays:
        """Adds the encoder's weights if the spec only names them, downloading them once."""
