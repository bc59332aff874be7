"""Connects captioners to the training engine: their stages, vocabulary and batches."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.captioning.attributes import (
    EVERYDAY,
    check_encoder,
    has_attributes,
    with_text_embeddings,
)
from cond_attention.captioning.captioner import Captioner
from cond_attention.captioning.confidence import fit_calibration, is_confirmed
from cond_attention.captioning.correctness import Correctness
from cond_attention.captioning.exporter import CaptionerExporter
from cond_attention.captioning.grounding import Grids, Supervision, attention_grids
from cond_attention.captioning.loss import captioning_loss
from cond_attention.captioning.metrics.scripts import choose_token_unit
from cond_attention.captioning.scorer import CaptionerScorer
from cond_attention.captioning.self_critical import self_critical
from cond_attention.captioning.starting import (
    choose_preprocessing,
    keep_attributes,
    starting_weights,
)
from cond_attention.captioning.training_captions import TrainingCaptions
from cond_attention.captioning.vocabulary import (
    SPECIAL,
    max_tokens,
)
from cond_attention.data.labels.options import Options, table_options
from cond_attention.data.records import Source, chunks
from cond_attention.decoding.words import EOS
from cond_attention.encoders.registry import weights_source
from cond_attention.engine.evaluation import decode_all
from cond_attention.engine.inputs import Inputs, cached_pixels, concatenated
from cond_attention.engine.resuming import FREE_KEYS
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import Keys, Loss
from cond_attention.engine.task import Batch, StageFunctions, TableRules, Task, Validation
from cond_attention.errors import InputError
from cond_attention.runtime.console import Scores, note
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
    """The task of training an encoder and a decoder to write captions for images."""

    scorer = CaptionerScorer()
    exporter = CaptionerExporter()
    best_by = "CIDEr"
    tuning_configs: Mapping[str, str] = {"crops": "captioner"}
    rules: Mapping[str, Rule] = {
        "data.tokens": one_of("auto", "words", "characters", "english"),
        "encoder.output": one_of("map", "vector", "both"),
        "encoder.mean": Rule("three numbers", lambda x: len(x) == 3),
        "encoder.std": Rule("three numbers above 0", lambda x: len(x) == 3 and min(x) > 0),
        "decode.beam_size data.max_words data.min_count train.captions_per_image": ABOVE_0,
        "train.samples": Rule("2 or more", lambda x: x >= 2),
        "train.label_smoothing": BELOW_1,
        " ".join(f"stages.stage{n}.rate" for n in range(1, 5)): ABOVE_0,
        " ".join(f"stages.stage{n}.objective" for n in range(1, 5)): _OBJECTIVE,
    }
    free_keys = FREE_KEYS | {
        *("data.split_url", "data.entities", "data.extra", "data.attributes"),
        *("decode.repeats", "decode.english", "train.calibrate"),
        *("decode.beam_size", "decode.length_power", "decode.suppress_unk", "decode.never_last"),
    }
    tables = TableRules(
        small={"train.steps": 900, "train.eval_every": 450, "train.checkpoint_every": 150},
        trial_metric="CIDEr",
        typical={"small": (8000, 2600), "full": (123_287, 10_000)},  # Flickr8k and COCO.
        efficiency=0.55,
    )
    _grids: Grids | None = None  # The attention maps' sizes, if boxes supervise the attention.
    _stored_vocabulary: Sequence[str] = ()  # The vocabulary of the run that is being resumed.

    def predictor(self, spec: Spec, variables: PyTree = None) -> Captioner:
        return Captioner(spec, variables)

    def loss(self, model: Captioner, variables: PyTree, batch: Batch, keys: Keys) -> Loss:
        return captioning_loss(model, variables, batch, keys)

    def input_paths(self) -> list[str]:
        data = self.config.data
        attributes = "" if data.attributes == EVERYDAY else data.attributes
        return [data.entities, weights_source(self.config.encoder), attributes, *data.extra]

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
        """Returns the config's stages, without those whose share of the steps is 0."""

        def stage(name: str, settings: ConfigDict) -> Stage:
            model = self.config.model
            unmasked = "conditional" in model and not (settings.conditional and model.conditional)
            parts = "decoder and encoder" if settings.encoder_rate else "decoder"
            return Stage(name, settings.share, parts, settings.rate)._replace(
                rates={"encoder": settings.encoder_rate},
                objective=settings.objective,
                model={"conditional": False} if unmasked else {},
                unused=_MASK_KEYS if unmasked and find_registered(model.name).built_in else (),
            )

        return [
            stage(name, settings) for name, settings in self.config.stages.items() if settings.share
        ]

    def source(self, model: Spec | None = None) -> Source:
        from cond_attention.captioning.datasets.sources import open_data

        return open_data(self.config.data, model)

    def label_options(self, model: Spec | None = None) -> Options:
        return table_options(self.config.data, model, merge_captions=True)

    def check_before_data(self, stored: Spec | None) -> None:
        if self.config.train.attention_loss and not self.config.data.entities:
            raise InputError("train.attention_loss needs boxes; set data.entities.")
        self._stored_vocabulary = stored.vocabulary if stored else ()
        if not stored:
            keep_attributes(self.config)
            choose_preprocessing(self.config)
        check_encoder(self.config)
        # Tracing the model with a one-word vocabulary finds bad settings before the data is read.
        model = Captioner(Spec(self.config, [*SPECIAL, "word"]))
        jax.eval_shape(model.initial_variables, jax.random.key(0))
        self._grids = attention_grids(model) if self.config.train.attention_loss else None

    def read_labels(self) -> list[str]:
        """Prepares any extra images, reads the training captions, and returns the vocabulary."""
        from cond_attention.captioning.extra_data import extra_captions, prepare_extra

        data = self.config.data
        train, *held_out = self.prepared.values()
        if not any(self.prepared["validation"].texts):
            raise InputError(f"{data.path} has no validation captions; add some.")
        extra = prepare_extra(data)
        self._training_sets = [train, *extra]
        texts = train.texts + extra_captions(extra, held_out)
        if data.tokens == "auto":
            data.tokens = choose_token_unit(itertools.chain(*texts))
        if data.tokens == "characters":
            note("The captions have no spaces between their words, and are learnt by characters.")
        self._captions = TrainingCaptions(self.config, texts, self._stored_vocabulary)
        self.usable = [index for index, image in enumerate(self._captions.ids) if image]
        if self._grids:
            names = [name for part in self._training_sets for name in part.names]
            self._supervision = Supervision(data, names, self._captions.tokens, self._grids)
        return self._captions.vocabulary

    def targets(self, step: int, indices: list[int]) -> Batch:
        """Returns the padded word ids of a random choice of each image's captions.

        If boxes supervise the attention, "covered" has the area that each word should attend to.
        """
        words, chosen = self._captions.choose(step, indices)
        if not self._grids:
            return {"words": words}
        return {"words": words, "covered": self._supervision.covered(indices, chosen, words > EOS)}

    def starting_variables(self, random: PyTree) -> PyTree:
        """Returns the starting weights, with whatever the decoder fits to the training data."""
        variables = starting_weights(random, self.spec)
        if has_attributes(self.config):
            variables = with_text_embeddings(variables, self.spec)
        model = cast(Captioner, self.training_predictor(variables, {}))

        def features() -> Iterator[np.ndarray]:
            yield from map(
                self.inputs(model, "train", Stage(rates={"encoder": 0})), chunks(self.usable, 256)
            )

        fitted = model.decoder.fit(features(), [self._captions.ids[index] for index in self.usable])
        return with_updates(variables, join_parts(decoder=fitted))

    def inputs(self, model: Captioner, split: str, stage: Stage) -> Inputs:
        """Returns a loader of pixels if the stage trains the encoder, or else of its features."""
        parts = self._training_sets if split == "train" else [self.prepared[split]]
        is_tuned = stage.rate_of("encoder")
        loaders = [cached_pixels(x, x.shape) if is_tuned else model.inputs(x) for x in parts]
        return concatenated(loaders, list(map(len, parts)))

    def functions(self, model: Captioner, stage: Stage) -> StageFunctions:
        cross_entropy = super().functions(model, stage)
        if stage.objective == "self_critical":
            return self_critical(cross_entropy, model, self._captions.tokens)
        return cross_entropy

    def validate(self, model: Captioner, held_out: Inputs, variables: PyTree) -> Validation:
        """Scores the validation split. With `train.calibrate`, it calibrates the confidence."""
        validation = super().validate(model, held_out, variables)
        if not self.config.train.calibrate:
            return validation
        references = self.prepared["validation"].texts
        # A few references confirm fewer captions than many do, so images with few are left out.
        enough = np.median([len(image) for image in references if image])
        captions = [
            (decoded, references[index])
            for index, decoded in decode_all(model, held_out, len(references))
            if len(references[index]) >= enough
        ]
        unit = self.config.data.tokens
        calibration = fit_calibration(
            [float(decoded.log_p.sum()) for decoded, _ in captions],
            [is_confirmed(model.answer(decoded).text, texts, unit) for decoded, texts in captions],
        )
        return validation._replace(model={"calibration": calibration})

    def attention_scorer(
        self, model: Captioner, examples: "Prepared", entities: PathLike
    ) -> Callable[[Inputs], Scores]:
        return Correctness(model, examples.names, entities)

    def cost(self, model: Captioner, variables: PyTree) -> tuple[float, int]:
        """Returns the forward FLOPs for one training image, and its cached features' bytes."""
        config = self.config
        image = model.blank_input()
        stages = self.stages()
        features, _ = jax.eval_shape(model.features, variables, image)
        words = jnp.ones((1, config.train.captions_per_image, max_tokens(config.data) + 1), int)
        forward = functools.partial(model.decoder.apply, words=words, mask=words > 0, train=False)
        total = flops(forward, get_part(variables, "decoder"), features)
        # The encoder runs only in the fraction of the steps that fine-tune it.
        tuned_fraction = np.average(
            [stage.rate_of("encoder") > 0 for stage in stages],
            axis=0,
            weights=[stage.share for stage in stages],
        )
        total += float(tuned_fraction) * flops(model.features, variables, image)
        # A run with both frozen and fine-tuning stages is counted as caching its features twice.
        copies = 2 if 0 < tuned_fraction < 1 else 1
        return total, 2 * features.size * copies  # A float16 has two bytes.
