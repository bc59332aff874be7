"""Counts invented objects: CHAIR (Rohrbach et al. 2018), from the references alone.

An object is invented if a caption names it and none of the image's references does. The objects are
COCO's 80 kinds. The original measure also accepts the objects in COCO's segmentation labels, so its
figures are lower than these.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

from cond_attention.captioning.metrics.ngrams import References, Sentence
from cond_attention.runtime.console import Scores

_NOTHING = "nothing"  # The kind of a phrase such as "baby blue", whose words would mislead.


@functools.cache
def _kinds() -> dict[str, str]:
    """Returns the kind of object that each word or pair of words names, also in the plural."""
    kinds = {}
    for line in Path(__file__).with_name("objects.txt").read_text("utf-8").splitlines():
        names = [] if line.startswith("#") else line.split(", ")
        for name in names:
            plural = f"{name}es" if name.endswith(("s", "x", "ch", "sh")) else f"{name}s"
            kinds[name] = kinds[plural] = names[0]
    return kinds


def objects_in(words: Sentence) -> set[str]:
    """Returns the kinds of object that a tokenised caption names. A hot dog is not a dog."""
    kinds = _kinds()
    found = set()
    position = 0
    while position < len(words):
        word, following = words[position], " ".join(words[position + 1 : position + 2])
        # In "baby elephant" and "passenger train", the first word does not name a person.
        is_modifier = word in ("baby", "adult", "mother", "male", "female", "passenger")
        if following and (kind := kinds.get(f"{word} {following}")):
            position += 1
        elif is_modifier and following in kinds:
            kind = None
        else:
            kind = kinds.get(word)
        found.add(kind or _NOTHING)
        position += 1
    return found - {_NOTHING}


def invented_objects(captions: Sequence[Sentence], references: References) -> Scores:
    """Returns the shares of invented objects, or nothing if no reference names an object.

    That is the case in other languages, for example.
    """
    named = list(map(objects_in, captions))
    present = [set().union(*map(objects_in, image)) for image in references]
    if not any(present):
        return {}
    pairs = list(zip(named, present, strict=True))
    invented = [len(ours - theirs) for ours, theirs in pairs]
    scores = {
        "invented_objects": sum(invented) / max(sum(map(len, named)), 1),
        "captions_with_invented_objects": sum(map(bool, invented)) / len(invented),
    }
    if without_people := ["person" in ours for ours, theirs in pairs if "person" not in theirs]:
        scores["invented_people"] = sum(without_people) / len(without_people)
    return scores
