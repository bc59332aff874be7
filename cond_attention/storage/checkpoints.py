"""A folder of Orbax checkpoints, one subfolder a step."""

import shutil
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import orbax.checkpoint as ocp
from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.spec import FORMAT_VERSION, check_version
from cond_attention.storage.trees import Named, nest, to_named

_KEEP = 2  # The older one stands in when the newest is damaged.


class Checkpoint(NamedTuple):
    step: int
    arrays: Named
    info: dict[str, Any]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def steps(self) -> list[int]:
        """Oldest first. Orbax gives a folder its plain number only once it is complete."""
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def save(self, step: int, tree: PyTree, **info: Any) -> None:
        """Makes this step the newest. Later steps belong to a stretch that is being run again."""
        arrays = to_named(tree)
        info |= {"format_version": FORMAT_VERSION, "checksum": _checksum(arrays)}
        try:
            _checkpointer().save(
                self.folder / str(step), nest(arrays), force=True, custom_metadata=info
            )
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise InputError(
                f"Could not save step {step} in {self.folder} ({str(error)[:120]}); "
                "free some disk space and run again to resume."
            ) from error
        keep = [str(kept) for kept in self.steps() if kept <= step][-_KEEP:]
        for path in self.folder.glob("[0-9]*"):  # Includes the remains of interrupted saves.
            if path.name not in keep:
                shutil.rmtree(path, ignore_errors=True)

    def newest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole."""
        for step in reversed(self.steps()):
            try:
                return self._read(step)
            except InputError:
                raise
            except Exception:  # Orbax has no one exception for a damaged file.
                note(f"Passing over the damaged checkpoint {self.folder / str(step)}.")
        return None

    def _read(self, step: int) -> Checkpoint:
        path, checkpointer = self.folder / str(step), _checkpointer()
        info = checkpointer.metadata(path).custom_metadata
        check_version(info["format_version"], path)
        arrays = to_named(checkpointer.restore(path))
        if _checksum(arrays) != info["checksum"]:
            raise ValueError("The arrays differ from those that were saved.")
        return Checkpoint(step, arrays, info)


def _checkpointer() -> Any:
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler())


def _checksum(arrays: Named) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
