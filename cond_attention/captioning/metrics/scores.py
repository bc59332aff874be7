"""All the caption metrics, under pycocoevalcap's names and on its scale."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cond_attention.captioning.metrics.meteor import MeteorError, find_jar, meteor
from cond_attention.captioning.metrics.ngrams import Corpus, References, bleu
from cond_attention.captioning.metrics.objects import invented_objects
from cond_attention.captioning.metrics.rouge import rouge_l
from cond_attention.captioning.metrics.scripts import choose_token_unit, is_spaceless, tokens_of
from cond_attention.data.records import Labels
from cond_attention.runtime.console import Scores, note


@functools.cache
def meteor_jar() -> Path | None:
    """Returns the METEOR jar, or None after telling the user, once, why METEOR is left out.

    Call it before any long computation, so that the user finds out early.
    """
    try:
        return find_jar()
    except MeteorError as error:
        note(f"METEOR is left out: {error}.")
        return None


def _token_unit(captions: Sequence[str], references: Labels) -> str:
    return choose_token_unit(itertools.chain(*references), captions)


def announce_unit(captions: Sequence[str], references: Labels) -> None:
    """Tells the user whether a script without spaces is scored by characters or by words."""
    if _token_unit(captions, references) == "characters":
        note(
            "These captions have no spaces between their words, and are scored by characters. To "
            "score by words, segment both captions and references with spaces."
        )
    elif is_spaceless(itertools.chain(*references)):
        note("These captions are segmented with spaces, and are scored by those words.")


def tokenize_and_count(
    captions: Sequence[str], references: Labels
) -> tuple[Corpus, list[Any], References]:
    """Returns the n-gram counts, the tokenised captions and the tokenised references."""
    unit = _token_unit(captions, references)
    caption_tokens = [tokens_of(caption, unit) for caption in captions]
    reference_tokens = [[tokens_of(reference, unit) for reference in refs] for refs in references]
    # A token such as "2 1/2" holds a no-break space, at which COCO's BLEU and CIDEr split it.
    corpus = Corpus(
        [" ".join(words).split() for words in caption_tokens],
        [[" ".join(words).split() for words in refs] for refs in reference_tokens],
    )
    return corpus, caption_tokens, reference_tokens


def caption_scores(captions: Sequence[str], references: Labels, jar: Path | None = None) -> Scores:
    """Returns BLEU, ROUGE-L, CIDEr-D and the invented objects, and METEOR if its jar is given.

    Every caption needs at least one reference.
    """
    if len(captions) <= 2:
        note("CIDEr weighs words by their rarity in a corpus: it means nothing on 1 or 2 images.")
    corpus, caption_tokens, reference_tokens = tokenize_and_count(captions, references)
    scores: dict[str, float] = {"examples": len(captions)}
    scores |= {f"Bleu_{n}": value for n, value in enumerate(bleu(corpus.bleu_counts().sum(0)), 1)}
    if jar:
        try:
            scores["METEOR"] = meteor(jar, caption_tokens, reference_tokens)
        except MeteorError as error:
            note(f"METEOR is left out: {error}.")
    return scores | {
        "ROUGE_L": rouge_l(caption_tokens, reference_tokens),
        "CIDEr": float(corpus.cider_scores().mean()),
        **invented_objects(caption_tokens, reference_tokens),
    }
