"""What a model needs besides its weights. Workdirs and exports store it in the same two files."""

import contextlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from cond_attention.errors import InputError
from cond_attention.settings.config import changed, flatten
from cond_attention.settings.loading import completed
from cond_attention.storage.files import Location, write_json

FORMAT_VERSION = 2  # Only a compact export needs it.
PLAIN_VERSION = 1  # All else is written in this one, which earlier releases open too.
CONFIG_FILE = "config.json"
VOCABULARY_FILE = "vocabulary.json"
ROWS_FILE = "metrics.jsonl"  # Only a workdir has it.
# Keys that a run settles when it begins, with what a model that was stored without them did.
SETTLED = {"data.split_by": "path", "data.direction": "ltr", "data.tokens": "english"}
_LATER = ("images", "encoder", "scores", "data_name", "terms")  # Fields that early releases lack.


class Spec(NamedTuple):
    config: ConfigDict  # With every automatic setting resolved.
    vocabulary: list[str]  # The token of each class.
    labels: str = ""  # A hash of all the training and validation rows.
    sample: Sequence[str] = ()  # Hashes of some, by which a moved or edited copy is recognised.
    stage_starts: Sequence[int] = (0,)
    defaults: Sequence[str] | None = None  # The keys of `model` that were left to the model.
    images: Sequence[str] = ()  # As `sample`, but of the files' content instead of their names.
    encoder: Mapping[str, Any] | None = None  # Its `source` and `checksum`, if it is left out.
    scores: Mapping[str, Any] | None = None  # For its card: a `split`, and the scores on it.
    data_name: str = ""  # The last part of `data.path`, which an export does not publish.
    terms: Mapping[str, str] | None = None  # Of each bundled model that its weights come from.

    def with_model(self, changes: Mapping[str, Any]) -> "Spec":
        """The spec of the model as one stage runs it."""
        keys = {f"model.{key}": value for key, value in changes.items()}
        return self._replace(config=changed(self.config, keys))


def settle(config: ConfigDict, values: Mapping[str, Any]) -> None:
    """Gives those of the `SETTLED` keys that are still "auto" these values."""
    auto = {key for key, value in flatten(config).items() if value == "auto"}
    config.update_from_flattened_dict(
        {key: values[key] for key in auto & SETTLED.keys() & values.keys()}
    )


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


def write_spec(
    folder: Location, spec: Spec, version: int = PLAIN_VERSION, weights_checksum: int | None = None
) -> None:
    """The config goes first, because it shows that the folder's other files are ours."""
    stored = {"format_version": version} | spec._asdict() | {"config": spec.config.to_dict()}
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
        config = completed(stored["config"])
        config.model.pardon_unused()
        settle(config, SETTLED)
        rest = stored["labels"], stored["sample"], stored["stage_starts"], stored.get("defaults")
        path = folder / VOCABULARY_FILE
        vocabulary = [token + "" for token in json.loads(path.read_bytes())]
        if stored.get("vocabulary_checksum") not in (None, vocabulary_checksum(vocabulary)):
            raise mismatch(folder, CONFIG_FILE, VOCABULARY_FILE)
        later = {key: stored[key] for key in _LATER if key in stored}
        return Spec(config, vocabulary, *rest, **later)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is missing, damaged or not from cond-attention; "
            "restore it or use another folder."
        ) from error
