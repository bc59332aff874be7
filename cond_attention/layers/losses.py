"""The score-function estimator of DRAM and of hard attention."""

import jax
from jaxtyping import Array, Float


def reinforce(log_p: Float[Array, "*any"], cost: Float[Array, "*any"]) -> Float[Array, "*any"]:
    """Zero, with a gradient whose mean is that of the expected cost of the sampled choices."""
    return jax.lax.stop_gradient(cost) * (log_p - jax.lax.stop_gradient(log_p))
