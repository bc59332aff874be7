"""Names the workdir of each run of a table by a hash of its settings and data.

A stored run is found by its name alone, so these hashes must not change.
"""

import json
from collections.abc import Mapping

from cond_attention.data.records import digest
from cond_attention.settings.config import Config, flatten, with_changes
from cond_attention.settings.loading import base_config
from cond_attention.settings.models import TASK_KEYS
from cond_attention.settings.overrides import override
from cond_attention.storage.migration import removed_keys
from cond_attention.tables.outcomes import IGNORED_KEYS, DataHashes, run_key

# When format 1 was written, all the models of a task shared one of these sets of keys.
_FORMAT_1_SHARED_KEYS = (
    "widths depths pools first_stride attend hidden scaled positions sweep shared_classifier "
    "cnn_dropout decoder_dropout norm_momentum",
    "hidden dropout lstm_dropout",
)
# These further keys count towards the hash only for the models that have them.
_FORMAT_1_OWN_KEYS = """name temperature local kernel dense batch_norm multi glimpses patch zoom
    sigma reinforce project scaled positions doubly_stochastic bidirectional conditional ngram
    transfer standardise rectify squash word_width attention_width sample_rate entropy attributes
    top spread dimensions"""
# Runs of these models have been stored without the key `model.normalise`.
_NAMED_WITHOUT_NORMALISE = {"nic", "deep_vs", "m_rnn", "sca_cnn", "att_fcn", "emb_glstm"}


def run_name(config: Config, data: DataHashes) -> str:
    """Returns the name of a run's folder: its model, its seed, and a hash of what identifies it."""
    settings, revision, training_data = run_key(config, data)
    if config.model.name in _NAMED_WITHOUT_NORMALISE and not config.model.normalise:
        del settings["model.normalise"]
    key = json.dumps((settings | removed_keys(config), revision, training_data), sort_keys=True)
    return f"{config.model.name}_seed{config.seed}_{digest([key])}"


def format_1_run_name(config: Config, overrides: Mapping[str, str]) -> str:
    """Returns the name under format 1, which hashed the values that differ from the base config."""
    base = base_config(config.task)
    model = config.model
    key_sets = (set(keys.split()) for keys in _FORMAT_1_SHARED_KEYS)
    [shared_keys] = (keys for keys in key_sets if keys <= set(base.model))
    # If the model lacks a shared key, its value comes from the command line, or else from the
    # preset, or else from the base config.
    assigned = {
        f"model.{key}": value for key, value in model.assigned.items() if key in shared_keys
    }
    overridden = with_changes(base, assigned)
    shared_overrides = {
        key: text for key, text in overrides.items() if key.removeprefix("model.") in shared_keys
    }
    override(overridden, shared_overrides)
    own_keys = {key for key in _FORMAT_1_OWN_KEYS.split() if key in model}
    if model.name == "nic" and "squash" in model.keys_at_default():
        own_keys.remove("squash")

    values = {key: value for key, value in flatten(config).items() if not key.startswith("model.")}
    for key in own_keys | shared_keys:
        values[f"model.{key}"] = model.get(key, overridden.model.get(key))
    in_base = {f"model.{key}" for key in (shared_keys | TASK_KEYS) - {"lstm_dropout"}}
    defaults = {
        key: value
        for key, value in flatten(base).items()
        if key in in_base or not key.startswith("model.")
    }
    differing = (
        (key, value)
        for key, value in values.items()
        if defaults.get(key) != value and key not in IGNORED_KEYS
    )
    return f"{model.name}_{digest(differing)}"
