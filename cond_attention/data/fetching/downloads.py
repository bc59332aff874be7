"""Fetches a data set's archives. One gets its final name only once it is whole and checked."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import requests
from tensorflow_datasets.core.download import checksums

from cond_attention.data.fetching.archives import read_through
from cond_attention.data.folders import data_dir
from cond_attention.errors import InputError
from cond_attention.runtime.console import progress
from cond_attention.storage.files import check_space
from cond_attention.storage.locks import file_lock

_CHUNK = 2**16


def download(urls: Sequence[str], folder: Path, otherwise: str) -> None:
    """Continues an interrupted download, if the server can. `otherwise` is advice on failure."""
    published = checksums.get_all_url_infos()  # TFDS has COCO's, and none of SVHN's format 1.
    with file_lock(folder / ".lock"):
        known = sum(published[url].size for url in urls if url in published)
        have = sum(file.stat().st_size for file in folder.iterdir())
        data_dir().mkdir(parents=True, exist_ok=True)
        if data_dir().stat().st_dev == folder.stat().st_dev:
            needed, what = 3 * known, "Downloading, unpacking and preparing the data"
        else:
            needed, what = 2 * known, "Downloading and unpacking the data"
        check_space(folder, needed - have, what)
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
            if problem := _problem(partial, published.get(url)):
                partial.unlink()
                raise InputError(
                    f"What came from {url} {problem}, and was deleted; run again, {otherwise}."
                )
            partial.replace(path)


def _fetch(url: str, partial: Path) -> None:
    """urllib3 raises an error if fewer bytes come than the server announced."""
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=(5, 60)) as response:
        if response.status_code == requests.codes.range_not_satisfiable and have:
            return  # All of it came before. The check will tell whether that is so.
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            have = 0
        length, title = (
            int(response.headers.get("Content-Length", 0)),
            f"Downloading {partial.stem}",
        )
        check_space(partial.parent, length, title)
        total = have + length if length else None
        bar = progress(title, total=total, initial=have, unit="B", unit_scale=True)
        with bar, partial.open("ab" if have else "wb") as file:
            for chunk in response.iter_content(_CHUNK):
                bar.update(file.write(chunk))


def _problem(partial: Path, published: Any) -> str:
    title = f"Checking {partial.stem}"
    if published is None:
        return "" if read_through(partial, title) else "is truncated, damaged or no archive"
    found, size = hashlib.sha256(), partial.stat().st_size
    with progress(title, total=size, unit="B", unit_scale=True) as bar, partial.open("rb") as file:
        while chunk := file.read(16 * _CHUNK):
            found.update(chunk)
            bar.update(len(chunk))
    return "" if found.hexdigest() == published.checksum else "lacks the published checksum"
