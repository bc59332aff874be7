"""Downloads exports from the Hugging Face model hub, named as hf://OWNER/NAME[@REVISION].

Only an export's config, vocabulary and weights are fetched.
"""

import contextlib
import errno
import os
import re
from pathlib import Path

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.exports import WEIGHTS_FILE
from cond_attention.storage.files import PathLike, write_atomically
from cond_attention.storage.spec import CONFIG_FILE, VOCABULARY_FILE, has_spec

_MODEL_URL = re.compile(r"hf://(\w[\w.-]*/\w[\w.-]*)/?(?:@(?!.*\.\.)(.+))?")


def is_on_hub(model: PathLike) -> bool:
    return os.fspath(model).startswith("hf://")


def download(model: PathLike) -> Path:
    """Downloads a model, and returns its folder in the hub's cache.

    If the download fails, this falls back on the last commit that was downloaded completely.
    """
    match = _MODEL_URL.fullmatch(os.fspath(model))
    if not match:
        raise InputError(
            f"{model} names no model; write hf://OWNER/NAME or hf://OWNER/NAME@REVISION."
        )
    repository = match[1]
    revision = match[2] or "main"
    # The hub's client moves a revision to a new commit before that commit's files have arrived.
    # We therefore keep our own reference, which stays on the last complete commit.
    last_complete = f"cond-attention/{revision}"
    _set_reference(_cached(repository, revision), last_complete)
    try:
        folder = _fetch(repository, revision)
    except Exception as error:  # The error types depend on the client's HTTP library.
        cached_folder = _cached(repository, last_complete)
        if not cached_folder:
            raise InputError(f"Could not download {model}: {describe_failure(error)}.") from error
        commit = cached_folder.name[:7]
        note(
            f"Using the cached commit {commit} of {model}. "
            f"Its update failed: {describe_failure(error)}."
        )
        return cached_folder
    _set_reference(folder, last_complete)
    return folder


def describe_failure(error: BaseException) -> str:
    """Returns a phrase that says why a download failed, and what to do about it."""
    from huggingface_hub import errors

    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    for cause in causes:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.GatedRepoError):
            return "it is gated; accept its terms on its hub page, and run `hf auth login`"
        if isinstance(cause, errors.RevisionNotFoundError):
            return "it has no such revision; correct what follows the @"
        if isinstance(cause, errors.RepositoryNotFoundError):
            return "it was not found; check its name, or if it is private, run `hf auth login`"
        if status in (401, 403):
            return f"access was refused (HTTP {status}); check your token's rights, and any proxy"
        if status and status != 404:
            return f"the model hub answered HTTP {status}; try again later"
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return "the disk is full; free some space, or set HF_HOME to another disk"
        if getattr(cause, "errno", None) in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            return f"the cache cannot be written ({cause}); set HF_HOME to another folder"
    if isinstance(error, errors.LocalEntryNotFoundError):
        return "it is not cached, and the model hub could not be reached; connect and try again"
    if isinstance(error, errors.EntryNotFoundError | _NoExportError):
        return "it does not hold what `cond-attention export` writes; name another"
    return f"the transfer broke off ({type(error).__name__}); try again"


class _NoExportError(Exception):
    """The repository's config file is not one that this package wrote."""


def _fetch(repository: str, revision: str) -> Path:
    """Downloads an export's three files, and returns their folder in the cache."""
    import huggingface_hub as hub

    folder = Path(hub.hf_hub_download(repository, CONFIG_FILE, revision=revision)).parent
    if not has_spec(folder):
        raise _NoExportError
    for name in (VOCABULARY_FILE, WEIGHTS_FILE):
        # The folder is named after the config's commit, so all the files come from that commit.
        hub.hf_hub_download(repository, name, revision=folder.name)
    return folder


def _cached(repository: str, revision: str) -> Path | None:
    """Returns a revision's folder in the cache, if it has all three files."""
    import huggingface_hub as hub

    with contextlib.suppress(OSError, ValueError):
        file = hub.try_to_load_from_cache(repository, WEIGHTS_FILE, None, revision)
        if isinstance(file, str):
            folder = Path(file).parent
            return folder if has_spec(folder) and (folder / VOCABULARY_FILE).exists() else None
    return None


def _set_reference(folder: Path | None, reference: str) -> None:
    """Points a named reference in the hub's cache at the commit that `folder` holds."""
    if folder:
        with contextlib.suppress(OSError):  # The cache may be read-only.
            write_atomically(folder.parents[1] / "refs" / reference, folder.name)
