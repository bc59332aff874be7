"""Decides which settings a resumed run uses, and refuses changes that would make it another run.

A key that the user did not set takes the value that the run stored. A key that the user did set
must have its stored value, unless it is free to change.
"""

from collections.abc import Collection

from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say
from cond_attention.settings.config import Config, flatten
from cond_attention.storage.files import Location
from cond_attention.storage.spec import Spec

# These keys may change when any run is resumed. A task adds its own in `free_keys`.
FREE_KEYS = frozenset(
    {"dtype", "parallelism", "optimizer.base_batch_size"}
    | {"data.path", "data.url", "data.download", "data.skip_bad", "data.encoding", "data.columns"}
    | {"train.steps", "train.epochs", "train.log_every", "train.eval_every"}
    | {"train.checkpoint_every", "train.steps_per_call", "train.profile_calls"}
)
# These name a run's initial weights, which a resumed run has no use for. The files may have moved.
_INITIAL_WEIGHTS = ("init_from", "encoder.weights")
# A value of 0 for one of these keys means that it is measured from the data.
_MEASURED_IF_ZERO = ("data.height", "data.width", "data.max_length")
_MAX_LISTED = 6  # A refusal names this many keys, and any others that the user set.


def keep_stored_values(config: Config, stored: Spec, free_keys: Collection[str]) -> None:
    """Gives every key that the user did not set the value that the stored run has for it."""
    same_recipe = _is_same_recipe(config, stored)
    stored_values = flatten(stored.config)
    restored = {}
    # The model's name is restored first, because it determines the other keys under `model`.
    stored_name = stored.config.model.name
    if same_recipe and not config.is_given("model.name") and config.model.name != stored_name:
        config.model.name = restored["model.name"] = stored_name
    for key, value in flatten(config).items():
        stored_value = stored_values.get(key, value)
        if value == stored_value:
            continue
        is_automatic = value == "auto" or (key in _MEASURED_IF_ZERO and value == 0)
        if is_automatic and key not in free_keys:
            config.update_from_flattened_dict({key: stored_value})
        elif key == "train.steps" and value == 0 and config.is_given("train.epochs"):
            continue  # The user asks for a number of epochs, from which the steps follow.
        elif same_recipe and not config.is_given(key):
            restored[key] = stored_value
        elif key in _INITIAL_WEIGHTS:
            note(f"{key} only applies to a new --workdir; this run started from {stored_value!r}.")
            config.update_from_flattened_dict({key: stored_value})
    config.update_from_flattened_dict(restored)
    if restored:
        settings = ", ".join(f"{key}={value!r}" for key, value in sorted(restored.items()))
        say(f"This run keeps the settings that it had: {settings}")


def _is_same_recipe(config: Config, stored: Spec) -> bool:
    """Returns whether the config is the built-in config that the stored run began with.

    Naming a different built-in config counts as setting every key. If either config is not a
    built-in one, the names of their models are compared instead.
    """
    if config.recipe and stored.recipe:
        return stored.recipe in (config.recipe, config.get("fallback"))
    return config.model.name == stored.config.model.name


def refuse_other_settings(
    config: Config, stored: Spec, free_keys: Collection[str], workdir: Location
) -> None:
    """Raises an error that lists the keys that differ from the stored run's, except free keys."""
    stored_values = flatten(stored.config)
    values = flatten(config)
    keys = [key for key in values if key not in free_keys and stored_values.get(key) != values[key]]
    # The likeliest causes come first. Another model or config differs in dozens of keys.
    keys.sort(key=lambda key: (key != "task", key != "model.name", not config.is_given(key), key))
    named = [key for key in keys if config.is_given(key) or key in keys[:_MAX_LISTED]]
    changes = [f"{key} was {stored_values.get(key)!r} and is now {values[key]!r}" for key in named]
    if len(named) < len(keys):
        changes.append(f"and {len(keys) - len(named)} more keys differ")
    if changes and stored.recipe not in ("", config.recipe):
        changes.insert(0, f"it began with the config {stored.recipe}")
    if changes:
        raise _another_run_error(workdir, ", ".join(changes))


def refuse_other_labels(spec: Spec, stored: Spec, is_finished: bool, workdir: Location) -> None:
    """Lets a run continue on changed labels only if it has steps left and the same vocabulary."""
    if stored.labels != spec.labels:
        if is_finished:
            raise InputError(
                f"{workdir} holds a finished run on other labels; choose another --workdir, "
                "or raise train.steps to train it further on these."
            )
        note("The labels have changed since this run last trained.")
    if tokens := sorted(set(stored.vocabulary) ^ set(spec.vocabulary)):
        raise _another_run_error(workdir, f"the labels' vocabulary differs in {tokens[:10]}")


def _another_run_error(workdir: Location, reason: str) -> InputError:
    return InputError(
        f"{workdir} holds another run: {reason}. Choose another --workdir; "
        "--config.init_from can start it from this one's weights."
    )
