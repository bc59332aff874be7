"""Unpacks zip and tar.gz archives. A folder gets its final name only once it is complete."""

import gzip
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from tqdm.utils import CallbackIOWrapper

from cond_attention.data.folders import downloads_dir
from cond_attention.data.records import digest
from cond_attention.errors import InputError
from cond_attention.runtime.console import progress
from cond_attention.storage.files import check_space, explaining_write_errors
from cond_attention.storage.locks import file_lock

Members = Iterator[tuple[str, int, IO[bytes]]]  # Each file's name, size and content.
_CHUNK_BYTES = 2**16
_DAMAGE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def unpacked(archive: Path, unpack: Callable[[Path, Path], None] | None = None) -> Path:
    """Returns a folder with an archive's files, unpacking them if that has not been done yet.

    Each file is stored under its base name, so that none can be written outside the folder.
    `unpack(archive, folder)` replaces the default unpacking, for other formats.
    """
    status = archive.stat()
    stamp = digest([(os.fspath(archive), status.st_size, status.st_mtime_ns)])
    folder = downloads_dir() / "unpacked" / f"{archive.name}_{stamp}"
    partial = folder.with_name(folder.name + ".partial")
    with file_lock(Path(f"{folder}.lock")):
        if not folder.exists():
            try:
                with explaining_write_errors(partial):
                    (unpack or _unpack)(archive, partial)
            except _DAMAGE_ERRORS as error:
                shutil.rmtree(partial)
                raise InputError(
                    f"{archive} is truncated or damaged; delete it and download it again."
                ) from error
            partial.rename(folder)
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    """Extracts the files into `folder`, keeping any that an interrupted attempt completed."""
    folder.mkdir(exist_ok=True)
    existing_sizes = {entry.name: entry.stat().st_size for entry in os.scandir(folder)}
    title = f"Unpacking {archive.name}"
    # Images hardly compress, so the files take about as much space as the archive.
    check_space(folder, archive.stat().st_size - sum(existing_sizes.values()), title)
    for member, size, content in _members(archive, title):
        name = PurePosixPath(member).name or "."
        if not name.startswith(".") and existing_sizes.pop(name, None) != size:
            with (folder / name).open("wb") as target:
                shutil.copyfileobj(content, target)


def is_intact(archive: Path, title: str) -> bool:
    """Returns whether the whole archive can be read and matches its own checksums."""
    try:
        for _, _, content in _members(archive, title):
            while content.read(_CHUNK_BYTES):
                pass
    except _DAMAGE_ERRORS:
        return False
    return True


def _members(archive: Path, title: str) -> Members:
    if ".zip" in archive.suffixes:
        return _zip_members(archive, title)
    return _tar_members(archive, title)


def _zip_members(archive: Path, title: str) -> Members:
    with zipfile.ZipFile(archive) as file:
        for member in progress(title, file.infolist(), unit="file"):
            if not member.is_dir():
                yield member.filename, member.file_size, file.open(member)


def _tar_members(archive: Path, title: str) -> Members:
    with (
        progress(title, total=archive.stat().st_size, unit="B", unit_scale=True) as bar,
        archive.open("rb") as file,
        gzip.open(CallbackIOWrapper(bar.update, file, "read")) as stream,
        tarfile.open(fileobj=stream, mode="r|") as tar,
    ):
        while member := tar.next():
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content
            tar.members.clear()  # type: ignore[attr-defined]  # tarfile keeps every header.
        while stream.read(_CHUNK_BYTES):  # gzip checks its checksum only at the very end.
            pass
