"""Our side of the `score` case, which tokenises and scores captions."""

import numpy as np

from cond_attention.captioning.metrics.scores import caption_scores
from experiments.benchmark import inputs
from experiments.benchmark.side import Answers, Side


def score(count: int) -> Side:
    given = inputs.corpus(count)
    captions, references = given

    def answers() -> Answers:
        scores = caption_scores(captions, references)
        return {name: np.array(value) for name, value in scores.items() if name != "examples"}

    return Side({"ours": lambda: int(caption_scores(*given)["examples"])}, answers, given)
