"""The captioning task: its vocabulary, batches and loss."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.data.batches import Batch
from cond_attention.data.records import stretches
from cond_attention.data.vocabulary import SPECIAL, build_vocabulary, words_of
from cond_attention.errors import InputError
from cond_attention.inference.captioner import Captioner
from cond_attention.inference.inputs import Inputs, cached_inputs, cached_pixels
from cond_attention.inference.parts import joined, part
from cond_attention.inference.predictor import Predictor
from cond_attention.models.decoder import EOS, UNK
from cond_attention.models.encoders import weights_source
from cond_attention.runtime import devices
from cond_attention.runtime.console import note, say
from cond_attention.settings.stages import Stage
from cond_attention.storage.pretrained import load_timm
from cond_attention.storage.spec import Spec
from cond_attention.training import objectives
from cond_attention.training.loop import Work
from cond_attention.training.self_critical import self_critical
from cond_attention.training.step import updated
from cond_attention.training.task import Task


class Captioning(Task):
    predictor = Captioner
    loss = staticmethod(objectives.captioning)
    best_by = "CIDEr"

    def __init__(self, config: ConfigDict) -> None:
        # A mistake in the model should not wait for hours of downloading and preparation.
        model = Captioner(Spec(config, [*SPECIAL, "word"]))  # The smallest real vocabulary.
        jax.eval_shape(model.initial_variables, jax.random.key(0))
        weights_source(config.encoder)
        super().__init__(config)
        images = [
            list(filter(None, map(words_of, texts))) for texts in self.prepared["train"].texts
        ]
        captions = [caption for image in images for caption in image]
        vocabulary = build_vocabulary(captions, config.data.min_count)
        if len(vocabulary) == len(SPECIAL):
            raise InputError(
                f"No word occurs data.min_count ({config.data.min_count}) times in the training "
                "captions; add captions or lower it."
            )
        if not any(self.prepared["validation"].texts):
            raise InputError(f"{config.data.path} has no validation captions; add some.")
        self.spec = self._describe(config, vocabulary)

        # A caption that is cut short loses its EOS too, so that it teaches no false ending.
        ids, limit = {word: i for i, word in enumerate(vocabulary)}, config.data.max_words
        self._captions = [
            [[ids.get(word, UNK) for word in c[:limit]] + [EOS] * (len(c) <= limit) for c in image]
            for image in images
        ]
        slots = min(config.train.captions_per_image, max(map(len, self._captions)))
        self._shape = slots, max(len(caption) for image in self._captions for caption in image)
        self._references = images
        self._usable = [index for index, image in enumerate(images) if image]
        if skipped := len(images) - len(self._usable):
            note(f"Skipping {skipped} training images that have no caption.")
        cut = sum(len(caption) > limit for caption in captions)
        say(f"Captions: {len(captions)} train, {cut} cut to {limit} words; vocabulary {len(ids)}")

    def with_pretrained(self, variables: PyTree) -> PyTree:
        source = weights_source(self.spec.config.encoder)
        say(f"Encoder: {self.spec.config.encoder.name}, weights: {source}")
        if source == "random":
            return variables
        return updated(variables, joined(encoder=load_timm(source, part(variables, "encoder"))))

    def fit_once(self, variables: PyTree) -> PyTree:
        model = Captioner(self.spec, devices.replicate(variables, local=True))

        def features() -> Iterator[np.ndarray]:
            read = cached_inputs(model, self.prepared["train"])
            yield from map(read, stretches(self._usable, 256))

        fitted = model.decoder.fit(features(), [self._captions[index] for index in self._usable])
        return updated(variables, joined(decoder=fitted))

    def work(self, model: Any, stage: Stage) -> Work:
        work = super().work(model, stage)
        if stage.objective != "self_critical":
            return work
        return self_critical(work, model, self._references)

    def _inputs(self, model: Predictor, split: str, stage: Stage) -> Inputs:
        if not stage.encoder_rate:
            return super()._inputs(model, split, stage)
        data = model.config.data
        return cached_pixels(self.prepared[split], (data.height, data.width))

    def _targets(self, step: int, indices: list[int]) -> Batch:
        words = np.full((len(indices), *self._shape), objectives.PADDING, np.int32)
        for rows, index in zip(words, indices, strict=True):
            captions = self._captions[index]
            rng = np.random.default_rng([self.spec.config.seed, step, index])
            for row, choice in zip(rows, rng.permutation(len(captions)), strict=False):
                row[: len(captions[choice])] = captions[choice]
        return {"words": words}
