"""Locate, then read: a first pass finds the text, and a reader takes its crop from the photo."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree, UInt8
from PIL import Image

from cond_attention.data.pixels.crops import Box, Size, cut, to_pixels, with_margin
from cond_attention.engine.inputs import Inputs
from cond_attention.engine.predictor import Answer, CropAndResize, Decoded
from cond_attention.reading import boxes
from cond_attention.reading.locating.locators import Finder
from cond_attention.reading.reader import Reader
from cond_attention.settings.config import changed
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

Pictures = Sequence[Image.Image]
_PIXELS_AT_ONCE = 12_000_000  # One phone photo.


def batches_by_pixels(pictures: Iterable[Image.Image]) -> Iterator[tuple[Pictures, bool]]:
    """As many photos at a time as are cheap to hold, and whether their size set that limit."""
    held: list[Image.Image] = []
    for picture in pictures:
        held.append(picture)
        if sum(x.width * x.height for x in held) >= _PIXELS_AT_ONCE:
            yield held, True
            held.clear()
    if held:
        yield held, False


class Place(NamedTuple):
    located: Box  # The text's box.
    window: Box  # What to read it from.
    first_text: str | None = None


def _first_pass(spec: Spec) -> Reader | Finder:
    """The attention locator is the reader's own model, set up as `svhn_weak_att2:small` is."""
    config = changed(spec.config, {"locator.boxes": True, "model.spelling": 0.0})
    config.data.update(height=config.locator.height, width=config.locator.width, trim=0)
    config.augment.update(keep_whole=True, zoom=0.1, rotate=1.5, shear=0.15)
    supervised = config.locator.name == "supervised"
    return Finder(config) if supervised else Reader(spec._replace(config=config))


def _found(box: Box, size: Size) -> Place:
    box = boxes.clip_to_image(box, size)
    return Place(box, with_margin(box))


def _widened(box: Box, x: float, y: float, size: Size) -> Box:
    """Grows a box, but not so far sideways that a tall, thin image would take gigabytes."""
    return boxes.grow(box, boxes.array_module(x, size).minimum(x, 4 * size[0]), y)


def _closer(place: Place, size: Size) -> Box:
    """Where a supervised locator looks again."""
    box = place.located
    return Box(*map(round, _widened(box, 1.5 * box.height, 0.6 * box.height, size)))


def _moved(place: Place, view: Box, size: Size) -> Place:
    """From a view's pixels to the picture's."""
    left, top, *extent = place.located
    return _found(Box(left + view.left, top + view.top, *extent), size)


def _at(decoded: Decoded, place: Place) -> Decoded:
    return decoded._replace(details=decoded.details._replace(place=place))


def more_confident(far: Decoded, near: Decoded) -> Decoded:
    return boxes.select(near.log_p.sum() > far.log_p.sum(), near, far)


def _box_or(reader: Reader, decoded: Decoded, size: Size, otherwise: Box) -> Box:
    found = reader.located(decoded, size)
    return boxes.select(decoded.length > 0, found[0], otherwise) if found else otherwise


class TwoPassReader(Reader):
    """Its inputs are whole pictures. Its variables are a plain reader's, and a part "locator"."""

    max_pending_images = 1  # Each photo is needed at full size until its crop is cut.

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        super().__init__(spec, variables)
        self.first = _first_pass(spec)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        variables = super().initial_variables(jax.random.fold_in(key, 1))
        for kind, tree in self.first.initial_variables(key).items():
            variables.setdefault(kind, {})["locator"] = tree
        return variables

    def inputs(self, examples: "Prepared", cache: bool = True) -> Inputs:
        return examples.pictures

    def preprocess(self, image: Image.Image) -> Any:
        return image

    def locate(self, pictures: Pictures, pad_to: int = 0) -> list[Place]:
        locator, first = self.config.locator, self.first
        first.variables = get_part(self.variables, "locator")
        pixels = np.stack([to_pixels(x, locator.height, locator.width) for x in pictures])

        def place(found: Any, picture: Image.Image) -> Place:
            text = None if isinstance(first, Finder) else first.answer(found).text
            return self._place(found, picture.size)._replace(first_text=text)

        return list(map(place, first.run(pixels, pad_to), pictures))

    def _place(self, found: Any, size: Size) -> Place:
        if isinstance(self.first, Finder):
            return _found(Box(*map(operator.mul, found, (*size, *size))), size)
        box = _box_or(self.first, found, size, Box(0, 0, *size))
        # This box is rough, and may lack a character that the first pass missed.
        slack = boxes.array_module(box).maximum(box.height, 0.4 * size[1]) / 2
        return Place(box, with_margin(_widened(box, slack, slack / 2, size)))

    def crops(self, pictures: Pictures, places: Sequence[Place]) -> UInt8[np.ndarray, "n h w 3"]:
        cuts = map(cut, pictures, (place.window for place in places))
        return np.stack(list(map(super().preprocess, cuts)))

    def run(self, inputs: Iterable[Image.Image], pad_to: int = 0) -> list[Decoded]:
        found: list[Decoded] = []
        for pictures, large in batches_by_pixels(inputs):
            found += self._read_twice(pictures, 0 if large or found else pad_to)
        return found

    def _read_twice(self, inputs: Pictures, pad_to: int) -> list[Decoded]:
        """Reads each picture's crop and then a closer one, and keeps the surer reading."""

        def read(places: Sequence[Place]) -> list[Decoded]:
            return list(map(_at, Reader.run(self, self.crops(inputs, places), pad_to), places))

        far, sizes = read(places := self.locate(inputs, pad_to)), [x.size for x in inputs]
        if isinstance(self.first, Finder):
            views = list(map(_closer, places, sizes))
            closer = map(_moved, self.locate(list(map(cut, inputs, views)), pad_to), views, sizes)
        else:
            closer = map(self._around_points, far, sizes)
        return list(map(more_confident, far, read(list(closer))))

    def traced(self, look: CropAndResize, size: Size) -> Decoded:
        """`_read_twice`, for one image."""

        def read(place: Place) -> Decoded:
            return _at(self.traced_in(place.window, look), place)

        self.first.variables = get_part(self.variables, "locator")
        far = read(place := self._place(self.first.traced_in(None, look), size))
        if not isinstance(self.first, Finder):
            return more_confident(far, read(self._around_points(far, size)))
        view: Any = _closer(place, size)
        again = self._place(self.first.traced_in(view, look), view[2:])
        return more_confident(far, read(_moved(again, view, size)))

    def _around_points(self, decoded: Decoded, size: Size) -> Place:
        """Three quarters of the window, centred where the reader looked."""
        place = decoded.details.place
        box, window = _box_or(self, decoded, size, place.located), place.window
        x, y = (0.75 * window.width - box.width) / 2, (0.75 * window.height - box.height) / 2
        return place._replace(window=Box(*map(round, boxes.grow(box, x, y))))

    def window(self, decoded: Decoded, size: Size) -> Box:
        return decoded.details.place.window

    def answer(self, decoded: Decoded, size: Size | None = None) -> Answer:
        return super().answer(decoded, size)._replace(first_text=decoded.details.place.first_text)

    def box(self, decoded: Decoded, points: boxes.Points, size: Size) -> Box:
        """The second pass's points are finer than the first's, but a trained box is better."""
        located = decoded.details.place.located
        if isinstance(self.first, Finder):
            return located
        return boxes.box_around(points, decoded.length, located.height)
