"""The best action, or with the chance epsilon any legal one."""

import numpy as np
from torch import Tensor

from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.core.explorers.holding import Noise
from rllib_vdn_qmix.core.masks import best_legal
from rllib_vdn_qmix.core.progress import Progress, value_at


class EpsilonGreedy(Explorer):
    reads = ("epsilon",)

    def amount(self, progress: Progress) -> float:
        return value_at(self.options.epsilon, progress)

    def scores(self, values: np.ndarray, progress: Progress, rng: Noise) -> np.ndarray:
        if not (epsilon := self.amount(progress)):
            return values
        explores = rng.random((*values.shape[:-1], 1)) < epsilon
        return np.where(explores, rng.random(values.shape), values)

    def probabilities(
        self,
        actions: Tensor,
        *,
        values: Tensor,
        action_mask: Tensor,
        progress: Progress,
    ) -> Tensor:
        epsilon, is_best = self.amount(progress), actions == best_legal(values, action_mask)
        return epsilon / action_mask.sum(-1).clip(1) + (1 - epsilon) * is_best
