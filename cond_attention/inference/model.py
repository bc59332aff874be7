"""The trained model that `load` and `train` return."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any, cast

import flax.linen as nn
import jax
from jaxtyping import PyTree

from cond_attention.data.folders import downloads_dir, shared_data_dir
from cond_attention.data.pixels.images import ImageLike
from cond_attention.data.records import Split, split_name
from cond_attention.engine.evaluation import Evaluation, score
from cond_attention.engine.leaks import warn_of_leak
from cond_attention.engine.predictor import Entries, Predictor, Request
from cond_attention.engine.task import Task
from cond_attention.errors import InputError
from cond_attention.inference.prediction import (
    PendingPage,
    Prediction,
    pending_pages,
    predict_pages,
)
from cond_attention.layers.shapes import Images
from cond_attention.runtime import devices, hosts
from cond_attention.runtime.console import Scores, note
from cond_attention.runtime.process import check_data_libraries
from cond_attention.settings.config import with_changes
from cond_attention.storage.files import PathLike, location
from cond_attention.storage.models import read_model
from cond_attention.storage.sharing import check_shared
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays, named_leaves, nest, to_named
from cond_attention.tasks import task_for

_MAX_TOP = 100  # The most texts that may be requested for one image.


class Model:
    """A trained model.

    `predict`, `evaluate`, `config`, `module`, `variables`, `vocabulary` and `preprocess` are
    public. The other attributes are internal.
    """

    def __init__(self, predictor: Predictor, task: Task) -> None:
        self.predictor = predictor
        self.task = task
        self.config = predictor.config
        self._advice = predictor.advice

    @property
    def module(self) -> nn.Module:
        """Returns the Flax module: a reader, or an `ImageCaptioner` (an encoder and a decoder)."""
        return self.predictor.module

    @property
    def variables(self) -> PyTree:
        """Returns the trained variables, in the form that `module.apply` takes."""
        return self.predictor.variables

    @property
    def vocabulary(self) -> list[str]:
        """The character or word of each class. A reader has one more class, the blank."""
        return list(self.predictor.spec.vocabulary)

    def preprocess(self, images: Iterable[ImageLike] | ImageLike) -> Images:
        """Returns the resized and standardised batch that `module` takes for these images.

        A model with a locator gives the crop that the locator proposes for each photo.
        """
        inputs = [page.inputs for page in self._pages(images)]
        return self.predictor.module_inputs(inputs) if inputs else self.predictor.blank_input()[:0]

    def with_constraint(self, pattern: str | None, lexicon: Entries | None) -> "Model":
        """Returns a model that gives only texts that fit the pattern and the lexicon."""
        return Model(self.predictor.with_constraint(pattern, lexicon), self.task)

    def _pages(self, images: Iterable[ImageLike] | ImageLike) -> Iterator[PendingPage]:
        """Opens and preprocesses each page of one image or of several, one at a time."""
        is_one_image = (
            isinstance(images, str | bytes)
            or getattr(images, "ndim", 4) < 4
            or not isinstance(images, Iterable)
        )
        for image in cast(Iterable[ImageLike], [images] if is_one_image else images):
            yield from pending_pages(self.predictor, image)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the spec and the weights, since compiled programs cannot be pickled."""
        spec = self.predictor.spec._replace(encoder=None)
        return model_from_weights, (spec, to_named(self.predictor.variables), "the pickle")

    def predict(
        self,
        images: Iterable[ImageLike] | ImageLike,
        top: int = 1,
        pattern: str | None = None,
        lexicon: Entries | None = None,
        min_confidence: float = 0.0,
        prefix: str = "",
        diverse: bool = False,
    ) -> list[Prediction]:
        """Returns a prediction for each path, PIL image or array, or each page of a TIFF, in order.

        Each prediction has up to `top` texts, including the best one. It is not `accepted` if its
        confidence is below `min_confidence`. A reader's texts must match `pattern` and be in
        `lexicon`. A captioner's texts start with `prefix`, and differ from each other by several
        words if `diverse` is true.
        """
        request = Request(top, prefix, diverse)
        return list(self.stream(self._pages(images), request, min_confidence, pattern, lexicon))

    def stream(
        self,
        pages: Iterable[PendingPage],
        request: Request,
        min_confidence: float,
        pattern: str | None = None,
        lexicon: Entries | None = None,
    ) -> Iterator[Prediction]:
        """Predicts as `predict` does, but yields each batch's results before opening the next."""
        top = request.top
        if not (isinstance(top, numbers.Integral) and 1 <= top <= _MAX_TOP):
            raise InputError(f"top is {top!r}; give a whole number from 1 to {_MAX_TOP}.")
        if not (isinstance(min_confidence, numbers.Real) and 0 <= min_confidence <= 1):
            raise InputError(f"min_confidence is {min_confidence!r}; give a number from 0 to 1.")
        search = self.predictor.with_constraint(pattern, lexicon).search(
            request._replace(top=int(top))
        )
        if self._advice:
            note(self._advice)
            self._advice = ""
        return predict_pages(self.predictor, pages, search, min_confidence)

    def evaluate(
        self,
        data: PathLike | None = None,
        split: str = "test",
        entities: PathLike | None = None,
        pattern: str | None = None,
        lexicon: Entries | None = None,
    ) -> Scores:
        """Scores a split of the data at a path, or of the data that the model was trained on.

        If `entities` is the folder of Flickr30k Entities, a captioner's attention is scored too.
        """
        return self.with_constraint(pattern, lexicon).evaluation(data, split, entities).scores

    def evaluation(
        self, path: PathLike | None, split: str, entities: PathLike | None = None
    ) -> Evaluation:
        """Scores a split as `evaluate` does, and returns the answers and the examples too."""
        check_data_libraries()
        from cond_attention.data.preparation.prepared import (  # Only evaluation needs tfds.
            Prepared,
            prepare,
        )

        task = self._task(path)
        split = split_name(split)
        raw_splits: dict[str, Split] = {}  # This stays empty on every host but the leader.

        def prepare_split() -> tuple[str, bool]:
            raw_splits[split] = self.open_split(path, split)
            keys = prepare(raw_splits, task.record_format, task.config.data)
            return keys[split], task.config.data.path == self.config.data.path

        with hosts.fail_together():
            hosts.on_leader(task.scorer.check_metrics, "look for the scorers")
            check_shared(shared_data_dir(), "TFDS_DATA_DIR")
            key, is_own_data = hosts.on_leader(prepare_split, "prepare the data")
            examples = Prepared(key, task.record_format, task.config.data)
            if raw_splits and split != "train":
                warn_of_leak(self.predictor.spec, split, raw_splits[split], examples)
            score_attention = None
            if entities:
                score_attention = task.attention_scorer(self.predictor, examples, entities)
            # Data other than the model's own may never be scored again. A cache of it is worth the
            # disk space only if scoring the attention needs a second pass.
            read_inputs = self.predictor.inputs(
                examples, cache=is_own_data or bool(score_attention)
            )
            result = score(self.predictor, task.scorer, examples, read_inputs)
            if score_attention:
                return result._replace(scores=result.scores | score_attention(read_inputs))
            return result

    def open_split(self, path: PathLike | None, split: str) -> Split:
        """Opens a raw split of the data at a path, or of the data that the model was trained on."""
        task = self._task(path)
        data = task.config.data
        if not (data.path or data.rendered or (data.url and any(downloads_dir().glob("*_*")))):
            raise InputError("The model's own data is not on this machine; give some with --data.")
        is_own_data = data.path == self.config.data.path
        return task.source(None if is_own_data else self.predictor.spec).open(split_name(split))

    def _task(self, path: PathLike | None) -> Task:
        """Returns the model's task for the data at a path, with downloading turned off."""
        path = self.config.data.path if path is None else str(location(path))
        return task_for(with_changes(self.config, {"data.path": path, "data.download": False}))


def load(model: PathLike, dtype: str | None = None) -> Model:
    """Loads a workdir's best checkpoint, an export or a bundled model. No data is needed.

    A `dtype` of "float32" or "bfloat16" replaces the one in the model's config.
    """
    if dtype not in (None, "float32", "bfloat16"):
        raise InputError(f'dtype must be "float32" or "bfloat16", but is {dtype!r}.')
    spec, weights = read_model(model)
    return model_from_weights(spec.with_dtype(dtype or spec.config.dtype), weights, model)


def model_from_weights(
    spec: Spec, weights: NamedArrays, origin: PathLike, checked: bool = True
) -> Model:
    """Builds a model from its spec and its weights.

    If `checked` is true, the weights' shapes are checked. `origin` names the weights in the error.
    """
    task = task_for(spec.config)
    variables = nest(task.exporter.with_encoder_weights(spec, weights))
    predictor = task.predictor(spec, devices.replicate(variables, local=True))
    if checked:
        check_weights(predictor, origin)
    return Model(predictor, task)


def check_weights(predictor: Predictor, origin: PathLike) -> None:
    """Raises an error if an array that the model needs is missing or has the wrong shape."""
    stored = named_leaves(predictor.variables)
    expected = jax.eval_shape(lambda: predictor.initial_variables(jax.random.key(0)))
    for name, array in named_leaves(expected).items():
        if name not in stored or stored[name].shape != array.shape:
            raise InputError(
                f"The weights in {origin} do not fit its config and vocabulary, at {name}; restore "
                "the files that were stored together, or the code of a model of your own."
            )
