"""The base class of the readers, and the types that every reader takes and returns."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from flax.errors import ScopeParamShapeError
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from cond_attention.errors import InputError
from cond_attention.layers.shapes import Images, Scalars, check_shape
from cond_attention.settings.rules import Rule

Logits = Float[Array, "batch length classes"]  # The last class is the blank.
Ids = Int[Array, "batch length"]
Errors = Float[Array, "batch length"]  # Each position's cross entropy.
Multiplier = Annotated[float, Rule("from 0 to below 2", lambda x: x < 2)]
LayerNames = Annotated[Sequence[str], Rule("one or more layer names", bool)]


class ReaderOutput(NamedTuple):
    """The result of calling a reader. It is a pytree, so it passes through `jit` and `vmap`.

    Attributes:
      logits: The class scores, of shape (batch, length, classes). The last class is the blank.
      attention: The attention maps by layer name, each of shape (batch, length, height, width).
      stops: Whether the positions after the first blank should be ignored.
      losses: None, or a function of the labels and of each position's cross entropy that returns
        the model's own loss terms by name.
      cross_entropy: Whether training minimises the cross entropy too, or else only `losses`.
      conditional_global_feature: The query with which each step attended, of shape
        (batch, length, hidden). It is None unless the model has conditional attention.
    """

    logits: Logits
    attention: Mapping[str, Float[Array, "batch length height width"]] = {}
    stops: bool = False
    losses: Callable[[Ids, Errors], Scalars] | None = None
    cross_entropy: bool = True
    conditional_global_feature: Float[Array, "batch length hidden"] | None = None


def as_output(result: Any) -> ReaderOutput:
    """Converts a reader's result to a `ReaderOutput`, if it is not one already.

    A user's reader may return a pair of the logits and a dict instead (docs/your-model.md).
    """
    if isinstance(result, ReaderOutput):
        return result
    logits, aux = result
    attention = aux.get("attention", {})
    terms = aux.get("losses", {})
    return ReaderOutput(logits, attention, aux.get("stops", False), lambda *_: terms)


def labels_argument(module: nn.Module, labels: Ids | None) -> dict[str, Any]:
    """Returns `labels` as a keyword argument, or an empty dict if the reader does not take it."""
    return {"labels": labels} if "labels" in inspect.signature(module.__call__).parameters else {}


def initialise(module: nn.Module, key: PRNGKeyArray, images: Images, length: int) -> PyTree:
    """Returns a reader's initial variables. A reader that asks for labels is given zeros."""
    labels = jnp.zeros((len(images), length), int)
    return module.init(key, images, False, **labels_argument(module, labels))


def checks_images(call: Callable[..., ReaderOutput]) -> Callable[..., ReaderOutput]:
    """Decorates a reader's `__call__`, so that a wrong input shape gets a clear error."""

    @functools.wraps(call)
    def checked(self: "ReaderModel", images: Images, train: bool = False) -> ReaderOutput:
        name = type(self).__name__
        check_shape(name, "images", images, "(batch, height, width, 3)")
        if not jnp.issubdtype(images.dtype, jnp.floating):
            raise InputError(
                f"{name} takes float images with mean 0 and variance 1, but got {images.dtype}."
            )
        try:
            return call(self, images, train)
        except ScopeParamShapeError as error:
            if self.is_initializing():
                raise
            height, width = self.trained_size or ("height", "width")
            raise InputError(
                f"These variables do not fit {name} on images of shape {images.shape}. They need "
                f"(batch, {height}, {width}, 3), the shape that they were initialised with, and "
                "a module with the same fields."
            ) from error

    return checked


class ReaderModel(nn.Module):
    """The base class of the built-in readers, which map images to a `ReaderOutput`.

    A reader predicts one of `num_classes` classes at each of `length` positions. The last class is
    the blank, which pads a shorter text.
    """

    revision = 1  # A model increments this when a change makes its stored results stale.

    num_classes: int
    length: int
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None  # The device axis over which batch norm averages.
    trained_size: tuple[int, int] | None = None  # The images' height and width, for error messages.
