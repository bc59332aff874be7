"""Locate, then read: a first pass finds the text, and a reader takes its crop from the photo."""

import copy
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree, UInt8
from PIL import Image

from cond_attention.data.crops import Box, Size, cut, to_pixels, with_margin
from cond_attention.data.images import ImageLike, open_image
from cond_attention.inference import boxes
from cond_attention.inference.finder import Finder
from cond_attention.inference.parts import part
from cond_attention.inference.pictures import panel
from cond_attention.inference.prediction import Prediction
from cond_attention.inference.predictor import Answer
from cond_attention.inference.reader import Reader
from cond_attention.runtime import devices
from cond_attention.storage.spec import Spec


def _first_pass(spec: Spec) -> Reader | Finder:
    """The attention locator is the reader's own model, set up as `svhn_weak_att2:small` is."""
    config = copy.deepcopy(spec.config)
    config.data.update(height=config.locator.height, width=config.locator.width, trim=0)
    config.augment.update(keep_whole=True, zoom=0.1, rotate=1.5, shear=0.15)
    config.locator.boxes = True
    supervised = config.locator.name == "supervised"
    return Finder(config) if supervised else Reader(spec._replace(config=config))


def _found(box: Box, size: Size) -> dict[str, Any]:
    box = Box(*boxes.inside(box, size))
    return {"located": box, "window": with_margin(box)}


class TwoPassReader(Reader):
    """Its inputs are whole pictures. Its variables are a plain reader's, and a part "locator"."""

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        super().__init__(spec, variables)
        self.first = _first_pass(spec)

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        variables = super().initial_variables(jax.random.fold_in(key, 1))
        for kind, tree in self.first.initial_variables(key).items():
            variables.setdefault(kind, {})["locator"] = tree
        return variables

    def predictions(self, images: Iterable[ImageLike]) -> list[Prediction]:
        """One at a time, because each photo is needed at full size until its crop is cut."""
        return [
            self.prediction(self.run([image])[0], panel(image), image.size)
            for image in map(open_image, images)
        ]

    def overview(self, pictures: Sequence[Image.Image]) -> UInt8[np.ndarray, "batch h w 3"]:
        """What the first pass sees."""
        locator = self.config.locator
        return np.stack([to_pixels(picture, locator.height, locator.width) for picture in pictures])

    def locate(self, pictures: Sequence[Image.Image], pad_to: int = 0) -> list[dict[str, Any]]:
        """For each picture the text's box, as `located`, and the `window` to read it from."""
        variables, pixels = part(self.variables, "locator"), self.overview(pictures)
        if isinstance(self.first, Finder):
            find = functools.partial(self.first.find, variables)
            shares = devices.run_batch(find, pixels, pad_to or len(pixels))
            return [
                _found(Box(*share * (picture.size * 2)), picture.size)
                for share, picture in zip(shares, pictures, strict=True)
            ]
        self.first.variables, found = variables, []
        for decoded, picture in zip(self.first.run(pixels, pad_to), pictures, strict=True):
            answer = self.first.answer(decoded, picture.size)
            box = Box(*answer.box or (0, 0, *picture.size))
            # This box is rough, and may lack a character that the first pass missed.
            slack = max(box.height, 0.4 * picture.height) / 2
            window = with_margin(boxes.grown(box, slack, slack / 2))
            found.append({"located": box, "window": window, "first_text": answer.text})
        return found

    def crops(
        self, pictures: Sequence[Image.Image], found: Sequence[dict[str, Any]]
    ) -> UInt8[np.ndarray, "batch height width 3"]:
        cuts = map(cut, pictures, (place["window"] for place in found))
        return np.stack(
            [to_pixels(x, self.config.data.height, self.config.data.width) for x in cuts]
        )

    def run(self, inputs: Sequence[Image.Image], pad_to: int = 0) -> list[dict[str, Any]]:
        """Reads each picture's crop and then a closer one, and keeps the surer reading."""

        def read(found: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
            return list(
                map(dict.__or__, found, Reader.run(self, self.crops(inputs, found), pad_to))
            )

        far = read(self.locate(inputs, pad_to))
        if isinstance(self.first, Finder):
            near = read(self._locate_again(inputs, far, pad_to))
        else:
            near = read(list(map(self._around_points, inputs, far)))
        return [max(both, key=lambda x: x["log_p"].sum()) for both in zip(far, near, strict=True)]

    def _locate_again(
        self, pictures: Sequence[Image.Image], found: Sequence[dict[str, Any]], pad_to: int
    ) -> list[dict[str, Any]]:
        views = [
            Box(*map(round, boxes.grown(box, 1.5 * box.height, 0.6 * box.height)))
            for box in (place["located"] for place in found)
        ]
        again = [x["located"] for x in self.locate(list(map(cut, pictures, views)), pad_to)]
        return [
            _found(box._replace(left=box.left + view.left, top=box.top + view.top), picture.size)
            for box, view, picture in zip(again, views, pictures, strict=True)
        ]

    def _around_points(self, picture: Image.Image, decoded: dict[str, Any]) -> dict[str, Any]:
        """Three quarters of the window, centred where the reader looked."""
        box, window = (
            Box(*self.answer(decoded, picture.size).box or decoded["located"]),
            decoded["window"],
        )
        x, y = (0.75 * window.width - box.width) / 2, (0.75 * window.height - box.height) / 2
        return decoded | {"window": Box(*map(round, boxes.grown(box, x, y)))}

    def answer(self, decoded: dict[str, Any], size: Size | None) -> Answer:
        return super().answer(decoded, size)._replace(first_text=decoded.get("first_text"))

    def _box(self, decoded: dict[str, Any], points: np.ndarray, size: Size) -> Box:
        """The second pass's points are finer than the first's, but a trained box is better."""
        located = decoded["located"]
        return located if isinstance(self.first, Finder) else boxes.around(points, located.height)
