"""Downloads openly licensed fonts and word lists: Debian's packages, and Google Fonts."""

import io
import json
import re
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fontTools.ttLib import TTFont

from cond_attention.data.records import chunks
from cond_attention.runtime.console import note

_DEBIAN_PACKAGES = Path(__file__).with_name("packages.txt")
# These families are very large downloads, have hundreds of near copies, or show no letters.
_LARGE_SUBSETS = {"japanese", "korean", "chinese-simplified", "chinese-traditional", "emoji"}
_LEFT_OUT = re.compile(r"Noto|Playwrite|Barcode|Flow|Redacted|Guides|Wavefont|Linefont|Charted")
_PACKAGES_PER_CALL = 25


def unpack_debian(folder: Path) -> None:
    """Downloads the packages that packages.txt lists, and extracts them into a new folder."""
    folder.mkdir(parents=True)
    names = _DEBIAN_PACKAGES.read_text().split()
    subprocess.run(["apt-get", "download", *names], cwd=folder, check=True)
    for package in sorted(folder.glob("*.deb")):
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def unpack_google_fonts(folder: Path) -> None:
    """Writes the Latin subsets of each family's regular and boldest styles into a new folder.

    They come from Fontsource, which publishes every family as a package for npm.
    """
    folder.mkdir(parents=True)
    note("Downloading Google Fonts, which takes a few minutes.")
    [catalogue] = _npm_pack(["google-font-metadata"], folder)
    families = json.loads(_members(catalogue, r"package/data/api-response\.json").popitem()[1])
    packages = [
        "@fontsource/" + family["family"].lower().replace(" ", "-")
        for family in families
        if "latin" in family["subsets"]
        and _LARGE_SUBSETS.isdisjoint(family["subsets"])
        and not _LEFT_OUT.search(family["family"])
    ]

    def unpack(chunk: list[str]) -> None:
        for archive in _npm_pack(chunk, folder):
            files = _members(archive, r".*-latin-\d00-(normal|italic)\.woff")
            upright = sorted(name for name in files if "-normal." in name)
            regular = [name for name in upright if "-400-" in name]
            bold_italic = [name for name in files if "-700-italic." in name]
            for name in {*regular, *upright[-1:], *bold_italic}:
                _write_as_truetype(files[name], folder / f"{Path(name).stem}.ttf")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(unpack, chunks(packages, _PACKAGES_PER_CALL)))


def _write_as_truetype(woff: bytes, path: Path) -> None:
    font = TTFont(io.BytesIO(woff))
    font.flavor = None
    font.save(path)


def _npm_pack(packages: list[str], folder: Path) -> list[Path]:
    """Downloads packages, and returns their archives. It passes over any that does not exist."""
    command = ["npm", "pack", "--silent", "--ignore-scripts", *packages]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not result.returncode:
        return [folder / name for name in result.stdout.split()]
    if len(packages) == 1:
        note(f"npm could not download {packages[0]}.")
        return []
    half = len(packages) // 2
    return _npm_pack(packages[:half], folder) + _npm_pack(packages[half:], folder)


def _members(path: Path, pattern: str) -> dict[str, bytes]:
    """Returns the content of an archive's files that match a pattern, and deletes the archive."""
    with tarfile.open(path) as archive:
        contents = {
            member.name: file.read()
            for member in archive
            if re.fullmatch(pattern, member.name) and (file := archive.extractfile(member))
        }
    path.unlink()
    return contents
