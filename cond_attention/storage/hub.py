"""Exports on the model hub, as hf://OWNER/NAME[@REVISION]. Only their three files are fetched."""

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

_NAME = re.compile(r"hf://(\w[\w.-]*/\w[\w.-]*)/?(?:@(?!.*\.\.)(.+))?")


def is_on_hub(model: PathLike) -> bool:
    return os.fspath(model).startswith("hf://")


def download(model: PathLike) -> Path:
    """Returns its folder in the hub's cache. If that fails, the last whole revision stands in."""
    if not (named := _NAME.fullmatch(os.fspath(model))):
        raise InputError(
            f"{model} names no model; write hf://OWNER/NAME or hf://OWNER/NAME@REVISION."
        )
    repository, revision = named[1], named[2] or "main"
    # The hub's client moves a revision to a new commit before that commit's files have arrived.
    # So a reference of our own stays on the last commit that was whole.
    last_whole = f"cond-attention/{revision}"
    _mark(_cached(repository, revision), last_whole)
    try:
        folder = _fetch(repository, revision)
    except Exception as error:  # Its errors depend on the HTTP library of the day.
        if not (earlier := _cached(repository, last_whole)):
            raise InputError(f"Could not download {model}: {failure(error)}.") from error
        commit = earlier.name[:7]
        note(f"Using the cached commit {commit} of {model}. Its update failed: {failure(error)}.")
        return earlier
    _mark(folder, last_whole)
    return folder


def failure(error: BaseException) -> str:
    """Says why a download failed, and what to do about it."""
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
    pass


def _fetch(repository: str, revision: str) -> Path:
    import huggingface_hub as hub

    folder = Path(hub.hf_hub_download(repository, CONFIG_FILE, revision=revision)).parent
    if not has_spec(folder):
        raise _NoExportError
    for name in (VOCABULARY_FILE, WEIGHTS_FILE):
        hub.hf_hub_download(repository, name, revision=folder.name)  # The same commit.
    return folder


def _cached(repository: str, revision: str) -> Path | None:
    """Returns a revision's folder in the cache, if it has all three files."""
    import huggingface_hub as hub

    with contextlib.suppress(OSError, ValueError):
        if isinstance(
            file := hub.try_to_load_from_cache(repository, WEIGHTS_FILE, None, revision), str
        ):
            folder = Path(file).parent
            return folder if has_spec(folder) and (folder / VOCABULARY_FILE).exists() else None
    return None


def _mark(folder: Path | None, reference: str) -> None:
    if folder:
        with contextlib.suppress(OSError):  # The cache may be read-only.
            write_atomically(folder.parents[1] / "refs" / reference, folder.name)
