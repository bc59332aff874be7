"""`init_from`: starts a run from the weights of another model, wherever they fit."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import PyTree

from cond_attention.engine.predictor import Predictor
from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays, from_named, named_leaves, to_named


def warm_start(
    predictor: Callable[[Spec], Predictor],
    spec: Spec,
    variables: PyTree,
    theirs: Spec,
    stored: NamedArrays,
) -> PyTree:
    """Returns the variables, with each one that fits replaced by the stored model's."""
    source, fresh, tokens = spec.config.init_from, to_named(variables), spec.vocabulary
    fitting = {k: v for k, v in stored.items() if k in fresh and v.shape == fresh[k].shape}
    if tokens != theirs.vocabulary:
        for name, growth in _growth(predictor, spec, fresh).items():
            fitting.pop(name, None)
            if name in stored:
                matched = _by_token(fresh[name], tokens, stored[name], theirs.vocabulary, growth)
                fitting |= {} if matched is None else {name: matched}
    if not fitting:
        raise InputError(f"init_from: no weight of {source} fits this model; use the same model.*.")
    begun = set(map(_part, fitting))
    left = {name if _part(name) in begun else _part(name) for name in fresh.keys() - fitting.keys()}
    rest = ", ".join(sorted(left)) or "none"
    say(f"Loaded {len(fitting)} of {len(fresh)} arrays from {source}. Not loaded: {rest}")
    if new := set(tokens) - set(theirs.vocabulary):
        note(f"{len(new)} tokens are new to {source}; {len(tokens) - len(new)} keep their weights.")
    return from_named(fresh | fitting, like=variables)


def _part(name: str) -> str:
    return "/".join(name.split("/")[:2])


def _growth(predictor: Callable[[Spec], Predictor], spec: Spec, arrays: NamedArrays) -> NamedArrays:
    """What one more token adds to the shape of each array that has entries for tokens."""
    larger = predictor(spec._replace(vocabulary=[*spec.vocabulary, ""]))
    shapes = named_leaves(jax.eval_shape(larger.initial_variables, jax.random.key(0)))
    added = {k: np.subtract(x.shape, arrays[k].shape) for k, x in shapes.items() if k in arrays}
    return {name: growth for name, growth in added.items() if growth.any()}


def _by_token(
    new: np.ndarray, ours: Sequence[str], old: np.ndarray, theirs: Sequence[str], growth: np.ndarray
) -> np.ndarray | None:
    """`new`, with the old entries of shared tokens and of the classes after them, as the blank.

    An axis may hold all the classes several times over, as for each position. None if unclear.
    """
    axis, times = growth.argmax(), growth.max()
    classes, odd = divmod(new.shape[axis], times)
    extra, shape = classes - len(ours), list(new.shape)
    shape[axis] = times * (len(theirs) + extra)
    if odd or extra < 0 or growth.sum() != times or list(old.shape) != shape:
        return None
    ids = {token: index for index, token in enumerate([*theirs, *range(extra)])}
    pairs = {i: ids[token] for i, token in enumerate([*ours, *range(extra)]) if token in ids}
    target, origin = (x.swapaxes(axis, -1) for x in (new, old))
    merged, origin = (x.reshape(*x.shape[:-1], times, -1).copy() for x in (target, origin))
    merged[..., list(pairs)] = origin[..., list(pairs.values())]
    return merged.reshape(target.shape).swapaxes(axis, -1)
