"""Counts the arithmetic of a function from its shapes. XLA's own analysis counts a loop once."""

import math
from collections.abc import Callable
from typing import Any

import jax


def flops(function: Callable[..., Any], *arguments: Any) -> float:
    return _count(jax.make_jaxpr(function)(*arguments))


def _count(jaxpr: Any) -> float:
    """Of the matrix products and convolutions."""
    total = 0.0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            outputs, right = equation.outvars[0].aval.size, equation.invars[1].aval.shape
            if name == "dot_general":
                inner = math.prod(right[axis] for axis in params["dimension_numbers"][0][1])
            else:
                inner = math.prod(right) // right[params["dimension_numbers"].rhs_spec[0]]
            total += 2 * outputs * inner
        inside = (value for value in jax.tree.leaves(params) if hasattr(value, "eqns"))
        total += params.get("length", 1) * sum(map(_count, inside))
    return total
