"""Registers the built-in readers under the names that `model.name` takes."""

from cond_attention.reading.models.conditional import ConditionalReader
from cond_attention.reading.models.ctc import CTCReader
from cond_attention.reading.models.dram import DRAM
from cond_attention.reading.models.goodfellow import Goodfellow
from cond_attention.reading.models.soft import SoftReader
from cond_attention.reading.models.st_cnn import SpatialTransformerCNN
from cond_attention.settings.models import Family

READERS = Family(
    "reading", task_fields=("num_classes", "length", "dtype", "axis_name", "trained_size")
)
_MODELS: dict[str, type] = {
    "conditional_reader": ConditionalReader,
    "soft_reader": SoftReader,
    "ctc_reader": CTCReader,
    "dram": DRAM,
    "goodfellow": Goodfellow,
    "st_cnn": SpatialTransformerCNN,
}
READERS.register(_MODELS)
