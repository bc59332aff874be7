"""The functions from which models build their own loss terms."""

import jax
from jaxtyping import Array, Bool, Float

from cond_attention.layers.shapes import Scalar


def masked_mean(values: Float[Array, "*n"], mask: Bool[Array, "*n"], axis: str | None) -> Scalar:
    """Returns this replica's part of the mean of the values where `mask` is true.

    The average of the results over the replicas on `axis` is the mean of the whole batch, however
    the padding is distributed among them.
    """
    return values.sum(where=mask) / mean_count(mask, axis)


def mean_count(mask: Bool[Array, "*any"], axis: str | None) -> Scalar:
    """Returns the number of true entries in the mask, averaged over the replicas on `axis`."""
    return mask.sum() if axis is None else jax.lax.pmean(mask.sum(), axis)


def doubly_stochastic(
    maps: Float[Array, "batch n time h w"], mask: Bool[Array, "batch n time"], axis: str | None
) -> Scalar:
    """Penalises positions whose attention does not sum to 1 over time (He et al., eq. 3.9).

    As in the authors' code, the penalty is half the mean over the spatial positions, not their sum.
    """
    total_attention = (maps * mask[..., None, None]).sum(axis=2)
    return masked_mean(0.5 * ((1 - total_attention) ** 2).mean(axis=(-2, -1)), mask[..., 0], axis)


def reinforce(log_p: Float[Array, "*any"], cost: Float[Array, "*any"]) -> Float[Array, "*any"]:
    """Returns the REINFORCE surrogate loss for choices sampled with log-probability `log_p`.

    Its value is zero. Its gradient is an unbiased estimate of the gradient of the expected cost.
    """
    return jax.lax.stop_gradient(cost) * (log_p - jax.lax.stop_gradient(log_p))
