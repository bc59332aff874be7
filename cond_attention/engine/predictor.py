"""The interface of a model with its weights, through which any task's model makes predictions."""

import abc
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from ml_collections import ConfigDict
from PIL import Image

from cond_attention.data.pixels.crops import Box, Size, to_pixels
from cond_attention.engine.inputs import Inputs, cached_pixels
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Images, Pixels
from cond_attention.runtime import devices
from cond_attention.runtime.precision import precision_for
from cond_attention.storage.files import PathLike
from cond_attention.storage.spec import Spec

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared


class Decoded(NamedTuple):
    """The result of decoding one image. On the device, its arrays hold a whole batch."""

    ids: Int[Any, "*batch time"]  # The arrays are JAX's on the device, and NumPy's on the host.
    log_p: Float[Any, "*batch time"]
    length: Int[Any, "*batch"]
    attention: dict[str, Float[Any, "..."]]
    details: Any = None  # Anything further that the task's own predictor needs.


class Located(NamedTuple):
    """The result for one region of an image."""

    corners: Float[np.ndarray, "4 2"]  # Clockwise from the top left of the text, in pixels.
    decoded: Decoded
    # The picture that the result's attention maps cover, if the region was cut out to be read.
    crop: Image.Image | None = None


class Answer(NamedTuple):
    """The part of a result that is scored. Coordinates are in the upright image's pixels."""

    text: str
    confidence: float
    box: tuple[float, float, float, float] | None = None
    points: list[tuple[float, float]] | None = None
    first_text: str | None = None  # What a pipeline's locator read, if that locator reads text.
    # The text and confidence without the constraint, if nothing in the image fits it.
    unconstrained: tuple[str, float] | None = None
    # Each region's text and corners, from a model that finds several.
    regions: list[tuple[str, list[list[float]]]] | None = None


class Request(NamedTuple):
    """The options of `predict` that change what is searched for."""

    top: int = 1
    prefix: str = ""
    diverse: bool = False


class Usage(NamedTuple):
    """What the web page tells its user about a model."""

    token: str  # The name of one token: "character" or "word".
    option: str  # The text option of `predict` that the model takes, if any.
    example: str  # An example value for that option.
    hint: str


Entries = PathLike | Iterable[str]  # A lexicon: a file with one entry a line, or the entries.
Search = Callable[[Any], list[list[Decoded]]]  # Returns each input's hypotheses, the best first.
# A function that, inside an ONNX graph, crops a window from the image and resizes it to the given
# height and width. A window of None means the whole image.
CropAndResize = Callable[[Box | None, int, int], Pixels]


class Predictor(abc.ABC):
    """Turns images into texts, with a model and its weights.

    The task's `Scorer` scores the texts, and its `Exporter` exports the model.
    """

    module: Any  # The Flax module that the `variables` belong to.
    batch_size = 64
    max_pending_images = 64  # How many results of `preprocess` may be held in memory at once.
    advice = ""  # A note for the user on what kind of image the model expects.

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        self.spec = spec
        self.config = spec.config
        self.variables = variables
        self.precision = precision_for(spec.config.dtype)
        self.dtype = self.precision.dtype

    def jit(self, function: Callable[..., Any], **options: Any) -> Any:
        """Compiles a function that runs the model, at the model's precision."""
        return jax.jit(self.precision.applied(function), **options)

    @abc.abstractmethod
    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        """Returns randomly initialised variables for the model."""

    @abc.abstractmethod
    def usage(self) -> Usage: ...

    # From images to the model's inputs.

    def preprocess(self, image: Image.Image) -> Any:
        """Returns a user's image in the form that `run` takes."""
        return to_pixels(image, self.config.data.height, self.config.data.width)

    def inputs(self, examples: "Prepared", cache: bool = True) -> Inputs:
        """Returns a function that reads a prepared split's examples as batches for `run`."""
        return cached_pixels(examples, examples.shape) if cache else examples.pixels

    @abc.abstractmethod
    def module_inputs(self, inputs: Sequence[Any]) -> Images:
        """Returns the standardised images that `module` takes, for results of `preprocess`."""

    def blank_input(self) -> Images:
        """Returns a batch of one image of zeros, at the size that `module` takes."""
        return jnp.zeros(input_shape(self.config.data))

    # Decoding.

    @abc.abstractmethod
    def run(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        """Returns the best result for each input of a batch, which is padded to `pad_to`."""

    @abc.abstractmethod
    def search(self, request: Request) -> Search:
        """Checks the request, and returns a function that decodes a batch with its options."""

    def for_crops(self) -> "Predictor":
        """Returns the predictor that takes each image to hold one text, and finds no regions."""
        return self

    def for_export(self) -> dict[float, "Predictor"]:
        """Returns the predictors that an exported graph chooses between, by the image's shape.

        Each key is the largest ratio of width to height that its predictor takes, in rising order.
        """
        return {math.inf: self}

    def decode_for_export(self, crop: CropAndResize, size: Size) -> Decoded:
        """Decodes one image as `run` does, but in JAX alone and with loops of fixed length.

        Only the predictors that `for_export` returns need this.
        """
        raise NotImplementedError

    def with_constraint(self, pattern: str | None, lexicon: Entries | None) -> "Predictor":
        """Returns a predictor that gives only texts that fit the pattern and the lexicon."""
        if pattern is not None or lexicon is not None:
            raise InputError("pattern and lexicon are for readers; leave them out.")
        return self

    def set_beam_size(self, beam_size: int) -> None:
        raise InputError("--beam-size needs a captioner; leave it out.")

    # From a decoded result to its text and its location in the image.

    def tokens(self, decoded: Decoded) -> list[str]:
        return [self.spec.vocabulary[token] for token in decoded.ids[: decoded.length]]

    def join(self, tokens: Iterable[str]) -> str:
        return "".join(tokens)

    def prefix_length(self, decoded: Decoded) -> int:
        """Returns how many of the first tokens the user supplied."""
        return 0

    def confidence(self, decoded: Decoded) -> Any:
        """Returns the probability of the whole text. The arrays may be NumPy's or JAX's."""
        return decoded.log_p.__array_namespace__().exp(decoded.log_p.sum())

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        """Returns the text and its confidence, and its box too if the image's size is given."""
        answer = Answer(self.join(self.tokens(decoded)), float(self.confidence(decoded)))
        if not (size and decoded.length):
            return answer
        location = self.location(decoded, size)
        if not location:
            return answer
        (left, top, width, height), points = location
        points = points[: decoded.length].clip(0, size).round(1).tolist()
        box = float(left), float(top), float(width), float(height)
        return answer._replace(box=box, points=[(x, y) for x, y in points])

    def location(self, decoded: Decoded, size: Size) -> tuple[Box, Any] | None:
        """Returns the text's box and a point for each step, if the model locates its text."""
        return None

    def regions(self, decoded: Decoded, size: Size) -> list[Located]:
        """Returns the regions of the image's texts in reading order. A captioner has none."""
        return []

    def attended_area(self, decoded: Decoded, size: Size) -> Box:
        """Returns the part of the image that the attention maps cover."""
        return trimmed(Box(0, 0, *size), self.config.data)


def input_shape(data: ConfigDict) -> tuple[int, int, int, int]:
    """Returns the shape of a batch of one image, once `data.trim` is cut from each side."""
    return 1, data.height - 2 * data.trim, data.width - 2 * data.trim, 3


def trimmed(window: Box, data: ConfigDict) -> Box:
    """Returns the part of a window that a model sees, once `data.trim` is cut from each side."""
    margin_x = window.width * data.trim / data.width
    margin_y = window.height * data.trim / data.height
    return Box(
        window.left + margin_x,
        window.top + margin_y,
        window.width - 2 * margin_x,
        window.height - 2 * margin_y,
    )


def run_padded(
    function: Callable[[Array], PyTree], inputs: Any, batch_size: int, pad_to: int = 0
) -> list[Any]:
    """Runs a function on a batch, and returns its result for each input.

    The batch is padded to `pad_to`, or else to one of a few sizes, since each is compiled anew.
    """
    size = pad_to or next(size for size in (1, 4, 16, batch_size) if size >= len(inputs))
    return devices.run_batch(function, np.asarray(inputs), size)
