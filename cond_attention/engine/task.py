"""All that the engine knows of a task: its settings, its data, its loss and its predictor."""

import abc
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxtyping import PyTree

from cond_attention.data.folders import shared_data_dir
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


class Validation(NamedTuple):
    score: float  # The one to maximise.
    scores: dict[str, float]
    model: Mapping[str, Any] = {}  # Keys of config.model that were fitted on validation data.


class StageFunctions(NamedTuple):
    objective: Objective
    load: Callable[[int, list[int]], Batch]  # The batch of a step, from its examples' indices.
    validate: Callable[[PyTree], Validation]  # Of the variables.
    # For a batch that depends on the weights: (variables, what was loaded, step) -> the batch.
    complete: Callable[[PyTree, Batch, int], Batch] | None = None


class TableRules(NamedTuple):
    """How the tables run a task's rows, and estimate their cost."""

    small: Mapping[str, int]  # Config keys that all rows share at small scale.
    trial_metric: str  # The validation score that picks a learning rate after a short run.
    typical: Mapping[str, tuple[int, int]]  # The images and classes of the data, at each scale.
    efficiency: float  # What a step reaches of a large matrix product's rate, on a CPU.


class Task(abc.ABC):
    """It fills in the automatic values of its config. Only `source` and `prepare` import tfds."""

    scorer: Scorer
    exporter: Exporter
    best_by: str  # The validation score that picks the best checkpoint.
    rules: Mapping[str, Rule]  # For its own config keys.
    free_keys: frozenset[str]  # The config keys that may change when a run resumes.
    tables: TableRules
    usable: list[int]  # The training examples that can be learnt from.

    def __init__(self, config: Config) -> None:
        self.config = config

    @abc.abstractmethod
    def predictor(self, spec: Spec, variables: PyTree = None) -> Predictor: ...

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
        """Whether the training images are ones that the package renders."""
        return bool(self.config.data.rendered and not self.config.data.path)

    def check(self) -> None:
        check_config(self.config, self.rules)

    def stages(self) -> list[Stage]:
        return [Stage()]

    @abc.abstractmethod
    def source(self, model: Spec | None = None) -> Source:
        """The raw data. `model` is one that is to be scored on it, if this is not its own data."""

    @property
    def record_format(self) -> RecordFormat:
        return RecordFormat()

    def begin(self, stored: Spec | None) -> None:  # noqa: B027
        """Settles and checks what it can before the data is prepared, for a new or stored run."""

    def measure(self, train: Split) -> None:  # noqa: B027
        """Fills in the keys under `data` that depend on the images."""

    def prepare(self, earlier: Spec | None = None) -> None:
        """Sets `prepared` and `spec`; and `raw` on the leader, which alone reads the raw data.

        `earlier` is of the weights that the run goes on from.
        """
        from cond_attention.data.preparation.prepared import Prepared, prepare

        def on_leader() -> tuple[dict[str, str], dict[str, Any]]:
            self._source = self.source()
            splits = dict(zip(SPLITS, map(self._source.open, SPLITS), strict=True))
            self.raw = {name: s for name, s in splits.items() if s.size or name != "test"}
            self.measure(self.raw["train"])
            return prepare(self.raw, self.record_format, data), data.to_dict()

        data = self.config.data
        data.split_by = "content" if data.split_by == "auto" else data.split_by
        check_shared(shared_data_dir(), "TFDS_DATA_DIR")
        keys, measured = hosts.on_leader(on_leader, "prepare the data")
        data.update(measured)
        self.prepared = {
            name: Prepared(key, self.record_format, data) for name, key in keys.items()
        }
        self.last_split = list(keys)[-1]  # The test split, if there is one.
        if hosts.is_leader():
            examples = {name: split.examples() for name, split in self.prepared.items()}
            say(describe(summarise(self._source, examples, self.record_format)))
        trained, validated = (self.prepared[name] for name in SPLITS[:2])
        rows = map(row_hash, trained.names + validated.names, trained.texts + validated.texts)
        terms = terms_of(earlier) if earlier else {}
        spec = Spec(self.config, self.read_labels(), digest(rows), terms=terms)
        self.spec = with_samples(spec, trained)
        if earlier and hosts.is_leader():
            for name in list(keys)[1:]:
                leak = warn_of_leak(earlier, name, self.raw[name], self.prepared[name])
                self.spec = with_leak(self.spec, leak)

    @abc.abstractmethod
    def read_labels(self) -> list[str]:
        """Sets `usable`, and returns the vocabulary."""

    @abc.abstractmethod
    def targets(self, step: int, indices: list[int]) -> Batch: ...

    def first_variables(self, random: PyTree) -> PyTree:
        if not (source := self.config.init_from):
            return random
        return warm_start(self.predictor, self.spec, random, *read_model(source))

    def inputs(self, model: Any, split: str, stage: Stage) -> Inputs:
        return model.inputs(self.prepared[split])

    def functions(self, model: Any, stage: Stage) -> StageFunctions:
        """`model` has the variables with which the stage starts."""
        read, held_out = (self.inputs(model, split, stage) for split in SPLITS[:2])

        def load(step: int, indices: list[int]) -> Batch:
            return {"inputs": read(indices)} | self.targets(step, indices)

        validate = functools.partial(self.validate, model, held_out)
        return StageFunctions(functools.partial(self.loss, model), load, validate)

    def validate(self, model: Any, held_out: Inputs, variables: PyTree) -> Validation:
        model.variables = devices.replicate(variables, local=True)
        scores = score(model, self.scorer, self.prepared["validation"], held_out, quick=True).scores
        return Validation(scores[self.best_by], scores)

    def attention_scorer(
        self, model: Any, examples: "Prepared", entities: PathLike
    ) -> Callable[[Inputs], Scores]:
        """Scores where the model looks, against the boxes at a path, which it reads at once."""
        raise InputError("Entities score a captioner's attention; leave them out for a reader.")

    @abc.abstractmethod
    def cost(self, model: Any, variables: PyTree) -> tuple[float, int]:
        """Forward FLOPs for an image in training, and the bytes cached of one. From shapes."""
