"""The hard attention captioner of Xu et al. 2015, "Show, Attend and Tell"."""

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
    """The captioner of "Show, Attend and Tell" (Xu et al. 2015), with hard attention.

    The network is that of `SoftAttention`. In training, a random fraction of the images attend to
    one sampled spatial position at each step, and the attention learns by REINFORCE. The other
    images use the expected features, as soft attention does, and so does decoding.

    `losses` adds the policy loss and an entropy bonus. It also updates the REINFORCE baseline, a
    running mean of the cross entropy, so the collection "running" must be mutable.
    """

    sample_rate: float = 0.5  # Fraction of training images that use hard, not soft, attention.
    reinforce: float = 0.1  # Weight of the policy loss.
    entropy: float = 0.002  # Weight of the entropy bonus.

    def start(self, features: Features, train: bool) -> tuple[PyTree, PyTree]:
        memory, state = super().start(features, train)
        if self.is_initializing():
            self.put_variable("running", "error", jnp.zeros(()))
        if train:
            draws = jax.random.uniform(self.make_rng("dropout"), (len(features), 1))
            memory["samples"] = draws < self.sample_rate  # Whether each image uses hard attention.
        return memory, state

    def choose(self, memory: PyTree, weights: Weights, train: bool) -> tuple[Weights, PyTree]:
        """Returns one-hot weights at a sampled position, for the images that use hard attention.

        The extras are the sample's log-probability and the attention's entropy. Both are 0 for the
        other images, whose weights are unchanged. Nothing is sampled outside training.
        """
        if not train:
            return weights, None
        log_p = jnp.log(weights + 1e-20)
        positions = jax.random.categorical(self.make_rng("dropout"), log_p)
        one_hot = nn.one_hot(positions, weights.shape[-1])
        is_hard = memory["samples"]
        sample_log_p = is_hard * (one_hot * log_p).sum(axis=-1)
        entropy = is_hard * (-weights * log_p).sum(axis=-1)
        return jnp.where(is_hard[..., None], one_hot, weights), (sample_log_p, entropy)

    def losses(self, unrolled: Unrolled, errors: WordErrors) -> Scalars:
        log_p, entropy = unrolled.extras
        mask = unrolled.mask
        baseline: Array = self.get_variable("running", "error")
        mean = masked_mean(errors, mask, self.axis_name)
        self.put_variable("running", "error", 0.9 * baseline + 0.1 * jax.lax.stop_gradient(mean))
        # The cost of every sample in a caption is that caption's mean cross entropy.
        cost = errors.sum(axis=-1, keepdims=True) / mask.sum(axis=-1, keepdims=True).clip(1)
        policy = reinforce(log_p, cost - baseline)
        return super().losses(unrolled, errors) | {
            "policy": self.reinforce * masked_mean(policy, mask, self.axis_name),
            "entropy": -self.entropy * masked_mean(entropy, mask, self.axis_name),
        }
