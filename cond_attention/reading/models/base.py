"""What every reader takes and returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from cond_attention.layers.shapes import Scalars
from cond_attention.settings.rules import Rule

Logits = Float[Array, "batch length classes"]  # The last class is the blank.
Ids = Int[Array, "batch length"]
Errors = Float[Array, "batch length"]  # Each position's cross entropy.
Multiplier = Annotated[float, Rule("from 0 to below 2", lambda x: x < 2)]
LayerNames = Annotated[Sequence[str], Rule("one or more layer names", bool)]


class Output(NamedTuple):
    logits: Logits
    attention: Mapping[str, Float[Array, "batch length height width"]] = {}
    stops: bool = False  # The positions after the first blank mean nothing.
    losses: Callable[[Ids, Errors], Scalars] | None = None  # To add to the cross entropy.
    cross_entropy: bool = True  # False leaves training to those alone.


def as_output(result: Any) -> Output:
    """A user's reader returns its logits and a dict, as docs/your-model.md describes."""
    if isinstance(result, Output):
        return result
    logits, aux = result
    attention, terms = aux.get("attention", {}), aux.get("losses", {})
    return Output(logits, attention, aux.get("stops", False), lambda *_: terms)


class ReaderModel(nn.Module):
    revision = 1  # A model raises its own when a change makes its old results stale.

    num_classes: int
    length: int
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None
