"""Our side of the `score` case, which tokenises and scores captions."""

import numpy as np

from cond_attention.benchmark.inputs import VOCABULARY, caption
from cond_attention.captioning.metrics.scores import caption_scores
from experiments.benchmark.side import Answers, Side


def score(count: int) -> Side:
    given = _corpus(count)
    captions, references = given

    def answers() -> Answers:
        scores = caption_scores(captions, references)
        return {name: np.array(value) for name, value in scores.items() if name != "examples"}

    return Side({"ours": lambda: int(caption_scores(*given)["examples"])}, answers, given)


def _corpus(count: int) -> tuple[list[str], list[list[str]]]:
    """Returns a caption and five references for each image, as punctuated variations on a theme."""
    rng = np.random.default_rng(0)
    spellings = ["".join(rng.choice(list("aeiouhqwxz"), 5)) for _ in range(VOCABULARY)]

    def variation(theme: np.ndarray) -> str:
        """Returns a sentence that takes about 60% of its words from `theme`."""
        ids = caption(rng)
        ids = np.where(rng.random(len(ids)) < 0.6, np.resize(theme, len(ids)), ids)
        marks = rng.choice(["", ",", "'s", "-up"], len(ids) - 1, p=[0.985, 0.01, 0.002, 0.003])
        full_stop = "." if rng.random() < 0.9 else ""
        marked = zip(ids, [*marks, full_stop], strict=True)
        return " ".join(spellings[word] + mark for word, mark in marked).capitalize()

    images = []
    for _ in range(count):
        theme = caption(rng)
        images.append([variation(theme) for _ in range(6)])
    return [image[0] for image in images], [image[1:] for image in images]
