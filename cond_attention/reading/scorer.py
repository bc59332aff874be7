"""Scores a reader's texts and boxes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import regex
from ml_collections import ConfigDict
from rapidfuzz.distance import Levenshtein

from cond_attention.data.records import GroundTruth, Labels
from cond_attention.engine.bootstrap import resampled_sums
from cond_attention.engine.predictor import Answer
from cond_attention.engine.scorer import MarkedText
from cond_attention.reading.metrics.locations import box_scores, point_scores
from cond_attention.reading.metrics.regions import detection_f1, outside_unreadable, word_f1
from cond_attention.reading.metrics.texts import (
    accuracies,
    accuracy,
    correct_counts,
    deployment_scores,
)
from cond_attention.runtime.console import Scores

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

_MEANINGS = {
    "examples": "The images that were scored.",
    "sequence_accuracy": "The images in which every character is right, case and spaces included.",
    "digit_accuracy": "The labels' characters that were read right, each at its own position.",
    "alnum_accuracy": "The images that are right if case, spaces and punctuation are ignored.",
    "character_error_rate": (
        "The characters that must be added, removed or replaced, as a share of the labels' "
        "characters. Lower is better."
    ),
    "coverage_at_98": "The images that the threshold below keeps.",
    "threshold_at_98": (
        "The lowest confidence at which 98% of the kept answers are right, for --min-confidence."
    ),
    "word_f1": (
        "The F1 score of the words, matched within an image, ignoring order, case and punctuation."
    ),
    "detection_f1": "The F1 score of the regions. A match must overlap by over half of the union.",
    "first_pass_accuracy": "The images that the first pass reads right from the whole photo.",
    "box_iou": "The overlap of the found box and the true one, over their union; 1 is perfect.",
    "centre_box_iou": "The same for a box in the middle of each image, as a baseline.",
    "digit_hit_rate": "The characters whose attention point lies in their true box.",
    "centre_digit_hit_rate": "The same for a point in the middle of each image, as a baseline.",
}


def has_several_texts(truths: Sequence[GroundTruth]) -> bool:
    return any(len(truth.regions) > 1 for truth in truths)


def _region_scores(
    answers: Sequence[Answer], labels: Sequence[str], truths: Sequence[GroundTruth]
) -> Scores:
    """Scores the words, and the regions too if the data has boxes."""
    if not any(truth.regions for truth in truths):
        return {"word_f1": word_f1([answer.text for answer in answers], labels)}
    true = [truth.regions for truth in truths]
    found = [
        outside_unreadable(answer.regions or (), regions)
        for answer, regions in zip(answers, true, strict=True)
    ]
    texts = [" ".join(text for text, _ in regions) for regions in found]
    return {"word_f1": word_f1(texts, labels), "detection_f1": detection_f1(found, true)}


class ReaderScorer:
    """The `Scorer` of readers, which compares each answer with the image's one label."""

    meanings: Mapping[str, str] = _MEANINGS
    mistakes_caption = "The characters that differ are marked, and ␣ is a space."

    def check_metrics(self) -> None:
        """Does nothing, because a reader's metrics need nothing but this package."""

    def scores(
        self, answers: Sequence[Answer], labels: Labels, truths: Sequence[GroundTruth], quick: bool
    ) -> Scores:
        texts, confidences, *_ = zip(*answers, strict=True)
        true_texts = [label for (label,) in labels]
        if has_several_texts(truths):
            return {"examples": len(texts)} | _region_scores(answers, true_texts, truths)
        scores = accuracy(texts, true_texts)
        if not quick:
            scores |= deployment_scores(texts, true_texts, confidences)
        first_texts = [answer.first_text for answer in answers if answer.first_text is not None]
        if first_texts:
            scores["first_pass_accuracy"] = accuracy(first_texts, true_texts)["sequence_accuracy"]
        located = [
            (answer, truth) for answer, truth in zip(answers, truths, strict=False) if answer.box
        ]
        boxes = [(answer.box, truth.box, truth.size) for answer, truth in located if truth.box]
        if boxes:
            scores |= box_scores(*zip(*boxes, strict=True))
        points = [
            (answer.points, truth.digits, truth.size) for answer, truth in located if truth.digits
        ]
        if points:
            scores |= point_scores(*zip(*points, strict=True))
        if any(truth.regions for truth in truths) or any("\n" in text for text in true_texts):
            scores |= _region_scores(answers, true_texts, truths)
        return scores

    def resampled(self, answers: Sequence[Answer], labels: Labels) -> dict[str, np.ndarray]:
        """Returns the accuracies on each bootstrap resample of the images."""
        counts = correct_counts([answer.text for answer in answers], [label for (label,) in labels])
        return accuracies(resampled_sums(counts).T)

    def results(self, answers: Sequence[Answer], examples: "Prepared") -> list[dict[str, Any]]:
        return [
            {"file": name, "text": answer.text, "confidence": answer.confidence, "label": label}
            | ({"box": answer.box, "points": answer.points} if answer.box else {})
            | (
                {
                    "regions": [
                        {"text": text, "corners": corners} for text, corners in answer.regions
                    ]
                }
                if answer.regions
                else {}
            )
            | ({"accepted": False} if answer.unconstrained else {})
            for name, answer, (label,) in zip(examples.names, answers, examples.texts, strict=True)
        ]

    def mistakes(self, answers: Sequence[Answer], labels: Labels) -> list[int]:
        return [index for index, answer in enumerate(answers) if answer.text not in labels[index]]

    def differences(
        self, text: str, tokens: Sequence[str], labels: Sequence[str]
    ) -> list[MarkedText]:
        """Returns the text and the label, each with the parts marked that differ from the other.

        They are compared by grapheme cluster, so that a letter stays together with its accents.
        """
        letters, label = (regex.findall(r"\X", x) for x in (text, labels[0]))
        edits = Levenshtein.opcodes(letters, label)
        return [
            [
                ("".join(letters[edit.src_start : edit.src_end]), edit.tag != "equal")
                for edit in edits
            ],
            [
                ("".join(label[edit.dest_start : edit.dest_end]), edit.tag != "equal")
                for edit in edits
            ],
        ]

    def use_synthetic_data(self, config: ConfigDict) -> str:
        """Switches the config to synthetic house numbers, and returns a description of them.

        This applies only to a reader that was partly trained on such numbers and has no
        `data.path`. For any other, it changes nothing and returns "".
        """
        if config.data.path or not config.data.extra_rendered:
            return ""
        config.data.rendered = 2400
        return (
            "Numbers that the package renders, which are easier than photos; --data takes others."
        )
