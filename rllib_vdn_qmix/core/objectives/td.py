"""The squared TD error of independent learners, VDN, QMIX and QPLEX."""

import torch
from torch import Tensor

from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.objectives.base import Fit, Objective
from rllib_vdn_qmix.core.objectives.importance import Importance
from rllib_vdn_qmix.core.options import ModelOptions, ReturnOptions


class TemporalDifference(Objective):
    def __init__(self, dims: TeamDims, options: ModelOptions) -> None:
        super().__init__(dims, options)
        self.importance = Importance() if options.importance_weights else None

    def losses(self, fit: Fit) -> dict[str, Tensor]:
        squares = (fit.taken - fit.targets).square()
        if self.importance is None:
            return {"total_loss": fit.loss(squares)}
        tensors = fit.tensors
        now = fit.explorer.agent_probabilities(
            tensors.actions,
            values=fit.values.detach(),
            action_mask=tensors.action_mask,
            progress=fit.progress,
        )
        then = tensors.arrays["action_probs"]
        weights = self.importance(torch.where(then > 0, now / then, 1).float())
        loss = fit.loss(weights * squares) / self.importance.mean
        return {"weight_mean": fit.mean(weights), "total_loss": loss}

    def after_update(self, results: dict[str, Tensor], options: ReturnOptions) -> None:
        super().after_update(results, options)
        if self.importance:
            self.importance.observe(results["weight_mean"])
