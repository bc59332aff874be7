"""All the caption metrics, under pycocoevalcap's names and on its scale."""

import functools
from collections.abc import Sequence
from pathlib import Path

from cond_attention.metrics.meteor import MeteorError, find_jar, meteor
from cond_attention.metrics.ngrams import Corpus
from cond_attention.metrics.rouge import rouge_l
from cond_attention.metrics.tokenizer import tokenize
from cond_attention.runtime.console import note


@functools.cache
def meteor_jar() -> Path | None:
    """Call it before long work: it says at once, and only once, if METEOR will be missing."""
    try:
        return find_jar()
    except MeteorError as error:
        note(f"METEOR is left out: {error}.")
        return None


def caption_scores(
    captions: Sequence[str], references: Sequence[Sequence[str]], jar: Path | None = None
) -> dict[str, float]:
    """Every caption needs at least one reference. METEOR is included if given its jar."""
    if len(captions) <= 2:
        note(
            "CIDEr weighs words by their rarity in a corpus, so it means nothing on 1 or 2 images."
        )
    ours = [tokenize(caption) for caption in captions]
    theirs = [[tokenize(reference) for reference in refs] for refs in references]
    # A token such as "2 1/2" holds a no-break space, at which COCO's BLEU and CIDEr split it.
    corpus = Corpus(
        [" ".join(words).split() for words in ours],
        [[" ".join(words).split() for words in refs] for refs in theirs],
    )

    scores: dict[str, float] = {"examples": len(captions)}
    scores |= {f"Bleu_{n}": value for n, value in enumerate(corpus.bleu(), 1)}
    if jar:
        try:
            scores["METEOR"] = meteor(jar, ours, theirs)
        except MeteorError as error:
            note(f"METEOR is left out: {error}.")
    return scores | {"ROUGE_L": rouge_l(ours, theirs), "CIDEr": corpus.cider_d()}
