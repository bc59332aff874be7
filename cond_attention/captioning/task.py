"""The captioning task: its stages, its vocabulary and its batches."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.correctness import Correctness
from cond_attention.captioning.exporter import CaptionerExporter
from cond_attention.captioning.grounding import Grids, Supervision, attention_grids
from cond_attention.captioning.loss import PADDING, captioning_loss
from cond_attention.captioning.metrics.scripts import choose_token_unit
from cond_attention.captioning.scorer import CaptionerScorer
from cond_attention.captioning.self_critical import self_critical
from cond_attention.captioning.starting import (
    choose_preprocessing,
    starting_weights,
)
from cond_attention.captioning.vocabulary import (
    SPECIAL,
    build_vocabulary,
    caption_tokens,
    max_tokens,
)
from cond_attention.data.records import Source, chunks
from cond_attention.decoding.words import EOS, UNK
from cond_attention.encoders.registry import weights_source
from cond_attention.engine.inputs import Inputs, cached_pixels
from cond_attention.engine.resuming import FREE_KEYS
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import Keys, Loss
from cond_attention.engine.task import Batch, StageFunctions, TableRules, Task
from cond_attention.errors import InputError
from cond_attention.runtime import devices
from cond_attention.runtime.console import Scores, note, say
from cond_attention.runtime.flops import flops
from cond_attention.settings.models import find_registered
from cond_attention.settings.rules import ABOVE_0, BELOW_1, Rule, one_of
from cond_attention.storage.files import PathLike
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part, join_parts, with_updates

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

_MASK_KEYS = ("model.conditional", "model.ngram", "model.transfer")
_OBJECTIVE = one_of("cross_entropy", "self_critical")


class Captioning(Task):
    scorer = CaptionerScorer()
    exporter = CaptionerExporter()
    best_by = "CIDEr"
    rules: Mapping[str, Rule] = {
        "data.tokens": one_of("auto", "words", "characters", "english"),
        "encoder.output": one_of("map", "vector"),
        "encoder.mean": Rule("three numbers", lambda x: len(x) == 3),
        "encoder.std": Rule("three numbers above 0", lambda x: len(x) == 3 and min(x) > 0),
        "decode.beam_size data.max_words data.min_count train.captions_per_image": ABOVE_0,
        "train.samples": Rule("2 or more", lambda x: x >= 2),
        "train.label_smoothing": BELOW_1,
        " ".join(f"stages.stage{n}.rate" for n in range(1, 5)): ABOVE_0,
        " ".join(f"stages.stage{n}.objective" for n in range(1, 5)): _OBJECTIVE,
    }
    free_keys = FREE_KEYS | {
        *("data.split_url", "data.entities"),
        *("decode.beam_size", "decode.length_power", "decode.suppress_unk", "decode.never_last"),
    }
    tables = TableRules(
        small={"train.steps": 900, "train.eval_every": 450, "train.checkpoint_every": 150},
        trial_metric="CIDEr",
        typical={"small": (8000, 2600), "full": (123_287, 10_000)},  # Flickr8k and COCO.
        efficiency=0.55,
    )
    _grids: Grids | None = None  # Of the maps that are supervised.
    _stored_vocabulary: Sequence[str] = ()

    def predictor(self, spec: Spec, variables: PyTree = None) -> Captioner:
        return Captioner(spec, variables)

    def loss(self, model: Captioner, variables: PyTree, batch: Batch, keys: Keys) -> Loss:
        return captioning_loss(model, variables, batch, keys)

    def input_paths(self) -> list[str]:
        return [self.config.data.entities, weights_source(self.config.encoder)]

    def decoding_settings(self) -> dict[str, Any]:
        return self.config.decode.to_dict()

    def check(self) -> None:
        super().check()
        weights_source(self.config.encoder)
        for name, stage in self.config.stages.items():
            if stage.objective == "self_critical" and stage.encoder_rate:
                raise InputError(f"A self-critical stage needs stages.{name}.encoder_rate=0.")
        if not self.stages():
            raise InputError("Every stage has a share of 0; raise stages.stage1.share.")

    def stages(self) -> list[Stage]:
        def stage(name: str, given: ConfigDict) -> Stage:
            model = self.config.model
            unmasked = "conditional" in model and not (given.conditional and model.conditional)
            parts = "decoder and encoder" if given.encoder_rate else "decoder"
            return Stage(name, given.share, parts, given.rate)._replace(
                rates={"encoder": given.encoder_rate},
                objective=given.objective,
                model={"conditional": False} if unmasked else {},
                unused=_MASK_KEYS if unmasked and find_registered(model.name).built_in else (),
            )

        return [stage(name, given) for name, given in self.config.stages.items() if given.share]

    def source(self, model: Spec | None = None) -> Source:
        from cond_attention.captioning.datasets.sources import open_data

        return open_data(self.config.data, model)

    def begin(self, stored: Spec | None) -> None:
        if self.config.train.attention_loss and not self.config.data.entities:
            raise InputError("train.attention_loss needs boxes; set data.entities.")
        self._stored_vocabulary = stored.vocabulary if stored else ()
        if not stored:
            choose_preprocessing(self.config)
        model = Captioner(Spec(self.config, [*SPECIAL, "word"]))  # The smallest real vocabulary.
        jax.eval_shape(model.initial_variables, jax.random.key(0))
        self._grids = attention_grids(model) if self.config.train.attention_loss else None

    def read_labels(self) -> list[str]:
        data, texts = self.config.data, self.prepared["train"].texts
        if data.tokens == "auto":
            data.tokens = choose_token_unit(itertools.chain(*texts))
        limit, unit = max_tokens(data), "characters" if data.tokens == "characters" else "words"
        if unit == "characters":
            note("The captions have no spaces between their words, and are learnt by characters.")
        images = [
            list(filter(None, (caption_tokens(x, data.tokens) for x in own))) for own in texts
        ]
        captions = [caption for image in images for caption in image]
        vocabulary = build_vocabulary(captions, data.min_count)
        if set(vocabulary) == set(self._stored_vocabulary):  # Edits may have reordered the words.
            vocabulary = list(self._stored_vocabulary)
        if len(vocabulary) == len(SPECIAL):
            raise InputError(
                f"No word occurs data.min_count ({data.min_count}) times in the training "
                "captions; add captions or lower it."
            )
        if not any(self.prepared["validation"].texts):
            raise InputError(f"{data.path} has no validation captions; add some.")

        # A caption that is cut short loses its EOS too, so that it teaches no false ending.
        ids, self._references = {word: i for i, word in enumerate(vocabulary)}, images
        self._captions = [
            [[ids.get(word, UNK) for word in c[:limit]] + [EOS] * (len(c) <= limit) for c in image]
            for image in images
        ]
        slots = min(self.config.train.captions_per_image, max(map(len, images)))
        self._shape = slots, max(len(caption) for image in self._captions for caption in image)
        self.usable = [index for index, image in enumerate(images) if image]
        if skipped := len(images) - len(self.usable):
            note(f"Skipping {skipped} training images that have no caption.")
        if self._grids:
            self._boxes = Supervision(data, self.prepared["train"].names, images, self._grids)
        cut = sum(len(caption) > limit for caption in captions)
        say(f"Captions: {len(captions)} train, {cut} cut to {limit} {unit}; vocabulary {len(ids)}")
        return vocabulary

    def targets(self, step: int, indices: list[int]) -> Batch:
        words, chosen = np.full((len(indices), *self._shape), PADDING, np.int32), []
        for rows, index in zip(words, indices, strict=True):
            captions = self._captions[index]
            rng = np.random.default_rng([self.config.seed, step, index])
            chosen.append(rng.permutation(len(captions))[: len(rows)])
            for row, choice in zip(rows, chosen[-1], strict=False):
                row[: len(captions[choice])] = captions[choice]
        if not self._grids:
            return {"words": words}
        return {"words": words, "covered": self._boxes.covered(indices, chosen, words > EOS)}

    def first_variables(self, random: PyTree) -> PyTree:
        variables = starting_weights(random, self.spec)
        model = Captioner(self.spec, devices.replicate(variables, local=True))

        def features() -> Iterator[np.ndarray]:
            yield from map(model.inputs(self.prepared["train"]), chunks(self.usable, 256))

        fitted = model.decoder.fit(features(), [self._captions[index] for index in self.usable])
        return with_updates(variables, join_parts(decoder=fitted))

    def inputs(self, model: Captioner, split: str, stage: Stage) -> Inputs:
        """A frozen encoder's features, and else pixels."""
        examples, tuned = self.prepared[split], stage.rate_of("encoder")
        return cached_pixels(examples, examples.shape) if tuned else model.inputs(examples)

    def functions(self, model: Captioner, stage: Stage) -> StageFunctions:
        usual, sampled = super().functions(model, stage), stage.objective == "self_critical"
        return self_critical(usual, model, self._references) if sampled else usual

    def attention_scorer(
        self, model: Captioner, examples: "Prepared", entities: PathLike
    ) -> Callable[[Inputs], Scores]:
        return Correctness(model, examples.names, entities)

    def cost(self, model: Captioner, variables: PyTree) -> tuple[float, int]:
        config, view, stages = self.config, model.blank_input(), self.stages()
        row, _ = jax.eval_shape(model.features, variables, view)
        words = jnp.ones((1, config.train.captions_per_image, max_tokens(config.data) + 1), int)
        forward = functools.partial(model.decoder.apply, words=words, mask=words > 0, train=False)
        total = flops(forward, get_part(variables, "decoder"), row)
        tuned = np.average([x.rate_of("encoder") > 0 for x in stages], 0, [x.share for x in stages])
        total += float(tuned) * flops(model.features, variables, view)
        return total, 2 * row.size * (2 if 0 < tuned < 1 else 1)
