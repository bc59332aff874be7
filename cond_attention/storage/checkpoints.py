"""A folder of Orbax checkpoints, with one subfolder for each saved step."""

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

_COMPLETE = "commit_success.txt"  # Orbax writes this marker last.
_KEEP = 2  # How many checkpoints to keep. The older is a fallback in case the newer is damaged.


class Checkpoint(NamedTuple):
    step: int
    arrays: NamedArrays
    info: dict[str, Any]


class Checkpoints:
    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def steps(self) -> list[int]:
        """Returns the steps of the complete checkpoints, oldest first."""
        numbered = (path for path in buckets.children(self.folder) if path.name.isdecimal())
        return sorted(int(path.name) for path in numbered if (path / _COMPLETE).exists())

    def save(self, step: int, tree: PyTree, **info: Any) -> None:
        """Saves a step as the newest checkpoint, and deletes all others but the previous one.

        Checkpoints of later steps are deleted too, because those steps are being run again. `info`
        is stored as the checkpoint's metadata.
        """
        arrays = to_named(tree)
        path = self.folder / str(step)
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
        names_to_keep = [str(saved_step) for saved_step in self.steps() if saved_step <= step][
            -_KEEP:
        ]
        for path in buckets.children(self.folder):  # Includes the remains of interrupted saves.
            if path.name.isdecimal() and path.name not in names_to_keep:
                _remove(path)

    def newest(self) -> Checkpoint | None:
        """Returns the newest checkpoint that is intact, or None if there is none."""
        for step in reversed(self.steps()):
            try:
                return self._read(step)
            except InputError:
                raise
            except Exception:  # Orbax has no single exception type for a damaged file.
                note(f"Passing over the damaged checkpoint {self.folder / str(step)}.")
        return None

    def _read(self, step: int) -> Checkpoint:
        path = self.folder / str(step)
        checkpointer = _checkpointer()
        with buckets.scratch(path) as local:
            info = checkpointer.metadata(buckets.download(path, local)).custom_metadata
            check_version(info["format_version"], path)
            arrays = to_named(checkpointer.restore(local))
        if checksum(arrays) != info["checksum"]:
            raise ValueError("The arrays differ from those that were saved.")
        return Checkpoint(step, arrays, info)


def _remove(path: Location) -> None:
    """Deletes a checkpoint, marker first, so that a half-deleted one never counts as complete."""
    (path / _COMPLETE).unlink(missing_ok=True)
    buckets.remove(path)


def _checkpointer() -> Any:
    """Returns an Orbax checkpointer that works without the other hosts.

    That is possible because every host holds the whole state. It commits a checkpoint with a marker
    file, rather than by renaming a folder.
    """
    index = jax.process_index()
    single_host = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=single_host),
        multiprocessing_options=single_host,
        temporary_path_class=ocp.path.atomicity.CommitFileTemporaryPath,
    )
