"""The interface through which any task's model is exported."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays


class CardFacts(NamedTuple):
    """What a model card says that depends on the task."""

    task: str  # What the model does, in a few words.
    tag: str  # The model hub's tag for that.
    vocabulary_title: str
    vocabulary_summary: str = ""  # If this is empty, the card lists the tokens themselves.


class Exporter(Protocol):
    onnx_settings: Mapping[str, Any]  # Config values under which `run` decodes as `traced` does.

    def card_facts(self, spec: Spec) -> CardFacts: ...

    def without_encoder_weights(self, spec: Spec, weights: NamedArrays) -> tuple[Spec, NamedArrays]:
        """Leaves out an encoder that the model hub has, and names it in the spec instead."""

    def with_encoder_weights(self, spec: Spec, weights: NamedArrays) -> NamedArrays:
        """Adds the weights of an encoder that the spec only names, which it downloads once."""
