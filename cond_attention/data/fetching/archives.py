"""Unpacks zip and tar.gz archives. What is half done never has its final name."""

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
_CHUNK = 2**16
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def unpacked(archive: Path, unpack: Callable[[Path, Path], None] | None = None) -> Path:
    """A folder with an archive's files, each under its base name, so that none can land outside."""
    status = archive.stat()
    stamp = digest([(os.fspath(archive), status.st_size, status.st_mtime_ns)])
    folder = downloads_dir() / "unpacked" / f"{archive.name}_{stamp}"
    partial = folder.with_name(folder.name + ".partial")
    with file_lock(Path(f"{folder}.lock")):
        if not folder.exists():
            try:
                with explaining_write_errors(partial):
                    (unpack or _unpack)(archive, partial)
            except _DAMAGE as error:
                shutil.rmtree(partial)
                raise InputError(
                    f"{archive} is truncated or damaged; delete it and download it again."
                ) from error
            partial.rename(folder)
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    """Keeps the whole files of an interrupted attempt. Images hardly shrink in an archive."""
    folder.mkdir(exist_ok=True)
    done = {entry.name: entry.stat().st_size for entry in os.scandir(folder)}
    title = f"Unpacking {archive.name}"
    check_space(folder, archive.stat().st_size - sum(done.values()), title)
    for member, size, content in _members(archive, title):
        name = PurePosixPath(member).name or "."
        if not name.startswith(".") and done.pop(name, None) != size:
            with (folder / name).open("wb") as target:
                shutil.copyfileobj(content, target)


def read_through(archive: Path, title: str) -> bool:
    """Whether all of it can be read, and has the checksums that it carries."""
    try:
        for _, _, content in _members(archive, title):
            while content.read(_CHUNK):
                pass
    except _DAMAGE:
        return False
    return True


def _members(archive: Path, title: str) -> Members:
    return (_zip if ".zip" in archive.suffixes else _tar)(archive, title)


def _zip(archive: Path, title: str) -> Members:
    with zipfile.ZipFile(archive) as file:
        for member in progress(title, file.infolist(), unit="file"):
            if not member.is_dir():
                yield member.filename, member.file_size, file.open(member)


def _tar(archive: Path, title: str) -> Members:
    with (
        progress(title, total=archive.stat().st_size, unit="B", unit_scale=True) as bar,
        archive.open("rb") as file,
        gzip.open(CallbackIOWrapper(bar.update, file, "read")) as stream,
        tarfile.open(fileobj=stream, mode="r|") as tar,
    ):
        while member := tar.next():
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content
            tar.members.clear()  # type: ignore[attr-defined]  # Or it keeps every header.
        while stream.read(_CHUNK):  # gzip checks its checksum only at the very end.
            pass
