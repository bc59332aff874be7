"""What `load` and `train` return."""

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
from cond_attention.settings.config import changed
from cond_attention.storage.files import PathLike, location
from cond_attention.storage.models import read_model
from cond_attention.storage.sharing import check_shared
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays, named_leaves, nest, to_named
from cond_attention.tasks import task_for

_MOST = 100  # Texts for an image.


class Model:
    """A trained model.

    `predict`, `evaluate`, `config`, `module`, `variables` and `preprocess` are public. The other
    attributes are internal.
    """

    def __init__(self, predictor: Predictor, task: Task) -> None:
        self.predictor = predictor
        self.task = task
        self.config = predictor.config
        self._advice = predictor.advice

    @property
    def module(self) -> nn.Module:
        """The Flax module: a reader, or an `ImageCaptioner` with its encoder and its decoder."""
        return self.predictor.module

    @property
    def variables(self) -> PyTree:
        """The trained variables, as `module.apply` takes them."""
        return self.predictor.variables

    def preprocess(self, images: Iterable[ImageLike] | ImageLike) -> Images:
        """Returns the resized and standardised batch that `module` takes for these images.

        A model with a locator gives the crop that the locator proposes for each photo.
        """
        inputs = [page.inputs for page in self._pages(images)]
        return self.predictor.module_inputs(inputs) if inputs else self.predictor.blank_input()[:0]

    def with_constraint(self, pattern: str | None, lexicon: Entries | None) -> "Model":
        return Model(self.predictor.with_constraint(pattern, lexicon), self.task)

    def _pages(self, images: Iterable[ImageLike] | ImageLike) -> Iterator[PendingPage]:
        is_one_image = (
            isinstance(images, str | bytes)
            or getattr(images, "ndim", 4) < 4
            or not isinstance(images, Iterable)
        )
        for image in cast(Iterable[ImageLike], [images] if is_one_image else images):
            yield from pending_pages(self.predictor, image)

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled programs cannot be pickled, so a copy is built from the spec and weights."""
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
        """One prediction for each path, PIL image or array, or for each page of a TIFF, in order.

        Each has `top` texts in all, and is `accepted` from `min_confidence` up. A reader's texts
        match `pattern` and are in `lexicon`. A captioner's start with `prefix`, `diverse` if asked.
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
        """As `predict`, but it yields each batch's predictions before it opens the next."""
        if not (isinstance(top := request.top, numbers.Integral) and 1 <= top <= _MOST):
            raise InputError(f"top is {top!r}; give a whole number from 1 to {_MOST}.")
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

        With the folder of Flickr30k Entities, it also scores where a captioner looks.
        """
        return self.with_constraint(pattern, lexicon).evaluation(data, split, entities).scores

    def evaluation(
        self, path: PathLike | None, split: str, entities: PathLike | None = None
    ) -> Evaluation:
        check_data_libraries()
        from cond_attention.data.preparation.prepared import (  # Only this needs tfds.
            Prepared,
            prepare,
        )

        task, split = self._task(path), split_name(split)
        raw: dict[str, Split] = {}

        def on_leader() -> tuple[str, bool]:
            raw[split] = self.open_split(path, split)
            keys = prepare(raw, task.record_format, task.config.data)
            return keys[split], task.config.data.path == self.config.data.path

        with hosts.fail_together():
            hosts.on_leader(task.scorer.check_metrics, "look for the scorers")
            check_shared(shared_data_dir(), "TFDS_DATA_DIR")
            key, own = hosts.on_leader(on_leader, "prepare the data")
            examples = Prepared(key, task.record_format, task.config.data)
            if raw and split != "train":
                warn_of_leak(self.predictor.spec, split, raw[split], examples)
            looks = entities and task.attention_scorer(self.predictor, examples, entities)
            # Other data may be scored only once, so a cache is worth the disk only for two passes.
            read = self.predictor.inputs(examples, cache=own or bool(looks))
            found = score(self.predictor, task.scorer, examples, read)
            return found._replace(scores=found.scores | looks(read)) if looks else found

    def open_split(self, path: PathLike | None, split: str) -> Split:
        """The raw examples at a path, or the model's own."""
        task = self._task(path)
        data = task.config.data
        if not (data.path or data.rendered or (data.url and any(downloads_dir().glob("*_*")))):
            raise InputError("The model's own data is not on this machine; give some with --data.")
        own = data.path == self.config.data.path
        return task.source(None if own else self.predictor.spec).open(split_name(split))

    def _task(self, path: PathLike | None) -> Task:
        path = self.config.data.path if path is None else str(location(path))
        return task_for(changed(self.config, {"data.path": path, "data.download": False}))


def load(model: PathLike) -> Model:
    """Loads a workdir's best checkpoint, an export or a bundled model. No data is needed."""
    return model_from_weights(*read_model(model), model)


def model_from_weights(
    spec: Spec, weights: NamedArrays, origin: PathLike, checked: bool = True
) -> Model:
    task = task_for(spec.config)
    variables = nest(task.exporter.with_encoder_weights(spec, weights))
    predictor = task.predictor(spec, devices.replicate(variables, local=True))
    if checked:
        check_weights(predictor, origin)
    return Model(predictor, task)


def check_weights(predictor: Predictor, origin: PathLike) -> None:
    stored = named_leaves(predictor.variables)
    wanted = jax.eval_shape(lambda: predictor.initial_variables(jax.random.key(0)))
    for name, array in named_leaves(wanted).items():
        if name not in stored or stored[name].shape != array.shape:
            raise InputError(
                f"The weights in {origin} do not fit its config and vocabulary, at {name}; restore "
                "the files that were stored together, or the code of a model of your own."
            )
