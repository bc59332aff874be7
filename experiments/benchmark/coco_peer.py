"""The peer of the `score` case: pycocoevalcap, whose tokeniser needs Java."""

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from experiments.benchmark.side import Answers, Side


def _tokenise(texts_by_image: list[list[str]]) -> dict[int, list[str]]:
    annotations = ([{"caption": text} for text in texts] for texts in texts_by_image)
    return PTBTokenizer().tokenize(dict(enumerate(annotations)))


def score(given: tuple[list[str], list[list[str]]]) -> Side:
    captions, references = given
    scores: Answers = {}

    def run() -> int:
        truths = _tokenise(references)
        candidates = _tokenise([[caption] for caption in captions])
        bleu = Bleu(4).compute_score(truths, candidates, verbose=0)[0]
        scores.update({f"Bleu_{n}": np.array(value) for n, value in enumerate(bleu, 1)})
        scores["ROUGE_L"] = Rouge().compute_score(truths, candidates)[0]
        scores["CIDEr"] = Cider().compute_score(truths, candidates)[0]
        return len(captions)

    return Side({"pycocoevalcap": run}, lambda: scores)
