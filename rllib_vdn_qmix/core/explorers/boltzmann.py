"""Boltzmann exploration: a softmax over the legal actions' values."""

import numpy as np
from torch import Tensor

from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.core.explorers.holding import Noise
from rllib_vdn_qmix.core.masks import masked
from rllib_vdn_qmix.core.progress import Progress, value_at


class Boltzmann(Explorer):
    reads = ("temperature",)

    def amount(self, progress: Progress) -> float:
        return value_at(self.options.temperature, progress)

    def scores(self, values: np.ndarray, progress: Progress, rng: Noise) -> np.ndarray:
        """The highest of any set of these scores is a draw from that set's softmax."""
        return values + self.amount(progress) * rng.gumbel(size=values.shape)

    def probabilities(
        self,
        actions: Tensor,
        *,
        values: Tensor,
        action_mask: Tensor,
        progress: Progress,
    ) -> Tensor:
        logits = values.double() / self.amount(progress)
        own = logits.gather(-1, actions[..., None])[..., 0]
        return (own - masked(logits, action_mask).logsumexp(-1)).clamp(max=0).exp()
