"""Finds configs and their tasks, and registers users' models."""

import os
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from cond_attention.captioning.models.decoder import Decoder
from cond_attention.captioning.models.family import CAPTIONERS
from cond_attention.engine.resuming import keep_stored_values
from cond_attention.engine.task import Task
from cond_attention.errors import InputError
from cond_attention.reading.models.family import READERS
from cond_attention.settings.config import Config
from cond_attention.settings.loading import read_config, with_defaults

if TYPE_CHECKING:
    from cond_attention.storage.workdir import Workdir

# Each task is imported on first use, so that a reader starts without importing caption metrics.
_TASKS = {
    READERS.task: "cond_attention.reading.variants:reading_task",
    CAPTIONERS.task: "cond_attention.captioning.task:Captioning",
}
# The names that a user's model may not take. It may replace any other built-in model, because a
# user's program may have used that name before the package did.
_RESERVED = ("conditional_reader", "conditional_captioner", "guided_captioner")


def get_config(name: str | os.PathLike[str]) -> Config:
    """Returns a config by its name or file, with an optional preset: "svhn_att2:small".

    The config is locked, so assigning to a mistyped key is an error.
    """
    return read_config(os.fspath(name))


def task_for(config: ConfigDict) -> Task:
    """Returns the config's task. The task gets a completed copy, so `config` is not changed."""
    config = with_defaults(config)
    return pkgutil.resolve_name(_TASKS[config.task])(config)


def task_for_run(config: ConfigDict, run: "Workdir") -> Task:
    """Returns the checked task for training in a workdir, which may hold a run to resume."""
    # Only training needs the slow imports of this module.
    from cond_attention.engine.run import check_run, choose_settings

    task = task_for(config)
    if stored := run.stored_spec():
        keep_stored_values(task.config, stored, task.free_keys)
    else:
        task.check()
        choose_settings(task)
    task = task_for(task.config)  # The new values may call for another kind of task.
    check_run(task)
    return task


def register_model(name: str) -> Callable[[Any], Any]:
    """Returns a class decorator that lets `config.model.name = name` choose a Flax module.

    A subclass of `Decoder` is a captioner, and any other module is a reader; see
    docs/your-model.md.
    """
    if name in _RESERVED:
        raise InputError(f"{name!r} is a built-in model; register yours under another name.")

    def register(module: Any) -> Any:
        (CAPTIONERS if issubclass(module, Decoder) else READERS).register({name: module})
        return module

    return register
