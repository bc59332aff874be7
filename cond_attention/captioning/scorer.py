"""Scores a captioner's captions against their references."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import regex
from ml_collections import ConfigDict

from cond_attention.captioning.metrics.ngrams import bleu
from cond_attention.captioning.metrics.scores import (
    announce_unit,
    caption_scores,
    meteor_jar,
    tokenize_and_count,
)
from cond_attention.data.records import GroundTruth, Labels
from cond_attention.engine.bootstrap import resampled_sums
from cond_attention.engine.predictor import Answer
from cond_attention.engine.scorer import MarkedText
from cond_attention.runtime.console import Scores, note

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

_MEANINGS = {
    "examples": "The images that were scored.",
    **{
        f"Bleu_{n}": f"How many of the captions' {runs} occur in a reference, from 0 to 100."
        for n, runs in enumerate(["words", *(f"runs of up to {n} words" for n in (2, 3, 4))], 1)
    },
    "METEOR": "How well the words match a reference's, counting stems and synonyms, from 0 to 100.",
    "ROUGE_L": "How much of a reference a caption has in the same order, from 0 to 100.",
    "CIDEr": (
        "Agreement with all the references, in which rare and so informative phrases count most. "
        "It is the usual headline score, and can pass 100."
    ),
    "invented_objects": "The share of the objects in the captions that no reference names.",
    "captions_with_invented_objects": "The share of captions that have such an object.",
    "invented_people": "The share of images with no person in a reference whose caption has one.",
}


class CaptionerScorer:
    """The `Scorer` for captioners, which computes BLEU, METEOR, ROUGE-L and CIDEr."""

    meanings: Mapping[str, str] = _MEANINGS
    mistakes_caption = (
        "These are from the tenth with the lowest CIDEr. Words that no reference has are marked."
    )

    def check_metrics(self) -> None:
        meteor_jar()

    def scores(
        self, answers: Sequence[Answer], labels: Labels, truths: Sequence[GroundTruth], quick: bool
    ) -> Scores:
        scored, captions, references = _referenced(answers, labels)
        if len(scored) < len(answers) and not quick:
            note(f"{len(answers) - len(scored)} images have no references, and are not scored.")
        if not scored:
            return {"examples": len(answers)}
        if not quick:
            announce_unit(captions, references)
        return caption_scores(captions, references, None if quick else meteor_jar())

    def resampled(self, answers: Sequence[Answer], labels: Labels) -> dict[str, np.ndarray]:
        """Returns BLEU and CIDEr on each bootstrap resampling of the images.

        CIDEr keeps the n-gram weights of the whole set. METEOR, which Java computes, is left out.
        """
        _, captions, references = _referenced(answers, labels)
        corpus, *_ = tokenize_and_count(captions, references)
        bleus = np.array([bleu(counts) for counts in resampled_sums(corpus.bleu_counts())])
        scores = {f"Bleu_{n + 1}": bleus[:, n] for n in range(4)}
        cider_scores = corpus.cider_scores()
        return scores | {"CIDEr": resampled_sums(cider_scores) / len(cider_scores)}

    def results(self, answers: Sequence[Answer], examples: "Prepared") -> list[dict[str, Any]]:
        pairs = zip(examples.ids, answers, strict=True)
        return [{"image_id": key, "caption": answer.text} for key, answer in pairs]

    def mistakes(self, answers: Sequence[Answer], labels: Labels) -> list[int]:
        """Returns the indices of the tenth of the captions with the lowest CIDEr, worst first."""
        scored, captions, references = _referenced(answers, labels)
        order = np.argsort(
            tokenize_and_count(captions, references)[0].cider_scores() if scored else []
        )
        return [scored[i] for i in order[: math.ceil(len(scored) / 10)]]

    def differences(
        self, text: str, tokens: Sequence[str], labels: Sequence[str]
    ) -> list[MarkedText]:
        """Returns the caption and two references, marking the words that no reference has."""
        references = " ".join(labels).casefold()
        pieces = []
        for word in tokens:
            gap, _, text = text.partition(word)
            # Other scripts may have no spaces, so only a Latin word must match a whole word.
            is_latin = word.isalpha() and regex.match(r"\p{Latin}", word)
            known = regex.findall(r"\w+", references) if is_latin else references
            pieces += [(gap, False), (word, word.casefold() not in known)]
        return [pieces, *([(label, False)] for label in labels[:2])]

    def use_synthetic_data(self, config: ConfigDict) -> str:
        return ""


def _referenced(answers: Sequence[Answer], labels: Labels) -> tuple[list[int], list[str], Labels]:
    """Returns the indices, captions and references of the images that have references."""
    scored = [index for index, references in enumerate(labels) if references]
    return scored, [answers[i].text for i in scored], [labels[i] for i in scored]
