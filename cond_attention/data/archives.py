"""Downloads and unpacks archives. What is half done never has its final name."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import requests
from tqdm.utils import CallbackIOWrapper

from cond_attention.data.records import data_dir, digest, stamp
from cond_attention.errors import InputError
from cond_attention.runtime.console import progress
from cond_attention.storage.locks import file_lock

_CHUNK = 2**16


def download(url: str, path: Path, otherwise: str) -> None:
    """Continues an interrupted download, if the server can. `otherwise` is advice on failure."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    with file_lock(Path(f"{path}.lock")):
        if path.exists():
            return
        try:
            _fetch(url, partial)
        except requests.RequestException as error:
            raise InputError(
                f"Could not download {url} ({type(error).__name__}); run again to continue, "
                f"{otherwise}."
            ) from error
        partial.replace(path)


def _fetch(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=(5, 60)) as response:
        if response.status_code == requests.codes.range_not_satisfiable and have:
            partial.unlink()
            return _fetch(url, partial)
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            have = 0
        length = response.headers.get("Content-Length")
        total = have + int(length) if length else None
        title = f"Downloading {partial.stem}"
        bar = progress(title, total=total, initial=have, unit="B", unit_scale=True)
        with bar, partial.open("ab" if have else "wb") as file:
            for chunk in response.iter_content(_CHUNK):
                bar.update(file.write(chunk))


def unpacked(archive: Path) -> Path:
    """A folder with an archive's files, each under its base name, so that none can land outside."""
    folder = data_dir() / "downloads" / "unpacked" / f"{archive.name}_{digest([stamp(archive)])}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = folder.with_name(folder.name + ".partial")
    with file_lock(Path(f"{folder}.lock")):
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                for member, content in (_zip if archive.suffix == ".zip" else _tar)(archive):
                    if not (name := PurePosixPath(member).name or ".").startswith("."):
                        with (partial / name).open("wb") as target:
                            shutil.copyfileobj(content, target)
            except (
                tarfile.TarError,
                zipfile.BadZipFile,
                gzip.BadGzipFile,
                zlib.error,
                EOFError,
            ) as error:
                raise InputError(
                    f"{archive} is truncated or damaged; delete it and download it again."
                ) from error
            partial.rename(folder)
    return folder


def _zip(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive) as file:
        for member in progress(f"Unpacking {archive.name}", file.infolist(), unit="file"):
            if not member.is_dir():
                yield member.filename, file.open(member)


def _tar(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    size = archive.stat().st_size
    with (
        progress(f"Unpacking {archive.name}", total=size, unit="B", unit_scale=True) as bar,
        archive.open("rb") as file,
        gzip.open(CallbackIOWrapper(bar.update, file, "read")) as stream,
        tarfile.open(fileobj=stream, mode="r|") as tar,
    ):
        while member := tar.next():
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, content
            tar.members.clear()  # type: ignore[attr-defined]  # Or it keeps every header.
        while stream.read(_CHUNK):  # gzip checks its checksum only at the very end.
            pass
