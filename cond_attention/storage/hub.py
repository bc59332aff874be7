"""Exports on the model hub, as hf://OWNER/NAME[@REVISION]. Only their three files are fetched."""

import os
import re
from pathlib import Path

from cond_attention.errors import InputError
from cond_attention.storage.exports import WEIGHTS_FILE
from cond_attention.storage.files import PathLike
from cond_attention.storage.spec import CONFIG_FILE, VOCABULARY_FILE, has_spec

_NAME = re.compile(r"hf://(\w[\w.-]*/\w[\w.-]*)/?(?:@(.+))?")


def is_on_hub(model: PathLike) -> bool:
    return os.fspath(model).startswith("hf://")


def download(model: PathLike) -> Path:
    """Its folder in the hub's cache. Offline, that is the revision that was last fetched."""
    import huggingface_hub as hub

    if not (named := _NAME.fullmatch(os.fspath(model))):
        raise InputError(
            f"{model} names no model; write hf://OWNER/NAME or hf://OWNER/NAME@REVISION."
        )
    repository, revision = named.groups()
    try:
        folder = Path(hub.hf_hub_download(repository, CONFIG_FILE, revision=revision)).parent
        for name in (VOCABULARY_FILE, WEIGHTS_FILE) if has_spec(folder) else ():
            hub.hf_hub_download(repository, name, revision=folder.name)  # The same commit.
    except hub.errors.LocalEntryNotFoundError as error:
        raise InputError(
            f"{model} is not cached, and the model hub could not be reached; connect and try again."
        ) from error
    except hub.errors.EntryNotFoundError as error:
        raise _no_export(model) from error
    except Exception as error:  # Its errors depend on the HTTP library of the day.
        raise InputError(
            f"Could not download {model} ({type(error).__name__}); check its name and revision, "
            "and if it is private, run `hf auth login`."
        ) from error
    if not has_spec(folder):
        raise _no_export(model)
    return folder


def _no_export(model: PathLike) -> InputError:
    return InputError(f"{model} does not hold what `cond-attention export` writes; name another.")
