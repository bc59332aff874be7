"""Proposes captions for a folder of photos, which `data.extra` can then add to a training set."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.datasets.sources import find_captions, training_split, uncaptioned
from cond_attention.captioning.proposals.sentences import SentencePool
from cond_attention.captioning.proposals.tags import TagSearch
from cond_attention.data.preparation.prepared import Prepared, prepare
from cond_attention.data.records import RecordFormat, Split, chunks
from cond_attention.data.sources import NoDataError
from cond_attention.data.splits import LabelledFiles
from cond_attention.engine.predictor import Predictor
from cond_attention.errors import InputError
from cond_attention.runtime.console import note, progress


def as_teacher(model: Predictor, name: str) -> Captioner:
    """Returns the model, or raises an error if it cannot propose captions."""
    if not isinstance(model, Captioner):
        raise InputError(f"{name} is a reader; give a captioner, such as captions.")
    return model


def open_photos(folder: Path, data: ConfigDict, tagged: bool) -> Split:
    """Opens a folder's photos. If they are `tagged`, each record's texts are its tags.

    The tags are the labels of any layout that can hold captions, or else the subfolders' names.
    """
    if tagged:
        try:
            labelled = find_captions(folder, data, None)
        except NoDataError:
            labelled = _tagged_by_folder(folder)
        return training_split(labelled)
    photos = uncaptioned(folder)
    if not photos.listing:
        raise InputError(f"{folder} is not a folder with images in it.")
    return training_split(photos)


def _tagged_by_folder(folder: Path) -> LabelledFiles:
    photos = uncaptioned(folder)
    tags = [Path(record.name).parent.name.replace("_", " ") for _, record in photos.listing]
    if not any(tags):
        raise InputError(f"{folder} has no tags; add a labels.csv, or a subfolder for each tag.")
    listing = [
        (split, record._replace(texts=(tag,)))
        for (split, record), tag in zip(photos.listing, tags, strict=True)
    ]
    return photos._replace(listing=listing)


def propose(
    model: Captioner, photos: Split, sentences: Sequence[str] | None = None
) -> Iterator[tuple[str, list[str]]]:
    """Yields each photo's path and its captions.

    A photo gets one caption for each tag, or else the model's usual caption. With `sentences`, it
    also gets the ones that fit it best.
    """
    pool = None if sentences is None else SentencePool(model, sentences)
    data = model.config.data
    examples = Prepared(
        prepare({"train": photos}, RecordFormat(), data)["train"], RecordFormat(), data
    )
    paths = {record.name: record.origin for record in photos.records()}
    read = model.inputs(examples)  # Training finds these features in the cache.
    with_tags = TagSearch(model)
    captions: list[list[str]] = [[] for _ in range(len(examples))]
    jobs = [
        (index, tag)
        for index, tags in enumerate(examples.texts)
        for tag in list(filter(str.strip, tags)) or [""]
    ]
    tagged, plain = ([job for job in jobs if bool(job[1]) == kind] for kind in (True, False))
    batches = chunks(tagged, model.batch_size) + chunks(plain, model.batch_size)
    for batch in progress("Proposing", batches, unit="batch"):
        indices, tags = zip(*batch, strict=True)
        features = read(indices)
        if tags[0]:
            texts = with_tags(features, tags)
        else:
            texts = [model.answer(decoded).text for decoded in model.run(features)]
        paired = pool(features, texts) if pool else [[]] * len(texts)
        for index, text, others in zip(indices, texts, paired, strict=True):
            captions[index] += filter(None, [text, *others])
    if missing := captions.count([]):
        note(f"{missing} photos got no caption, and training will skip them.")
    yield from zip(map(paths.__getitem__, examples.names), captions, strict=True)
