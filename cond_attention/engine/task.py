"""The engine's interface to a task: its settings, its data, its loss and its predictor."""

import abc
import functools
from collections.abc import Callable, Generator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxtyping import PyTree
from ml_collections import ConfigDict

from cond_attention.data.folders import shared_data_dir
from cond_attention.data.labels.options import Options
from cond_attention.data.preparation.summary import describe, summarise
from cond_attention.data.records import SPLITS, RecordFormat, Source, Split, digest, row_hash
from cond_attention.engine.evaluation import score
from cond_attention.engine.exporter import Exporter
from cond_attention.engine.inputs import Inputs
from cond_attention.engine.leaks import warn_of_leak, with_leak, with_samples
from cond_attention.engine.predictor import Predictor
from cond_attention.engine.scorer import Scorer
from cond_attention.engine.stages import Stage
from cond_attention.engine.step import Keys, Loss, Objective
from cond_attention.engine.warm_start import warm_start
from cond_attention.errors import InputError
from cond_attention.runtime import devices, hosts
from cond_attention.runtime.console import Scores, say
from cond_attention.runtime.precision import training_dtype
from cond_attention.settings.checks import check_config
from cond_attention.settings.config import Config
from cond_attention.settings.rules import Rule
from cond_attention.storage.files import PathLike
from cond_attention.storage.models import read_model
from cond_attention.storage.sharing import check_shared
from cond_attention.storage.spec import Spec
from cond_attention.storage.terms import terms_of

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

Batch = dict[str, Any]
Batches = Callable[[range], Generator[Batch, None, None]]


class Validation(NamedTuple):
    """The result of scoring a model on the validation split."""

    score: float  # The score that the best checkpoint maximises.
    scores: dict[str, float]
    model: Mapping[str, Any] = {}  # Keys of config.model that were fitted on validation data.


class StageFunctions(NamedTuple):
    """The task's functions that the training loop calls during one stage."""

    objective: Objective
    load: Callable[[int, list[int]], Batch]  # Loads a batch, given the step and example indices.
    validate: Callable[[PyTree], Validation]  # Scores the given variables on the validation split.
    # Completes a batch that depends on the current weights. It takes the variables, the result of
    # `load` and the step, and returns the batch to train on.
    complete_batch: Callable[[PyTree, Batch, int], Batch] | None = None
    # Yields this host's part of the batches for a range of steps, in place of `load`. This is for
    # batches that are not simply the next examples of an epoch. Their shapes may differ.
    batches: Batches | None = None
    micro_batches: int = 1  # Each replica accumulates its gradient over this many parts of a batch.


class TableRules(NamedTuple):
    """The settings with which the `tables` command runs a task's rows and estimates their cost."""

    small: Mapping[str, int]  # Config keys that all rows share at small scale.
    trial_metric: str  # The validation score that picks a learning rate after a short run.
    typical: Mapping[str, tuple[int, int]]  # The numbers of images and classes, at each scale.
    efficiency: float  # A step's FLOP/s on a CPU, relative to a large matrix multiplication's.


class Task(abc.ABC):
    """The base class of the tasks, which supply the data, the stages, the loss and the predictor.

    A task fills in the automatic values of its config, in place. Only `source` and `prepare` import
    tfds.
    """

    scorer: Scorer
    exporter: Exporter
    best_by: str  # The validation score that picks the best checkpoint.
    rules: Mapping[str, Rule]  # The rules that validate the task's own config keys.
    free_keys: frozenset[str]  # The config keys that may change when a run resumes.
    tables: TableRules
    # The built-in configs that fine-tune a model, on "crops" and perhaps on "regions" with boxes.
    tuning_configs: Mapping[str, str]
    scores_given_texts = False  # Whether its predictors take a lexicon, and so can check a label.
    usable: list[int]  # The indices of the training examples that can be learnt from.

    def __init__(self, config: Config) -> None:
        self.config = config

    @abc.abstractmethod
    def predictor(self, spec: Spec, variables: PyTree = None) -> Predictor:
        """Returns the task's predictor for a model's spec and variables."""

    def training_predictor(self, variables: PyTree, changes: Mapping[str, Any]) -> Predictor:
        """Returns the predictor that the run trains, with these keys of `config.model` changed."""
        spec = self.spec.with_model(changes).with_dtype(training_dtype(self.config.dtype))
        return self.predictor(spec, devices.replicate(variables, local=True))

    @abc.abstractmethod
    def loss(self, model: Any, variables: PyTree, batch: Batch, keys: Keys) -> Loss:
        """Returns the loss of this task's predictor on one replica's batch."""

    @abc.abstractmethod
    def input_paths(self) -> list[str]:
        """Returns the task's own settings that may name a file or folder which training reads."""

    def decoding_settings(self) -> dict[str, Any] | None:
        """Returns the settings that change validation scores without changing the weights."""
        return None

    @property
    def has_synthetic_data(self) -> bool:
        """Returns whether the training images are synthetic ones that the package renders."""
        return bool(self.config.data.rendered and not self.config.data.path)

    @property
    def epoch_size(self) -> int:
        """The number of training examples in an epoch."""
        return len(self.prepared["train"])

    def check(self) -> None:
        """Raises `InputError` if the config has an unknown key or an invalid value."""
        check_config(self.config, self.rules)

    def stages(self) -> list[Stage]:
        return [Stage()]

    @abc.abstractmethod
    def source(self, model: Spec | None = None) -> Source:
        """Returns the raw data set.

        `model` is the spec of a model that will be scored on the data, if that is not the data that
        the model was trained on.
        """

    @abc.abstractmethod
    def label_options(self, model: Spec | None = None) -> Options:
        """Returns how the task reads a user's label files. `model` is as for `source`."""

    @property
    def record_format(self) -> RecordFormat:
        return RecordFormat()

    def adapt_model(self, initial_config: ConfigDict | None) -> None:  # noqa: B027
        """Fits a new run's model to the config of its initial weights, if it has any."""

    def check_before_data(self, stored: Spec | None) -> None:  # noqa: B027
        """Makes the choices and checks that are possible before the data is prepared.

        `stored` is the spec of the run that is being resumed, or None for a new run.
        """

    def fill_data_settings(self, train: Split) -> None:  # noqa: B027
        """Fills in the keys under `data` that depend on the images."""

    def prepare(self, initial_spec: Spec | None = None) -> None:
        """Prepares the data, and sets `prepared`, `last_split` and `spec`.

        Only the leader (host 0) reads the raw data and sets `raw`. `initial_spec` belongs to the
        weights that training continues from: those of the resumed run, or of `init_from`.
        """
        from cond_attention.data.preparation.prepared import Prepared, prepare

        def prepare_on_leader() -> tuple[dict[str, str], dict[str, Any]]:
            self._source = self.source()
            splits = dict(zip(SPLITS, map(self._source.open, SPLITS), strict=True))
            self.raw = {name: raw for name, raw in splits.items() if raw.size or name != "test"}
            self.fill_data_settings(self.raw["train"])
            return prepare(self.raw, self.record_format, data), data.to_dict()

        data = self.config.data
        data.split_by = "content" if data.split_by == "auto" else data.split_by
        check_shared(shared_data_dir(), "TFDS_DATA_DIR")
        split_keys, data_settings = hosts.on_leader(prepare_on_leader, "prepare the data")
        data.update(data_settings)
        self.prepared = {
            name: Prepared(key, self.record_format, data) for name, key in split_keys.items()
        }
        self.last_split = list(split_keys)[-1]  # The test split, if there is one.
        if hosts.is_leader():
            examples = {name: split.examples() for name, split in self.prepared.items()}
            say(describe(summarise(self._source, examples, self.record_format)))
        train, validation = (self.prepared[name] for name in SPLITS[:2])
        row_hashes = map(row_hash, train.names + validation.names, train.texts + validation.texts)
        terms = terms_of(initial_spec) if initial_spec else {}
        spec = Spec(self.config, self.read_labels(), digest(row_hashes), terms=terms)
        self.spec = with_samples(spec, train)
        if initial_spec and hosts.is_leader():
            for name in list(split_keys)[1:]:
                leak = warn_of_leak(initial_spec, name, self.raw[name], self.prepared[name])
                self.spec = with_leak(self.spec, leak)

    @abc.abstractmethod
    def read_labels(self) -> list[str]:
        """Reads the training labels, sets `usable`, and returns the vocabulary."""

    @abc.abstractmethod
    def targets(self, step: int, indices: list[int]) -> Batch:
        """Returns a step's batch for these training examples, except for its "inputs"."""

    def starting_variables(self, random: PyTree) -> PyTree:
        """Returns a new run's variables: the `random` ones, updated from `init_from` if set."""
        if not (source := self.config.init_from):
            return random
        return warm_start(self.predictor, self.spec, random, *read_model(source))

    def inputs(self, model: Any, split: str, stage: Stage) -> Inputs:
        """Returns the function that reads the model's inputs for a split during a stage."""
        return model.inputs(self.prepared[split])

    def functions(self, model: Any, stage: Stage) -> StageFunctions:
        """Returns the functions for training a stage.

        `model` is the predictor, and holds the variables with which the stage starts.
        """
        train_inputs, validation_inputs = (self.inputs(model, split, stage) for split in SPLITS[:2])

        def load(step: int, indices: list[int]) -> Batch:
            return {"inputs": train_inputs(indices)} | self.targets(step, indices)

        validate = functools.partial(self.validate, model, validation_inputs)
        return StageFunctions(functools.partial(self.loss, model), load, validate)

    def validate(self, model: Any, held_out: Inputs, variables: PyTree) -> Validation:
        """Gives `model` these variables, and scores it on the validation inputs, `held_out`."""
        model.variables = devices.replicate(variables, local=True)
        scores = score(model, self.scorer, self.prepared["validation"], held_out, quick=True).scores
        return Validation(scores[self.best_by], scores)

    def attention_scorer(
        self, model: Any, examples: "Prepared", entities: PathLike
    ) -> Callable[[Inputs], Scores]:
        """Returns a function that scores the model's attention against ground-truth boxes.

        The boxes are read immediately, from the path `entities`.
        """
        raise InputError("Entities score a captioner's attention; leave them out for a reader.")

    @abc.abstractmethod
    def cost(self, model: Any, variables: PyTree) -> tuple[float, int]:
        """Returns the FLOPs of a training forward pass, and the cache's bytes, both per image.

        The estimate uses only the shapes of the variables.
        """
