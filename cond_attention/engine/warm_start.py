"""Implements `init_from`, which starts a run from those weights of another model that fit."""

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
    stored_spec: Spec,
    stored: NamedArrays,
) -> PyTree:
    """Returns the variables, with each array replaced by the stored model's if that fits.

    An array fits if it has the same name and shape. If the vocabularies differ, the arrays that
    have an entry for each token are matched token by token.
    """
    source = spec.config.init_from
    fresh = to_named(variables)
    tokens = spec.vocabulary
    loaded = {
        name: array
        for name, array in stored.items()
        if name in fresh and array.shape == fresh[name].shape
    }
    if tokens != stored_spec.vocabulary:
        for name, growth in _growth_per_token(predictor, spec, fresh).items():
            loaded.pop(name, None)
            if name in stored:
                matched = _copy_by_token(
                    fresh[name], tokens, stored[name], stored_spec.vocabulary, growth
                )
                if matched is not None:
                    loaded[name] = matched
    if not loaded:
        raise InputError(f"init_from: no weight of {source} fits this model; use the same model.*.")
    # The message names a whole part if none of its arrays was loaded, and otherwise each array.
    loaded_parts = set(map(_part, loaded))
    not_loaded = {
        name if _part(name) in loaded_parts else _part(name)
        for name in fresh.keys() - loaded.keys()
    }
    not_loaded_text = ", ".join(sorted(not_loaded)) or "none"
    say(f"Loaded {len(loaded)} of {len(fresh)} arrays from {source}. Not loaded: {not_loaded_text}")
    if new_tokens := set(tokens) - set(stored_spec.vocabulary):
        note(
            f"{len(new_tokens)} tokens are new to {source}; "
            f"{len(tokens) - len(new_tokens)} keep their weights."
        )
    return from_named(fresh | loaded, like=variables)


def _part(name: str) -> str:
    """Returns the collection and top-level group of an array's name, such as "params/encoder"."""
    return "/".join(name.split("/")[:2])


def _growth_per_token(
    predictor: Callable[[Spec], Predictor], spec: Spec, arrays: NamedArrays
) -> NamedArrays:
    """Returns how much one more token adds to each axis, for each array whose shape it changes."""
    larger = predictor(spec._replace(vocabulary=[*spec.vocabulary, ""]))
    shapes = named_leaves(jax.eval_shape(larger.initial_variables, jax.random.key(0)))
    added = {
        name: np.subtract(leaf.shape, arrays[name].shape)
        for name, leaf in shapes.items()
        if name in arrays
    }
    return {name: growth for name, growth in added.items() if growth.any()}


def _copy_by_token(
    new: np.ndarray,
    new_tokens: Sequence[str],
    old: np.ndarray,
    old_tokens: Sequence[str],
    growth: np.ndarray,
) -> np.ndarray | None:
    """Returns `new` with the entries of the tokens in both vocabularies copied from `old`.

    The entries of any extra classes after the tokens, such as the blank, are copied too. The class
    axis may repeat all the classes several times, for example once for each output position.
    Returns None if the shapes do not match that layout.
    """
    axis = growth.argmax()
    repeats = growth.max()
    num_classes, remainder = divmod(new.shape[axis], repeats)
    extra_classes = num_classes - len(new_tokens)
    expected_old_shape = list(new.shape)
    expected_old_shape[axis] = repeats * (len(old_tokens) + extra_classes)
    if (
        remainder
        or extra_classes < 0
        or growth.sum() != repeats
        or list(old.shape) != expected_old_shape
    ):
        return None
    # The extra classes have no token, so integers stand for them.
    old_ids = {token: index for index, token in enumerate([*old_tokens, *range(extra_classes)])}
    old_id_by_new_id = {
        new_id: old_ids[token]
        for new_id, token in enumerate([*new_tokens, *range(extra_classes)])
        if token in old_ids
    }
    target, source = (x.swapaxes(axis, -1) for x in (new, old))
    merged, source = (x.reshape(*x.shape[:-1], repeats, -1).copy() for x in (target, source))
    merged[..., list(old_id_by_new_id)] = source[..., list(old_id_by_new_id.values())]
    return merged.reshape(target.shape).swapaxes(axis, -1)
