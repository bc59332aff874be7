"""The base class of the predictors that have a network for locating as well as a reader."""

from typing import TYPE_CHECKING, Any

import jax
from jaxtyping import PRNGKeyArray, PyTree
from PIL import Image

from cond_attention.engine.inputs import Inputs
from cond_attention.engine.predictor import Predictor
from cond_attention.reading.reader import Reader
from cond_attention.storage.trees import get_part

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared


class TwoParts(Predictor):
    """Takes whole images. Its variables are the reader's, with the network's under "locator"."""

    max_pending_images = 1  # Each image is needed at full size until its crops are cut.

    def __init__(self, network: Any, reader: Reader) -> None:
        self._network = network
        self.reader = reader
        self.module = reader.module
        super().__init__(reader.spec, reader.variables)

    @property
    def variables(self) -> PyTree:
        return self.reader.variables

    @variables.setter
    def variables(self, variables: PyTree) -> None:
        self.reader.variables = variables
        self._network.variables = get_part(variables, "locator") if variables else variables

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        variables = self.reader.initial_variables(jax.random.fold_in(key, 1))
        for collection, tree in self._network.initial_variables(key).items():
            variables.setdefault(collection, {})["locator"] = tree
        return variables

    def preprocess(self, image: Image.Image) -> Image.Image:
        return image

    def inputs(self, examples: "Prepared", cache: bool = True) -> Inputs:
        return examples.pictures
