"""Counts a function's floating-point operations from the shapes in its jaxpr.

XLA's own cost analysis is not used, because it counts the body of a loop only once.
"""

import math
from collections.abc import Callable
from typing import Any

import jax


def flops(function: Callable[..., Any], *arguments: Any) -> float:
    """Returns the FLOPs of the matrix multiplications and convolutions in one call."""
    return _count(jax.make_jaxpr(function)(*arguments))


def _count(jaxpr: Any) -> float:
    """Returns the FLOPs of a jaxpr, including those of the jaxprs nested in it."""
    total = 0.0
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        params = equation.params
        if name in ("dot_general", "conv_general_dilated"):
            output_size = equation.outvars[0].aval.size
            rhs_shape = equation.invars[1].aval.shape
            if name == "dot_general":
                contracted_size = math.prod(
                    rhs_shape[axis] for axis in params["dimension_numbers"][0][1]
                )
            else:
                contracted_size = (
                    math.prod(rhs_shape) // rhs_shape[params["dimension_numbers"].rhs_spec[0]]
                )
            total += 2 * output_size * contracted_size
        nested = (value for value in jax.tree.leaves(params) if hasattr(value, "eqns"))
        # The body of a scan runs `length` times.
        total += params.get("length", 1) * sum(map(_count, nested))
    return total
