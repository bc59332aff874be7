"""Chooses the image that is offered next."""

import itertools
from collections.abc import Collection, Iterator
from random import Random

from cond_attention.labelling.folder import LabelledFolder

# The splits of successive new images. Held-out images come in their random order, whatever the
# model thinks of them, so that the accuracy on them is honest.
_SPLIT_CYCLE = (
    *("train", "train", "test", "train", "validation"),
    *("train", "train", "test", "train", "train"),
)
_POOL_SIZE = 120  # The next image is chosen from this many, so that not all need to be read.
_ENOUGH_CHECKED = 1000
SUSPECT = 2.0  # A label with a higher suspicion than this is offered before any new image.


class Order:
    """Offers suspect labels, then new images, and then the other labels that nobody has reviewed.

    Of the new training images, it offers first the one in which the model has least confidence.
    """

    def __init__(self, folder: LabelledFolder) -> None:
        self._folder = folder
        self._splits = itertools.cycle(_SPLIT_CYCLE)
        self.confidences: dict[str, float] = {}  # The present model's, for new images.
        self.suspicions: dict[str, float] = {}  # From a model that was not trained on the label.
        self.reset()

    def reset(self) -> None:
        """Lists the images that are left, from the folder's present labels."""
        folder = self._folder
        names = folder.names
        Random(0).shuffle(names)
        self._new = dict.fromkeys(name for name in names if not folder.label(name))
        self._unreviewed = dict.fromkeys(
            name for name in names if name not in self._new and not folder.is_confirmed(name)
        )

    @property
    def num_unchecked(self) -> int:
        return len(self._unreviewed.keys() - self.suspicions.keys())

    @property
    def is_reviewed(self) -> bool:
        """Whether no suspect label is left."""
        return all(self.suspicions.get(name, 0) <= SUSPECT for name in self._unreviewed)

    def remove(self, name: str) -> None:
        """Stops offering an image, because it is done or cannot be opened."""
        self._new.pop(name, None)
        self._unreviewed.pop(name, None)

    def next_to_check(self) -> str | None:
        return next((name for name in self._unreviewed if name not in self.suspicions), None)

    def next_to_read(self) -> str | None:
        return next((name for name in self._pool(()) if name not in self.confidences), None)

    def next_to_offer(self, taken: Collection[str]) -> str | None:
        """Returns the best image that is not `taken`, or None if there is none."""
        checked = (
            name for name in self.suspicions if name in self._unreviewed and name not in taken
        )
        suspect = max(checked, key=self.suspicions.__getitem__, default=None)
        # Labels are offered once enough have been checked for the worst to be among them.
        if self.num_unchecked and len(self.suspicions) < _ENOUGH_CHECKED:
            suspect = None
        if suspect and self.suspicions[suspect] > SUSPECT:
            return suspect
        pool = list(self._pool(taken))
        split = next(self._splits)
        of_split = [name for name in pool if self._folder.split(name) == split] or pool
        if of_split and split == "train" and self._folder.split(of_split[0]) == "train":
            return min(of_split, key=lambda name: self.confidences.get(name, 1.0))
        return next(iter(of_split), suspect)

    def _pool(self, taken: Collection[str]) -> Iterator[str]:
        new = (name for name in self._new if name not in taken)
        return itertools.islice(new, _POOL_SIZE)
