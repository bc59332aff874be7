"""ROUGE-L (Lin 2004), with the conventions of COCO's scorer."""

import statistics
from collections.abc import Iterator, Sequence

from cond_attention.captioning.metrics.ngrams import References, Sentence


def rouge_l(captions: Sequence[Sentence], references: References) -> float:
    """Returns the mean ROUGE-L of the captions.

    A caption's score is the F-measure, with beta 1.2, of its best precision and its best recall
    over the references.
    """
    scores = []
    for caption, refs in zip(captions, references, strict=True):
        lengths = list(_lcs_lengths(caption, refs))
        precision = max(lengths) / max(len(caption), 1)
        recall = max(k / max(len(ref), 1) for k, ref in zip(lengths, refs, strict=True))
        if precision:
            scores.append((1 + 1.2**2) * precision * recall / (recall + 1.2**2 * precision))
        else:
            scores.append(0.0)
    return statistics.fmean(scores)


def _lcs_lengths(caption: Sentence, references: Sequence[Sentence]) -> Iterator[int]:
    """Yields the length of the caption's longest common subsequence with each reference.

    The algorithm is bit-parallel: one integer holds a row of the dynamic programming table.
    """
    masks: dict[str, int] = {}  # Bit i of a word's mask is set if it is the caption's word i.
    for position, word in enumerate(caption):
        masks[word] = masks.get(word, 0) | 1 << position
    for reference in references:
        row = all_ones = (1 << len(caption)) - 1
        for bits in filter(None, map(masks.get, reference)):
            matched = row & bits
            row = ((row + matched) | (row - matched)) & all_ones
        yield len(caption) - row.bit_count()
