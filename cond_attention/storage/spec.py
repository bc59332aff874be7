"""A model's spec: everything that the model needs besides its weights.

Workdirs and exports store the spec in the same two files.
"""

import contextlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from cond_attention.errors import InputError
from cond_attention.settings.config import with_changes
from cond_attention.storage.files import Location, write_json
from cond_attention.storage.migration import migrate

FORMAT_VERSION = 3  # docs/formats.md describes each version.
CONFIG_FILE = "config.json"
VOCABULARY_FILE = "vocabulary.json"
METRICS_FILE = "metrics.jsonl"  # The log of metrics, which only a workdir has.
# The fields of `Spec` that a stored model may lack.
_OPTIONAL = ("images", "encoder", "scores", "data_name", "terms", "recipe")


class Spec(NamedTuple):
    """A model's config and vocabulary, and facts about its training. See docs/formats.md."""

    config: ConfigDict  # With every automatic setting resolved.
    vocabulary: list[str]  # The token of each class.
    labels: str = ""  # A hash of all the training and validation rows.
    # Hashes of some training rows, by which a moved or edited copy of the data is recognised.
    sample: Sequence[str] = ()
    stage_starts: Sequence[int] = (0,)  # The step at which each stage of training starts.
    images: Sequence[str] = ()  # Like `sample`, but hashes the files' content, not their names.
    # The encoder's `source` and `checksum`, if an export leaves out the encoder's weights.
    encoder: Mapping[str, Any] | None = None
    scores: Mapping[str, Any] | None = None  # A `split` and the scores on it, for the model card.
    data_name: str = ""  # The last part of `data.path`, which an export does not publish.
    # The terms of use of each bundled model that the weights come from.
    terms: Mapping[str, str] | None = None
    recipe: str = ""  # The built-in config that the run began with, such as "svhn_att2:small".

    def with_model(self, changes: Mapping[str, Any]) -> "Spec":
        """Returns the spec with these keys of `config.model` changed, as a stage changes them."""
        dotted_changes = {f"model.{key}": value for key, value in changes.items()}
        return self._replace(config=with_changes(self.config, dotted_changes))

    def with_dtype(self, dtype: str) -> "Spec":
        """Returns the spec with another value of `config.dtype`."""
        return self._replace(config=with_changes(self.config, {"dtype": dtype}))


def check_version(version: int, path: Location, known: int = FORMAT_VERSION) -> None:
    """Raises `InputError` if a file's format version is newer than the `known` one."""
    if version > known:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {known}; "
            "upgrade cond-attention."
        )


def vocabulary_checksum(vocabulary: Sequence[str]) -> int:
    return zlib.crc32(json.dumps(list(vocabulary)).encode())


def mismatch_error(folder: Location, first: str, second: str) -> InputError:
    """Returns the error for two files in a folder that do not belong to the same model."""
    return InputError(
        f"{first} and {second} in {folder} do not fit each other; one is damaged or is another "
        "model's. Restore the files that were stored together."
    )


def write_spec(folder: Location, spec: Spec, weights_checksum: int | None = None) -> None:
    """Writes the spec's config file and vocabulary file.

    The config is written first, because it marks the folder's other files as this package's.
    """
    stored = {"format_version": FORMAT_VERSION} | spec._asdict() | {"config": spec.config.to_dict()}
    del stored["vocabulary"]
    stored["vocabulary_checksum"] = vocabulary_checksum(spec.vocabulary)
    stored["weights_checksum"] = weights_checksum
    write_json(folder / CONFIG_FILE, stored, indent=2)
    write_json(folder / VOCABULARY_FILE, spec.vocabulary)


def has_spec(folder: Location) -> bool:
    """Returns whether the folder has a config file that this package wrote."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads((folder / CONFIG_FILE).read_bytes())
        return "format_version" in stored and "task" in stored["config"]
    return False


def read_spec(folder: Location) -> Spec:
    """Reads and verifies a folder's spec, and migrates its config to the current keys."""
    if not (folder / CONFIG_FILE).exists():
        raise InputError(
            f"{folder} has no {CONFIG_FILE}; give a workdir, an exported model, hf://OWNER/NAME, "
            "text, house-numbers or captions."
        )
    path = folder / CONFIG_FILE
    try:
        stored = json.loads(path.read_bytes())
        check_version(stored["format_version"], path)
        config = migrate(stored["config"])
        required = stored["labels"], stored["sample"], stored["stage_starts"]
        path = folder / VOCABULARY_FILE  # From here on, the error below names this file.
        # Adding "" raises TypeError for a token that is not a string.
        vocabulary = [token + "" for token in json.loads(path.read_bytes())]
        if stored.get("vocabulary_checksum") not in (None, vocabulary_checksum(vocabulary)):
            raise mismatch_error(folder, CONFIG_FILE, VOCABULARY_FILE)
        optional = {key: stored[key] for key in _OPTIONAL if key in stored}
        return Spec(config, vocabulary, *required, **optional)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is missing, damaged or not from cond-attention; "
            "restore it or use another folder."
        ) from error
