"""Converts between pytrees and their stored form, and selects parts of a model's variables.

The stored form is a dictionary of arrays with names such as "params/encoder/fc/kernel".
"""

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
    """Returns the tree's leaves, unchanged, by their slash-separated paths."""
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def to_named(tree: PyTree) -> NamedArrays:
    """Returns the tree's leaves as contiguous NumPy arrays, by their slash-separated paths."""
    return {name: np.asarray(leaf, order="C") for name, leaf in named_leaves(tree).items()}


def from_named(named: Mapping[str, np.ndarray], like: PyTree) -> PyTree:
    """Returns a tree that has the structure of `like`, with the named arrays as its leaves."""
    return jax.tree.map_with_path(lambda path, _: named[_name(path)], like)


def checksum(named: NamedArrays) -> int:
    """Returns a CRC-32 of the arrays' bytes, taken in the order of their names."""
    total = 0
    for name in sorted(named):
        total = zlib.crc32(named[name].tobytes(), total)
    return total


def nest(named: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Returns the named arrays as nested dictionaries."""
    return traverse_util.unflatten_dict(dict(named), sep="/")


def get_part(variables: PyTree, name: str) -> PyTree:
    """Returns the variables of one part of a model, such as "encoder", "decoder" or "locator"."""
    return {collection: parts[name] for collection, parts in variables.items() if name in parts}


def join_parts(**parts: PyTree) -> PyTree:
    """Combines the variables of named parts into a model's. This is the inverse of `get_part`."""
    collections = {collection for variables in parts.values() for collection in variables}
    return {
        collection: {
            name: variables[collection]
            for name, variables in parts.items()
            if collection in variables
        }
        for collection in collections
    }


def with_updates(variables: PyTree, changes: PyTree) -> PyTree:
    """Returns the variables with each collection's top-level entries updated from `changes`."""
    return {
        collection: parts | changes.get(collection, {}) for collection, parts in variables.items()
    }
