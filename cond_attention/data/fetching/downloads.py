"""Downloads a data set's archives. A file gets its final name only once it has been verified."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import requests
from tensorflow_datasets.core.download import checksums

from cond_attention.data.fetching.archives import is_intact
from cond_attention.data.folders import data_dir
from cond_attention.errors import InputError
from cond_attention.runtime.console import progress
from cond_attention.storage.files import check_space
from cond_attention.storage.locks import file_lock

_CHUNK_BYTES = 2**16


def download(urls: Sequence[str], folder: Path, otherwise: str) -> None:
    """Downloads and verifies each of the URLs that is not yet in `folder`.

    An interrupted download is resumed if the server supports that. `otherwise` is advice to add to
    an error message.
    """
    published = checksums.get_all_url_infos()  # TFDS lists COCO, but not SVHN's format 1.
    with file_lock(folder / ".lock"):
        published_bytes = sum(published[url].size for url in urls if url in published)
        downloaded_bytes = sum(file.stat().st_size for file in folder.iterdir())
        data_dir().mkdir(parents=True, exist_ok=True)
        if data_dir().stat().st_dev == folder.stat().st_dev:
            needed = 3 * published_bytes
            activity = "Downloading, unpacking and preparing the data"
        else:
            needed = 2 * published_bytes
            activity = "Downloading and unpacking the data"
        check_space(folder, needed - downloaded_bytes, activity)
        for url in urls:
            path = folder / Path(url).name
            partial = path.with_name(f"{path.name}.partial")
            if path.exists():
                continue
            try:
                _fetch(url, partial)
            except requests.RequestException as error:
                raise InputError(
                    f"Could not download {url} ({type(error).__name__}); run again to continue, "
                    f"{otherwise}."
                ) from error
            if problem := _find_problem(partial, published.get(url)):
                partial.unlink()
                raise InputError(
                    f"What came from {url} {problem}, and was deleted; run again, {otherwise}."
                )
            partial.replace(path)


def _fetch(url: str, partial: Path) -> None:
    """Downloads a URL into `partial`, continuing after any bytes that are already there.

    urllib3 raises an error if fewer bytes arrive than the server announced.
    """
    offset = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(url, headers=headers, stream=True, timeout=(5, 60)) as response:
        if response.status_code == requests.codes.range_not_satisfiable and offset:
            return  # The file seems to be complete already. The caller verifies it.
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            offset = 0
        length = int(response.headers.get("Content-Length", 0))
        title = f"Downloading {partial.stem}"
        check_space(partial.parent, length, title)
        total = offset + length if length else None
        bar = progress(title, total=total, initial=offset, unit="B", unit_scale=True)
        with bar, partial.open("ab" if offset else "wb") as file:
            for chunk in response.iter_content(_CHUNK_BYTES):
                bar.update(file.write(chunk))


def _find_problem(partial: Path, published: Any) -> str:
    """Returns what is wrong with a downloaded file, or "" if nothing is.

    The file must match the published checksum, or without one be readable to the end.
    """
    title = f"Checking {partial.stem}"
    if published is None:
        return "" if is_intact(partial, title) else "is truncated, damaged or no archive"
    hasher = hashlib.sha256()
    size = partial.stat().st_size
    with progress(title, total=size, unit="B", unit_scale=True) as bar, partial.open("rb") as file:
        while chunk := file.read(16 * _CHUNK_BYTES):
            hasher.update(chunk)
            bar.update(len(chunk))
    return "" if hasher.hexdigest() == published.checksum else "lacks the published checksum"
