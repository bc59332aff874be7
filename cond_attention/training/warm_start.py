"""`init_from`: starts a run from the weights of another model, wherever they fit."""

from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.runtime.console import say
from cond_attention.storage.models import read_model
from cond_attention.storage.trees import from_named, to_named


def warm_start(variables: PyTree, model: str) -> PyTree:
    _, stored = read_model(model)
    fresh = to_named(variables)
    fitting = {k: v for k, v in stored.items() if k in fresh and v.shape == fresh[k].shape}
    if not fitting:
        raise InputError(f"init_from: no weight of {model} fits this model; use the same model.*.")
    rest = ", ".join(sorted(fresh.keys() - fitting.keys())) or "none"
    say(f"Loaded {len(fitting)} of {len(fresh)} arrays from {model}. Newly initialised: {rest}")
    return from_named(fresh | fitting, like=variables)
