"""A folder of Orbax checkpoints, one subfolder a step."""

from typing import Any, NamedTuple

import jax
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage import buckets
from cond_attention.storage.files import Location
from cond_attention.storage.spec import FORMAT_VERSION, check_version
from cond_attention.storage.trees import NamedArrays, checksum, nest, to_named

_COMPLETE = "commit_success.txt"  # Orbax writes it last.
_KEEP = 2  # The older one stands in when the newest is damaged.


class Checkpoint(NamedTuple):
    step: int
    arrays: NamedArrays
    info: dict[str, Any]


class Checkpoints:
    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def steps(self) -> list[int]:
        """The complete ones, oldest first."""
        numbered = (path for path in buckets.children(self.folder) if path.name.isdecimal())
        return sorted(int(path.name) for path in numbered if (path / _COMPLETE).exists())

    def save(self, step: int, tree: PyTree, **info: Any) -> None:
        """Makes this step the newest. Later steps belong to a stretch that is being run again."""
        arrays, path = to_named(tree), self.folder / str(step)
        info |= {"format_version": FORMAT_VERSION, "checksum": checksum(arrays)}
        try:
            _remove(path)
            with buckets.scratch(path) as local:
                _checkpointer().save(local, nest(arrays), custom_metadata=info)
                buckets.upload(local, path, last=_COMPLETE)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise InputError(
                f"Could not save step {step} in {self.folder} ({str(error)[:120]}); "
                "free some disk space and run again to resume."
            ) from error
        keep = [str(kept) for kept in self.steps() if kept <= step][-_KEEP:]
        for path in buckets.children(self.folder):  # Includes the remains of interrupted saves.
            if path.name.isdecimal() and path.name not in keep:
                _remove(path)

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
        with buckets.scratch(path) as local:
            info = checkpointer.metadata(buckets.download(path, local)).custom_metadata
            check_version(info["format_version"], path)
            arrays = to_named(checkpointer.restore(local))
        if checksum(arrays) != info["checksum"]:
            raise ValueError("The arrays differ from those that were saved.")
        return Checkpoint(step, arrays, info)


def _remove(path: Location) -> None:
    (path / _COMPLETE).unlink(missing_ok=True)
    buckets.remove(path)


def _checkpointer() -> Any:
    """Every host holds the whole state, so each can save or read alone. No folder is renamed."""
    index = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone),
        multiprocessing_options=alone,
        temporary_path_class=ocp.path.atomicity.CommitFileTemporaryPath,
    )
