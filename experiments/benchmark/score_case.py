"""Our side of the `score` case."""

import numpy as np

from cond_attention.metrics.captions import caption_scores
from experiments.benchmark import inputs
from experiments.benchmark.work import Answers, Work


def score(count: int) -> Work:
    captions, references = given = inputs.corpus(count)

    def answers() -> Answers:
        scores = caption_scores(captions, references)
        return {name: np.array(value) for name, value in scores.items() if name != "examples"}

    return Work({"ours": lambda: int(caption_scores(*given)["examples"])}, answers, given)
