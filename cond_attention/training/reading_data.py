"""Prepares a reader's data, and settles the settings that are taken from it."""

import contextlib
import copy
import itertools
import statistics
from typing import NamedTuple

from ml_collections import ConfigDict

from cond_attention.data.prepared import Prepared, prepare_all
from cond_attention.data.records import SPLITS, Split
from cond_attention.data.sources import labels_digest, open_source
from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say
from cond_attention.storage.spec import Spec

_AUTOMATIC_AREA = 40 * 160


class ReadingData(NamedTuple):
    spec: Spec
    raw: dict[str, Split]
    prepared: dict[str, Prepared]
    usable: list[int]  # The training examples whose labels the model can say.


def prepare_reading(config: ConfigDict) -> ReadingData:
    config = copy.deepcopy(config)
    data = config.data
    source = open_source(data)
    raw = {name: source(name) for name in SPLITS}
    if not raw["test"].size:
        del raw["test"]
    if data.crop == "auto":
        data.crop = "box" if any(record.box for record in raw["train"].records()) else "none"
    if not (data.height and data.width):
        _choose_size(data, raw["train"])
    if 2 * data.trim >= min(data.height, data.width):
        raise InputError(f"data.trim is {data.trim}, which leaves nothing of the image; lower it.")

    prepared = prepare_all(raw, data)
    texts = prepared["train"].texts
    data.max_length = data.max_length or max(map(len, texts))
    alphabet = set(data.alphabet or itertools.chain.from_iterable(texts))
    counts = ", ".join(f"{len(examples)} {name}" for name, examples in prepared.items())
    say(
        f"Data: {counts}; {data.height}x{data.width} pixels; up to {data.max_length} characters "
        f"of {''.join(sorted(alphabet))!r}"
    )
    spec = Spec(config, sorted(alphabet), labels_digest(data.path))
    return ReadingData(spec, raw, prepared, _usable(texts, alphabet, data.max_length))


def _choose_size(data: ConfigDict, train: Split) -> None:
    """Fills in a side that is 0, so that the input has the median shape of the images."""
    aspects = []
    for record in itertools.islice(train.records(), 0, None, max(train.size // 100, 1)):
        with contextlib.suppress(InputError):  # Preparation names the bad files.
            picture = record.picture(data.crop)
            aspects.append(picture.width / picture.height)
    aspect = statistics.median(aspects or [1])

    def side(pixels: float) -> int:
        return max(8 * round(pixels / 8), 24)

    if not data.height:
        data.height = side(data.width / aspect if data.width else (_AUTOMATIC_AREA / aspect) ** 0.5)
    data.width = data.width or side(data.height * aspect)


def _usable(texts: list[str], alphabet: set[str], max_length: int) -> list[int]:
    usable = [
        i for i, text in enumerate(texts) if len(text) <= max_length and set(text) <= alphabet
    ]
    too_long = sum(len(text) > max_length for text in texts)
    unknown = len(texts) - len(usable) - too_long
    if too_long:
        note(f"Skipping {too_long} training labels longer than data.max_length ({max_length}).")
    if unknown:
        note(f"Skipping {unknown} training labels with characters outside data.alphabet.")
    if not usable:
        raise InputError(
            "No training label fits data.alphabet and data.max_length; --config=reader takes "
            "both from the labels."
        )
    return usable
