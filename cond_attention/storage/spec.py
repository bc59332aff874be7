"""What a model needs besides its weights. Workdirs and exports store it in the same two files."""

import contextlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from cond_attention.errors import InputError
from cond_attention.settings.config import changed
from cond_attention.storage.files import Location, write_json
from cond_attention.storage.migration import migrate

FORMAT_VERSION = 3  # docs/formats.md describes each version.
CONFIG_FILE = "config.json"
VOCABULARY_FILE = "vocabulary.json"
ROWS_FILE = "metrics.jsonl"  # Only a workdir has it.
# The fields of `Spec` that a stored model may lack.
_OPTIONAL = ("images", "encoder", "scores", "data_name", "terms", "recipe")


class Spec(NamedTuple):
    config: ConfigDict  # With every automatic setting resolved.
    vocabulary: list[str]  # The token of each class.
    labels: str = ""  # A hash of all the training and validation rows.
    sample: Sequence[str] = ()  # Hashes of some, by which a moved or edited copy is recognised.
    stage_starts: Sequence[int] = (0,)
    images: Sequence[str] = ()  # As `sample`, but of the files' content instead of their names.
    encoder: Mapping[str, Any] | None = None  # Its `source` and `checksum`, if it is left out.
    scores: Mapping[str, Any] | None = None  # For its card: a `split`, and the scores on it.
    data_name: str = ""  # The last part of `data.path`, which an export does not publish.
    terms: Mapping[str, str] | None = None  # Of each bundled model that its weights come from.
    recipe: str = ""  # The built-in config that the run began with, such as "svhn_att2:small".

    def with_model(self, changes: Mapping[str, Any]) -> "Spec":
        """The spec of the model as one stage runs it."""
        keys = {f"model.{key}": value for key, value in changes.items()}
        return self._replace(config=changed(self.config, keys))


def check_version(version: int, path: Location, known: int = FORMAT_VERSION) -> None:
    if version > known:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {known}; "
            "upgrade cond-attention."
        )


def vocabulary_checksum(vocabulary: Sequence[str]) -> int:
    return zlib.crc32(json.dumps(list(vocabulary)).encode())


def mismatch(folder: Location, first: str, second: str) -> InputError:
    return InputError(
        f"{first} and {second} in {folder} do not fit each other; one is damaged or is another "
        "model's. Restore the files that were stored together."
    )


def write_spec(folder: Location, spec: Spec, weights_checksum: int | None = None) -> None:
    """The config goes first, because it shows that the folder's other files are ours."""
    stored = {"format_version": FORMAT_VERSION} | spec._asdict() | {"config": spec.config.to_dict()}
    del stored["vocabulary"]
    stored["vocabulary_checksum"] = vocabulary_checksum(spec.vocabulary)
    stored["weights_checksum"] = weights_checksum
    write_json(folder / CONFIG_FILE, stored, indent=2)
    write_json(folder / VOCABULARY_FILE, spec.vocabulary)


def has_spec(folder: Location) -> bool:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads((folder / CONFIG_FILE).read_bytes())
        return "format_version" in stored and "task" in stored["config"]
    return False


def read_spec(folder: Location) -> Spec:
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
        path = folder / VOCABULARY_FILE
        vocabulary = [token + "" for token in json.loads(path.read_bytes())]
        if stored.get("vocabulary_checksum") not in (None, vocabulary_checksum(vocabulary)):
            raise mismatch(folder, CONFIG_FILE, VOCABULARY_FILE)
        optional = {key: stored[key] for key in _OPTIONAL if key in stored}
        return Spec(config, vocabulary, *required, **optional)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is missing, damaged or not from cond-attention; "
            "restore it or use another folder."
        ) from error
