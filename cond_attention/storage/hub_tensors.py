"""Downloads some of the tensors in a safetensors file on the model hub, by their byte range.

The result is a smaller safetensors file. An interrupted download continues where it stopped.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import requests

from cond_attention.runtime.console import note, progress
from cond_attention.storage.locks import file_lock

_LENGTH_BYTES = 8  # A safetensors file begins with the length of its JSON header.
_CHUNK_BYTES = 2**16


def tensors_folder(repository: str, commit: str) -> Path:
    import huggingface_hub as hub

    return Path(hub.constants.HF_ASSETS_CACHE, "cond-attention", repository, commit)


def download_tensors(repository: str, commit: str, file: str, prefix: str) -> Path:
    """Returns a cached file with the tensors whose names start with `prefix`.

    Those tensors must lie side by side, as they do in a file that is sorted by name.
    """
    import huggingface_hub as hub

    folder = tensors_folder(repository, commit)
    path = folder / f"{prefix}.safetensors"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with file_lock(folder / ".lock"):
        if not path.exists():  # Another process may have downloaded it meanwhile.
            url = hub.hf_hub_url(repository, file, revision=commit)
            header, span = _subset(url, prefix)
            size = f"{len(span) / 2**20:,.0f} MiB"
            note(f"Downloading {size} of {repository} from the model hub, once.")
            partial = path.with_suffix(".partial")
            _complete(partial, header, url, span)
            partial.replace(path)
    return path


def _subset(url: str, prefix: str) -> tuple[bytes, range]:
    """Returns the header of the smaller file, and the range of its data in the hub's file."""
    length = int.from_bytes(b"".join(_read(url, range(_LENGTH_BYTES))), "little")
    data_start = _LENGTH_BYTES + length
    entries = json.loads(b"".join(_read(url, range(_LENGTH_BYTES, data_start))))
    entries = {name: entry for name, entry in entries.items() if name.startswith(prefix)}
    offsets = [offset for entry in entries.values() for offset in entry["data_offsets"]]
    first, last = min(offsets), max(offsets)
    for entry in entries.values():
        entry["data_offsets"] = [offset - first for offset in entry["data_offsets"]]
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)  # The data is aligned to 8 bytes.
    span = range(data_start + first, data_start + last)
    return len(header).to_bytes(_LENGTH_BYTES, "little") + header, span


def _complete(partial: Path, header: bytes, url: str, span: range) -> None:
    """Appends to the file whatever it lacks of the header and then of the bytes in `span`."""
    with partial.open("ab") as output:
        output.write(header[output.tell() :])
        done = output.tell() - len(header)
        with progress(
            "Downloading", total=len(span), initial=done, unit="B", unit_scale=True
        ) as bar:
            for chunk in _read(url, span[done:]):
                bar.update(output.write(chunk))


def _read(url: str, span: range) -> Iterator[bytes]:
    """Yields a range of a file's bytes. urllib3 raises an error if the response is cut off."""
    import huggingface_hub as hub

    if not span:
        return
    unreachable = hub.errors.LocalEntryNotFoundError("The model hub could not be reached.")
    if hub.constants.HF_HUB_OFFLINE:
        raise unreachable
    headers = hub.utils.build_hf_headers() | {
        "Range": f"bytes={span[0]}-{span[-1]}",
        "Accept-Encoding": "identity",
    }
    try:
        response = requests.get(url, headers=headers, stream=True, timeout=(10, 300))
    except requests.ConnectionError as error:
        raise unreachable from error
    with response:
        response.raise_for_status()
        # A mirror that ignores the range sends the file from its start.
        position = span.start if response.status_code == requests.codes.partial_content else 0
        for chunk in response.iter_content(_CHUNK_BYTES):
            yield chunk[max(span.start - position, 0) : span.stop - position]
            position += len(chunk)
            if position >= span.stop:
                return
    raise requests.RequestException("The response ended early.")
