"""BLEU, ROUGE-L and CIDEr-D, with the conventions of COCO's scorer."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

Sentence = Sequence[str]
Grams = Counter[tuple[str, ...]]
_ORDERS = (1, 2, 3, 4)


def _grams(words: Sentence, n: int) -> Grams:
    return Counter(zip(*(words[i:] for i in range(n)), strict=False))


def bleu(captions: Sequence[Sentence], references: Sequence[Sequence[Sentence]]) -> list[float]:
    """Corpus BLEU-1 to BLEU-4 (Papineni et al. 2002), against each closest reference length."""
    right, total, wanted = [0] * 4, [0] * 4, 0
    for caption, refs in zip(captions, references, strict=True):
        wanted += min((abs(len(ref) - len(caption)), len(ref)) for ref in refs)[1]
        for n in _ORDERS:
            grams, allowed = _grams(caption, n), [_grams(ref, n) for ref in refs]
            right[n - 1] += sum(min(k, max(ref[g] for ref in allowed)) for g, k in grams.items())
            total[n - 1] += grams.total()
    if not total[0]:
        return [0.0] * 4
    brevity = math.exp(min(1 - wanted / total[0], 0))
    precisions = [(r + 1e-15) / (t + 1e-9) for r, t in zip(right, total, strict=True)]
    return [brevity * math.prod(precisions[:n]) ** (1 / n) for n in _ORDERS]


def rouge_l(captions: Sequence[Sentence], references: Sequence[Sequence[Sentence]]) -> float:
    """Lin 2004, from the best precision and the best recall over the references, with beta 1.2."""
    scores = []
    for caption, refs in zip(captions, references, strict=True):
        common = [_longest_common(caption, ref) for ref in refs]
        precision = max(common) / max(len(caption), 1)
        recall = max(k / max(len(ref), 1) for k, ref in zip(common, refs, strict=True))
        scores.append(
            precision and (1 + 1.2**2) * precision * recall / (recall + 1.2**2 * precision)
        )
    return statistics.fmean(scores)


def _longest_common(a: Sentence, b: Sentence) -> int:
    """The length of the longest common subsequence. A row of the usual table is one integer."""
    places: dict[str, int] = {}
    for place, word in enumerate(a):
        places[word] = places.get(word, 0) | 1 << place
    row = full = (1 << len(a)) - 1
    for word in b:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    return len(a) - row.bit_count()


def cider_d(captions: Sequence[Sentence], references: Sequence[Sequence[Sentence]]) -> float:
    """Vedantam et al. 2015. An n-gram weighs more the fewer of these images' references have it."""
    total = 0.0
    for n in _ORDERS:
        counted = [[_grams(ref, n) for ref in refs] for refs in references]
        images = Counter(gram for refs in counted for gram in set().union(*refs))
        rarity = {gram: math.log(len(references) / k) for gram, k in images.items()}
        unseen = math.log(len(references))
        for caption, refs, ref_grams in zip(captions, references, counted, strict=True):
            ours = {g: k * rarity.get(g, unseen) for g, k in _grams(caption, n).items()}
            for ref, grams in zip(refs, ref_grams, strict=True):
                theirs = {g: k * rarity[g] for g, k in grams.items()}
                shared = sum(min(w, theirs[g]) * theirs[g] for g, w in ours.items() if g in theirs)
                if shared:
                    norms = math.hypot(*ours.values()) * math.hypot(*theirs.values())
                    penalty = math.exp(-((len(caption) - len(ref)) ** 2) / (2 * 6.0**2))
                    total += shared / norms * penalty / len(refs)
    return 10 * total / len(_ORDERS) / len(captions)
