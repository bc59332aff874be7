"""Chooses alternatives to the best caption, for requests that ask for more than one."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from cond_attention.decoding.beam_search import Hypotheses, SearchRules
from cond_attention.decoding.words import EOS
from cond_attention.engine.predictor import Decoded, Request


def rules_for_alternatives(rules: SearchRules, request: Request) -> SearchRules:
    """Returns the rules with a wider beam, because a narrow beam's captions are nearly the same."""
    return rules._replace(beam_size=rules.beam_size + request.top * (32 if request.diverse else 4))


def next_best(
    best: Decoded, hypotheses: Hypotheses, request: Request, confidence: Callable[[Decoded], float]
) -> list[Decoded]:
    """Returns up to `request.top - 1` alternatives to the best caption, the most confident first.

    The hypotheses are for one image, and all start with the prefix in `best.details`. They are
    chosen by their beam search scores. A hypothesis that is more confident than the best caption is
    left out, so that asking for more captions never changes the first one.
    """
    [words], [log_p], [scores] = hypotheses
    best_confidence = confidence(best)
    prefix_length = len(best.details)
    chosen = [best.ids[prefix_length : best.length].tolist()]  # Captions without the prefix.
    alternatives = []
    for slot in np.argsort(-scores, kind="stable"):
        if len(chosen) == request.top or scores[slot] == -np.inf:
            break
        length = (words[slot] != EOS).sum()
        candidate = words[slot, prefix_length:length].tolist()
        alternative = Decoded(words[slot], log_p[slot], length, {}, best.details)
        if confidence(alternative) <= best_confidence and all(
            _differ(candidate, caption, request.diverse) for caption in chosen
        ):
            chosen.append(candidate)
            alternatives.append(alternative)
    return sorted(alternatives, key=confidence, reverse=True)


def _differ(a: Sequence[int], b: Sequence[int], diverse: bool) -> bool:
    """Returns whether two captions differ enough for both to be listed.

    If `diverse`, their edit distance must be at least two words and a third of the longer caption.
    """
    min_distance = max(2, math.ceil(max(len(a), len(b)) / 3)) if diverse else 1
    return Levenshtein.distance(a, b) >= min_distance
