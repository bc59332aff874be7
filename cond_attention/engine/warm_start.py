"""`init_from`: starts a run from the weights of another model, wherever they fit."""

from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import Named, from_named, to_named


def warm_start(variables: PyTree, spec: Spec, theirs: Spec, stored: Named) -> PyTree:
    source, fresh = spec.config.init_from, to_named(variables)
    fitting = {k: v for k, v in stored.items() if k in fresh and v.shape == fresh[k].shape}
    if not fitting:
        raise InputError(f"init_from: no weight of {source} fits this model; use the same model.*.")
    rest = ", ".join(sorted(fresh.keys() - fitting.keys())) or "none"
    say(f"Loaded {len(fitting)} of {len(fresh)} arrays from {source}. Not loaded: {rest}")
    if new := set(spec.vocabulary) - set(theirs.vocabulary):
        note(f"{len(new)} tokens are new to {source}.")
    return from_named(fresh | fitting, like=variables)
