"""What models build their own loss terms from."""

import jax
from jaxtyping import Array, Bool, Float

from cond_attention.layers.shapes import Scalar


def masked_mean(values: Float[Array, "*n"], mask: Bool[Array, "*n"], axis: str | None) -> Scalar:
    """Averaged over the replicas, this is the mean of the whole batch, however padding falls."""
    return values.sum(where=mask) / mean_count(mask, axis)


def mean_count(mask: Bool[Array, "*any"], axis: str | None) -> Scalar:
    return mask.sum() if axis is None else jax.lax.pmean(mask.sum(), axis)


def doubly_stochastic(
    maps: Float[Array, "batch n time h w"], mask: Bool[Array, "batch n time"], axis: str | None
) -> Scalar:
    """He et al.'s eq. 3.9, as their code reduces it: half the mean over places, not their sum."""
    looks = (maps * mask[..., None, None]).sum(axis=2)
    return masked_mean(0.5 * ((1 - looks) ** 2).mean(axis=(-2, -1)), mask[..., 0], axis)


def reinforce(log_p: Float[Array, "*any"], cost: Float[Array, "*any"]) -> Float[Array, "*any"]:
    """Zero, with a gradient whose mean is that of the expected cost of the sampled choices."""
    return jax.lax.stop_gradient(cost) * (log_p - jax.lax.stop_gradient(log_p))
