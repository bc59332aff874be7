"""All the caption metrics, under pycocoevalcap's names and on its scale."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cond_attention.captioning.metrics.meteor import MeteorError, find_jar, meteor
from cond_attention.captioning.metrics.ngrams import Corpus, References, bleu
from cond_attention.captioning.metrics.rouge import rouge_l
from cond_attention.captioning.metrics.scripts import is_spaceless, tokens_of, unit_of
from cond_attention.data.records import Labels
from cond_attention.runtime.console import Scores, note


@functools.cache
def meteor_jar() -> Path | None:
    """Call it before long work: it says at once, and only once, if METEOR will be missing."""
    try:
        return find_jar()
    except MeteorError as error:
        note(f"METEOR is left out: {error}.")
        return None


def _unit(captions: Sequence[str], references: Labels) -> str:
    return unit_of(itertools.chain(*references), captions)


def announce_unit(captions: Sequence[str], references: Labels) -> None:
    if _unit(captions, references) == "characters":
        note(
            "These captions have no spaces between their words, and are scored by characters. To "
            "score by words, segment both captions and references with spaces."
        )
    elif is_spaceless(itertools.chain(*references)):
        note("These captions are segmented with spaces, and are scored by those words.")


def corpus_of(captions: Sequence[str], references: Labels) -> tuple[Corpus, list[Any], References]:
    """And the tokens of both."""
    unit = _unit(captions, references)
    ours = [tokens_of(caption, unit) for caption in captions]
    theirs = [[tokens_of(reference, unit) for reference in refs] for refs in references]
    # A token such as "2 1/2" holds a no-break space, at which COCO's BLEU and CIDEr split it.
    corpus = Corpus(
        [" ".join(words).split() for words in ours],
        [[" ".join(words).split() for words in refs] for refs in theirs],
    )
    return corpus, ours, theirs


def caption_scores(captions: Sequence[str], references: Labels, jar: Path | None = None) -> Scores:
    """Every caption needs at least one reference. METEOR is included if given its jar."""
    if len(captions) <= 2:
        note("CIDEr weighs words by their rarity in a corpus: it means nothing on 1 or 2 images.")
    corpus, ours, theirs = corpus_of(captions, references)
    scores: dict[str, float] = {"examples": len(captions)}
    scores |= {f"Bleu_{n}": value for n, value in enumerate(bleu(corpus.bleu_counts().sum(0)), 1)}
    if jar:
        try:
            scores["METEOR"] = meteor(jar, ours, theirs)
        except MeteorError as error:
            note(f"METEOR is left out: {error}.")
    return scores | {"ROUGE_L": rouge_l(ours, theirs), "CIDEr": float(corpus.ciders().mean())}
