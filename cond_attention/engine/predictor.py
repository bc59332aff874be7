"""A model with its weights, whatever its task."""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from PIL import Image

from cond_attention.data.pixels.crops import Box, Size, to_pixels
from cond_attention.data.records import GroundTruth, Labels
from cond_attention.engine.inputs import Inputs, cached_pixels
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Images, Pixels
from cond_attention.runtime import devices
from cond_attention.runtime.console import Scores
from cond_attention.storage.files import PathLike
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared


class Decoded(NamedTuple):
    """What a model makes of one image; on the device, of a batch."""

    ids: Int[Array, "*batch time"]
    log_p: Float[Array, "*batch time"]
    length: Int[Array, "*batch"]
    attention: dict[str, Float[Array, "..."]]
    details: Any = None  # The task's own.


class Answer(NamedTuple):
    """What is scored of one image. Places are in its upright pixels."""

    text: str
    confidence: float
    box: tuple[float, float, float, float] | None = None
    points: list[tuple[float, float]] | None = None
    first_text: str | None = None  # What the first of two passes read.
    # Only if nothing in the image fits a constraint: the text and confidence without it.
    unconstrained: tuple[str, float] | None = None


class Request(NamedTuple):
    """What `predict` is asked for, beyond the best text."""

    top: int = 1
    prefix: str = ""
    diverse: bool = False


class Usage(NamedTuple):
    """What a page tells its user about a model."""

    token: str  # "character" or "word".
    option: str  # The text option of `predict` that suits it, if any.
    example: str  # A value for that option.
    hint: str


Entries = PathLike | Iterable[str]  # Of a lexicon: a file with one a line, or themselves.
Search = Callable[[Any], list[list[Decoded]]]  # For each of the inputs, its texts, the best first.

# In an exported program: a window of the image, or all of it, resized to a height and width.
CropAndResize = Callable[[Box | None, int, int], Pixels]


class Predictor(abc.ABC):
    batch_size = 64
    max_pending_images = 64  # Of what `preprocess` returns.
    advice = ""  # On the images to give it.
    mistakes_caption = ""  # Which answers count as its `mistakes`, unless that is plain.

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        self.spec, self.config, self.variables = spec, spec.config, variables
        self.dtype = devices.compute_dtype(spec.config.dtype)

    @abc.abstractmethod
    def initial_variables(self, key: PRNGKeyArray) -> PyTree: ...

    @abc.abstractmethod
    def decode(self, inputs: Array) -> Decoded: ...

    @abc.abstractmethod
    def scores(
        self, answers: Sequence[Answer], labels: Labels, truths: Sequence[GroundTruth], quick: bool
    ) -> Scores:
        """`quick` leaves out the metrics that are too slow for validation."""

    @abc.abstractmethod
    def resampled(self, answers: Sequence[Answer], labels: Labels) -> dict[str, np.ndarray]:
        """Its scores on each of `bootstrap`'s resamplings."""

    @abc.abstractmethod
    def results(self, answers: Sequence[Answer], examples: "Prepared") -> list[dict[str, Any]]:
        """What `eval --results` writes."""

    @abc.abstractmethod
    def mistakes(self, answers: Sequence[Answer], labels: Labels) -> list[int]: ...

    @abc.abstractmethod
    def usage(self) -> Usage: ...

    def prefix_length(self, decoded: Decoded) -> int:
        """Returns how many of the first tokens are the user's own."""
        return 0

    def with_encoder_weights(self, stored: NamedArrays) -> NamedArrays:
        """The stored arrays, with those that the spec only names."""
        return stored

    def compact(self, weights: NamedArrays) -> tuple[Spec, NamedArrays]:
        """The inverse of `with_encoder_weights`: it names what the model hub has, and leaves that out."""
        return self.spec, weights

    def announce_scores(self) -> None:  # noqa: B027
        """Says, before any long work, if a metric will be missing."""

    def stand_in_data(self) -> str:
        """If it can make data where it has none of its own, it configures and describes that."""
        return ""

    def neighbours(self, word: str, count: int) -> list[str]:
        raise InputError(
            "This model has no trained text-conditional masks; use a captioner such as "
            "coco_text_1gram, trained into its last stage."
        )

    def inputs(self, examples: "Prepared", cache: bool = True) -> Inputs:
        return cached_pixels(examples, examples.shape) if cache else examples.pixels

    def preprocess(self, image: Image.Image) -> Any:
        """What `run` takes of a user's image."""
        return to_pixels(image, self.config.data.height, self.config.data.width)

    def run(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        """Decodes a batch on all devices."""
        size = pad_to or self.padded_size(inputs)
        return devices.run_batch(self.decode, np.asarray(inputs), size)

    def padded_size(self, inputs: Any) -> int:
        """One of a few, each of which is compiled."""
        return next(size for size in (1, 4, 16, self.batch_size) if size >= len(inputs))

    def with_constraint(self, pattern: str | None, lexicon: Entries | None) -> "Predictor":
        """The same model, which gives only texts that fit both."""
        if pattern is not None or lexicon is not None:
            raise InputError("pattern and lexicon are for readers; leave them out.")
        return self

    @abc.abstractmethod
    def search(self, request: Request) -> Search: ...

    @abc.abstractmethod
    def traced(self, look: CropAndResize, size: Size) -> Decoded:
        """What it makes of one image, all in JAX and with no loop that depends on the image."""

    def located(self, decoded: Decoded, size: Size) -> tuple[Box, Any] | None:
        """The text's box, and a point for each step, if the model gives them."""
        return None

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        """Without the image's size, it has no box."""
        return Answer(self.join(self.tokens(decoded)), float(np.exp(decoded.log_p.sum())))

    def tokens(self, decoded: Decoded) -> list[str]:
        return [self.spec.vocabulary[token] for token in decoded.ids[: decoded.length]]

    def join(self, tokens: Iterable[str]) -> str:
        return "".join(tokens)

    def window(self, decoded: Decoded, size: Size) -> Box:
        """The pixels of the image that were resized for the model."""
        return Box(0, 0, *size)

    def attended_area(self, decoded: Decoded, size: Size) -> Box:
        """The pixels of the image that the attention maps cover."""
        data, window = self.config.data, self.window(decoded, size)
        x, y = window.width * data.trim / data.width, window.height * data.trim / data.height
        return Box(window.left + x, window.top + y, window.width - 2 * x, window.height - 2 * y)

    def blank_input(self) -> Images:
        data = self.config.data
        return jnp.zeros((1, data.height - 2 * data.trim, data.width - 2 * data.trim, 3))
