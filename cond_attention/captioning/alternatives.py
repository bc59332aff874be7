"""The captions that come next after the best one."""

import math
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from cond_attention.decoding.beam_search import Hypotheses, SearchRules
from cond_attention.decoding.words import EOS
from cond_attention.engine.predictor import Decoded, Request


def rules_for_alternatives(rules: SearchRules, request: Request) -> SearchRules:
    """A beam's captions are nearly the same, so only a wide one holds some that differ."""
    return rules._replace(beam_size=rules.beam_size + request.top * (32 if request.diverse else 4))


def next_best(best: Decoded, found: Hypotheses, request: Request, given: int) -> list[Decoded]:
    """`found` is of one image, and all its captions start with the same `given` words.

    They are chosen by their scores, and listed by confidence. Any that is surer than the best one
    is left out, so that asking for more changes no answer.
    """
    [words], [log_p], [scores] = found
    ceiling = best.log_p.sum()
    taken, others = [best.ids[given : best.length].tolist()], []
    for slot in np.argsort(-scores, kind="stable"):
        if len(taken) == request.top or scores[slot] == -np.inf:
            break
        length = (words[slot] != EOS).sum()
        own = words[slot, given:length].tolist()
        if log_p[slot].sum() <= ceiling and all(_differ(own, x, request.diverse) for x in taken):
            taken.append(own)
            others.append(Decoded(words[slot], log_p[slot], length, {}))
    return sorted(others, key=lambda other: -other.log_p.sum())


def _differ(a: Sequence[int], b: Sequence[int], diverse: bool) -> bool:
    """Diverse captions are two words apart or more, and a third of the longer one."""
    needed = max(2, math.ceil(max(len(a), len(b)) / 3)) if diverse else 1
    return Levenshtein.distance(a, b) >= needed
