"""Pytrees as they are stored: arrays by name, such as "params/encoder/fc/kernel"."""

import zlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import PyTree

NamedArrays = dict[str, np.ndarray]


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def named_leaves(tree: PyTree) -> dict[str, Any]:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def to_named(tree: PyTree) -> NamedArrays:
    return {name: np.asarray(leaf, order="C") for name, leaf in named_leaves(tree).items()}


def from_named(named: Mapping[str, np.ndarray], like: PyTree) -> PyTree:
    return jax.tree.map_with_path(lambda path, _: named[_name(path)], like)


def checksum(named: NamedArrays) -> int:
    total = 0
    for name in sorted(named):
        total = zlib.crc32(named[name].tobytes(), total)
    return total


def nest(named: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return traverse_util.unflatten_dict(dict(named), sep="/")


def get_part(variables: PyTree, name: str) -> PyTree:
    """One named part of a model's variables, such as its "encoder", "decoder" or "locator"."""
    return {kind: parts[name] for kind, parts in variables.items() if name in parts}


def join_parts(**parts: PyTree) -> PyTree:
    """The inverse of `get_part`."""
    kinds = {kind for variables in parts.values() for kind in variables}
    return {kind: {n: v[kind] for n, v in parts.items() if kind in v} for kind in kinds}


def with_updates(variables: PyTree, changes: PyTree) -> PyTree:
    return {kind: parts | changes.get(kind, {}) for kind, parts in variables.items()}
