"""The reading task: its data, with the settings that are taken from it, and its loss."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int, PyTree
from ml_collections import ConfigDict

from cond_attention.data.labels.options import Options, table_options
from cond_attention.data.records import RecordFormat, Source, Split
from cond_attention.decoding.positions import best_temperature
from cond_attention.engine.evaluation import decode_all
from cond_attention.engine.inputs import Inputs
from cond_attention.engine.predictor import Decoded, Predictor
from cond_attention.engine.resuming import FREE_KEYS
from cond_attention.engine.step import Keys, Loss
from cond_attention.engine.task import Batch, TableRules, Task, Validation
from cond_attention.errors import InputError
from cond_attention.reading.decoding.direction import direction_of, to_visual_order
from cond_attention.reading.decoding.word_prior import WordList, listed_share, word_list
from cond_attention.reading.exporter import ReaderExporter
from cond_attention.reading.models.base import labels_argument
from cond_attention.reading.reader import Reader
from cond_attention.reading.scorer import ReaderScorer
from cond_attention.reading.training.initial_model import adapted_values
from cond_attention.reading.training.input_size import choose_size
from cond_attention.reading.training.loss import reading_loss
from cond_attention.runtime.console import note, say
from cond_attention.runtime.flops import flops
from cond_attention.settings.rules import ABOVE_0, BELOW_1, Rule, one_of
from cond_attention.storage.spec import Spec

# The word prior is kept only if at least this fraction of the labels are in its word list.
_MIN_LISTED_FRACTION = 0.3


def _has_one_group(pattern: str) -> bool:
    """Returns whether a pattern is empty, or is a valid regular expression with one group."""
    with contextlib.suppress(re.error):
        return not pattern or re.compile(pattern).groups == 1
    return False


class Reading(Task):
    """The task of training a reader on images that each show one short text."""

    scorer = ReaderScorer()
    exporter = ReaderExporter()
    best_by = "sequence_accuracy"
    tuning_configs: Mapping[str, str] = {"crops": "reader", "regions": "photo_reader"}
    scores_given_texts = True
    box_crop = "box"  # The value that data.crop=auto takes if the labels have boxes.
    rules: Mapping[str, Rule] = {
        "data.crop": one_of("auto", "box", "square", "line", "none"),
        "data.label_pattern": Rule(
            r"a regular expression with one group, as (.+)_\d+", _has_one_group
        ),
        "data.direction": one_of("auto", "ltr", "rtl"),
        "optimizer.name": one_of("adam", "muon", "sgd"),
        "model.temperature": ABOVE_0,
        "augment.zoom augment.shear augment.overlong": BELOW_1,
        "augment.wear": Rule("from 0 to 1", lambda x: 0 <= x <= 1),
        "locator.name": one_of("", "attention", "supervised", "regions"),
        "locator.height locator.width": Rule("8 or more", lambda x: x >= 8),
        "locator.share": Rule("from 0 to 1", lambda x: x <= 1),
        "train.echo": ABOVE_0,
    }
    free_keys = FREE_KEYS | {
        *("data.label_pattern", "data.corpus", "data.no_text"),
        *("fallback", "locator.boxes", "model.temperature", "train.calibrate"),
    }
    tables = TableRules(
        small={"train.steps": 4200, "train.eval_every": 700, "train.checkpoint_every": 700},
        trial_metric="digit_accuracy",  # A trial is too short for whole sequences to be right.
        typical={"small": (14_000, 10), "full": (248_823, 10)},
        efficiency=0.3,
    )

    def predictor(self, spec: Spec, variables: PyTree = None) -> Predictor:
        return Reader(spec, variables)

    def loss(self, model: Any, variables: PyTree, batch: Batch, keys: Keys) -> Loss:
        return reading_loss(model, variables, batch, keys)

    def input_paths(self) -> list[str]:
        return [self.config.data.corpus]

    @property
    def has_synthetic_data(self) -> bool:
        return bool(self.config.data.corpus) or super().has_synthetic_data

    def source(self, model: Spec | None = None) -> Source:
        from cond_attention.reading.datasets.sources import open_data

        return open_data(self.config.data, model, self.label_options(model))

    def label_options(self, model: Spec | None = None) -> Options:
        options = table_options(
            self.config.data, model, label_pattern=self.config.data.label_pattern
        )
        return options._replace(whole_images=self.record_format.whole_images)

    @property
    def record_format(self) -> RecordFormat:
        """Stores a reader's small images as cropped, raw pixels, which need no decoding."""
        data = self.config.data
        return RecordFormat(
            data.crop, (data.height, data.width), labelled=True, no_text=data.no_text
        )

    def adapt_model(self, initial_config: ConfigDict | None) -> None:
        if self.config.data.keep_aspect:
            self.config.update_as_preset(adapted_values(self.config, initial_config))

    def check_before_data(self, stored: Spec | None) -> None:
        if self.config.train.attention_loss and not self.config.data.corpus:
            raise InputError(
                "train.attention_loss needs the characters' boxes, which only synthetic text has; "
                "give data.corpus, or tune on your own images with --config=reader."
            )

    def fill_data_settings(self, train: Split) -> None:
        """Chooses `data.crop` and the input size from the training images, if they are not set."""
        data = self.config.data
        if data.crop == "auto":
            data.crop = self.box_crop if any(record.box for record in train.records()) else "none"
        if not (data.height and data.width):
            choose_size(self.config, train)

    def training_texts(self) -> list[str]:
        return [text for (text,) in self.prepared["train"].texts]

    def inherited_alphabet(self) -> Sequence[str]:
        """Returns the characters that the reader knows besides those of its labels."""
        return ()

    def read_labels(self) -> list[str]:
        """Fills in the text direction and the maximum length, and returns the alphabet.

        It also sets `usable` to the examples whose labels fit that length and alphabet.
        """
        data = self.config.data
        self._texts = self.training_texts()
        if data.direction == "auto":
            data.direction = direction_of(self._texts)
        if data.direction == "rtl":
            self._texts = list(map(to_visual_order, self._texts))
            say(
                "Right-to-left labels are taken to be in their normal order. If they are typed as "
                "they are seen from the left, give --config.data.direction=ltr."
            )
        if not any(self._texts):
            raise InputError("Every training label is empty; fill in the texts.")
        data.max_length = data.max_length or max(map(len, self._texts))
        alphabet = sorted(set(data.alphabet or "".join([*self._texts, *self.inherited_alphabet()])))
        self.usable = _usable_indices(self._texts, set(alphabet), data.max_length)
        label_summary = f"up to {data.max_length} characters, of {len(alphabet)} kinds"
        say(f"Input: {data.height}x{data.width} pixels; {label_summary}")
        if warning := _plateau_warning(self.config):
            say(warning)
        return alphabet

    def starting_variables(self, random: PyTree) -> PyTree:
        """Returns the variables that training starts from, with the word list of any word prior."""
        variables = super().starting_variables(random)
        if "spelling" in variables:
            variables["spelling"]["words"] = self.words(variables["spelling"]["words"])
        return variables

    def words(self, inherited: WordList) -> WordList:
        """Returns the inherited word list if enough labels are in it, or else an empty one."""
        if listed_share(self._texts, inherited) >= _MIN_LISTED_FRACTION:
            return inherited
        say("Few labels are listed words, so the reader will not favour any.")
        return word_list()

    def targets(self, step: int, indices: list[int]) -> Batch:
        return {"labels": self.encoded([self._texts[index] for index in indices])}

    def encoded(self, texts: list[str]) -> Int[np.ndarray, "texts length"]:
        """Returns the class ids of each text, padded with the blank to `data.max_length`."""
        ids = {character: index for index, character in enumerate(self.spec.vocabulary)}
        labels = np.full((len(texts), self.config.data.max_length), len(ids), np.int32)
        for row, text in zip(labels, texts, strict=True):
            row[: len(text)] = [ids[c] for c in text]
        return labels

    def validate(self, model: Reader, held_out: Inputs, variables: PyTree) -> Validation:
        """Scores the validation split, and fits the temperature if `train.calibrate` is set."""
        validation = super().validate(model, held_out, variables)
        if not self.config.train.calibrate:
            return validation
        readings = list(self.checked_readings(model, held_out))
        if not readings:
            return validation
        correct = np.array([is_right for _, is_right in readings])
        logits = _padded([decoded.details.logits for decoded, _ in readings])
        stops = bool(readings[0][0].details.stops)
        temperature = best_temperature(logits, correct, stops, self.config.data.no_text)
        return validation._replace(model={"temperature": temperature})

    def checked_readings(self, model: Any, held_out: Inputs) -> Iterator[tuple[Decoded, bool]]:
        """Yields the reader's result for each validation text, and whether it is right."""
        labels = self.prepared["validation"].texts
        for index, decoded in decode_all(model, held_out, len(labels)):
            yield decoded, model.answer(decoded).text in labels[index]

    def cost(self, model: Reader, variables: PyTree) -> tuple[float, int]:
        module = model.module
        images = model.blank_input()
        apply = functools.partial(module.apply, **labels_argument(module, None))
        forward = flops(lambda variables: apply(variables, images, False)[0], variables)
        return forward, 2 * 3 * self.config.data.height * self.config.data.width


def _padded(logits: Sequence[np.ndarray]) -> Float[np.ndarray, "images length classes"]:
    """Stacks the logits of images that had different numbers of steps, repeating each last step."""
    length = max(map(len, logits))
    return np.stack([np.pad(x, [(0, length - len(x)), (0, 0)], "edge") for x in logits])


def _plateau_warning(config: ConfigDict) -> str:
    """Returns a warning if the config follows the paper's slow recipe, and otherwise "".

    Such a run looks broken for hours. docs/papers.md has the measurements that the warning quotes.
    """
    slow = config.optimizer.learning_rate <= 1e-4 and not config.init_from
    if not (slow and config.model.name == "conditional_reader" and config.model.cnn_dropout >= 1):
        return ""
    observed = "under 2% for 6,000 steps, and reached 70% at 16,000"
    if config.data.crop == "none":
        observed = "at 4% or less for all the 12,000 steps that were run on whole photos"
    return (
        "The paper's recipe starts with a long plateau. On a subset of SVHN its accuracy stayed "
        f"{observed}. The preset :fast, as in svhn_att2:fast, learns far sooner."
    )


def _usable_indices(texts: list[str], alphabet: set[str], max_length: int) -> list[int]:
    """Returns the indices of the texts that fit the alphabet and length, and reports the rest."""
    usable = [
        i for i, text in enumerate(texts) if len(text) <= max_length and set(text) <= alphabet
    ]
    too_long = sum(len(text) > max_length for text in texts)
    unknown = len(texts) - len(usable) - too_long
    if too_long:
        note(f"Skipping {too_long} training labels longer than data.max_length ({max_length}).")
    if unknown:
        note(f"Skipping {unknown} training labels with characters outside data.alphabet.")
    if not usable:
        raise InputError(
            "No training label fits data.alphabet and data.max_length; --config=reader takes "
            "both from the labels."
        )
    return usable
