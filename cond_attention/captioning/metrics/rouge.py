"""ROUGE-L (Lin 2004), with the conventions of COCO's scorer."""

import statistics
from collections.abc import Iterator, Sequence

from cond_attention.captioning.metrics.ngrams import References, Sentence


def rouge_l(captions: Sequence[Sentence], references: References) -> float:
    """From the best precision and the best recall over the references, with beta 1.2."""
    scores = []
    for caption, refs in zip(captions, references, strict=True):
        common = list(_longest_common(caption, refs))
        precision = max(common) / max(len(caption), 1)
        recall = max(k / max(len(ref), 1) for k, ref in zip(common, refs, strict=True))
        scores.append(
            precision and (1 + 1.2**2) * precision * recall / (recall + 1.2**2 * precision)
        )
    return statistics.fmean(scores)


def _longest_common(caption: Sentence, references: Sequence[Sentence]) -> Iterator[int]:
    """The lengths of the longest common subsequences. A row of the usual table is one integer."""
    places: dict[str, int] = {}
    for place, word in enumerate(caption):
        places[word] = places.get(word, 0) | 1 << place
    for reference in references:
        row = full = (1 << len(caption)) - 1
        for bits in filter(None, map(places.get, reference)):
            matched = row & bits
            row = ((row + matched) | (row - matched)) & full
        yield len(caption) - row.bit_count()
