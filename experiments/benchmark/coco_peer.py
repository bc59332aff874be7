"""The peer of the `score` case: pycocoevalcap, whose tokeniser needs Java."""

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from experiments.benchmark.side import Answers, Side


def score(given: tuple[list[str], list[list[str]]]) -> Side:
    captions, references = given
    scores: Answers = {}

    def run() -> int:
        theirs, ours = (
            PTBTokenizer().tokenize(dict(enumerate([{"caption": t} for t in ts] for ts in images)))
            for images in (references, [[caption] for caption in captions])
        )
        bleu = Bleu(4).compute_score(theirs, ours, verbose=0)[0]
        scores.update({f"Bleu_{n}": np.array(value) for n, value in enumerate(bleu, 1)})
        scores["ROUGE_L"] = Rouge().compute_score(theirs, ours)[0]
        scores["CIDEr"] = Cider().compute_score(theirs, ours)[0]
        return len(captions)

    return Side({"pycocoevalcap": run}, lambda: scores)
