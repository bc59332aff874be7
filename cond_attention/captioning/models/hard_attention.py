"""Xu et al. 2015: hard attention looks at one sampled place, and learns by REINFORCE."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from cond_attention.captioning.models.decoder import Features, Unrolled, WordErrors
from cond_attention.captioning.models.soft_attention import SoftAttention
from cond_attention.layers.additive import Weights
from cond_attention.layers.losses import masked_mean, reinforce
from cond_attention.layers.shapes import Scalars


class HardAttention(SoftAttention):
    sample_rate: float = 0.5  # The share of images that sample. The others use the expectation.
    reinforce: float = 0.1  # The weight of the policy loss.
    entropy: float = 0.002  # The weight of the entropy bonus.

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        memory, state = super().start(features, train)
        if self.is_initializing():
            self.put_variable("running", "error", jnp.zeros(()))
        if train:
            coins = jax.random.uniform(self.make_rng("dropout"), (len(features), 1))
            memory["samples"] = coins < self.sample_rate
        return memory, state

    def choose(self, memory: PyTree, weights: Weights, train: bool) -> tuple[Weights, PyTree]:
        if not train:
            return weights, None
        log_p = jnp.log(weights + 1e-20)
        places = jax.random.categorical(self.make_rng("dropout"), log_p)
        one = nn.one_hot(places, weights.shape[-1])
        chosen, entropy = (memory["samples"] * (x * log_p).sum(axis=-1) for x in (one, -weights))
        return jnp.where(memory["samples"][..., None], one, weights), (chosen, entropy)

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        (log_p, entropy), mask = unrolled.extras, unrolled.mask
        baseline: Array = self.get_variable("running", "error")
        mean = masked_mean(errors, mask, self.axis_name)
        self.put_variable("running", "error", 0.9 * baseline + 0.1 * jax.lax.stop_gradient(mean))
        cost = errors.sum(axis=-1, keepdims=True) / mask.sum(axis=-1, keepdims=True).clip(1)
        policy = reinforce(log_p, cost - baseline)
        return super().losses(unrolled, errors) | {
            "policy": self.reinforce * masked_mean(policy, mask, self.axis_name),
            "entropy": -self.entropy * masked_mean(entropy, mask, self.axis_name),
        }
