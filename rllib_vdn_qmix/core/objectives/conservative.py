"""Keeps values low for the actions that logs or demonstrations do not take.

This is CFCQL's penalty (Shao et al. 2023), with equal weights for the agents: for each agent in
turn, the log-sum-exp over its own actions, less the value of the advised one. It is taken on the
agents' own values, which is the same as on VDN's sum, and costs no pass through a mixer.
"""

from typing import Any

import torch
from torch import Tensor

from rllib_vdn_qmix.core.heads import by_head
from rllib_vdn_qmix.core.masks import masked

# The penalty opens gaps of a few times this. Wide ones would inflate the values of states wherever
# an agent departs from the advice, and take long to unlearn.
_TEMPERATURE = 0.02
_BETTER_WEIGHT, _WORSE_WEIGHT = 1.8, 0.2


def conservative_loss(fit: Any) -> Tensor:
    """From an objective's `Fit`.

    Logs cannot show that another action was better. But a step counts more if its return beat the
    team's estimate, so the team takes after the better part of its logs (CRR, Wang et al. 2020).
    """
    tensors = fit.tensors
    advice = tensors.arrays["advice"].long()
    each = conservative_penalty(fit.values, action_mask=tensors.action_mask, advice=advice)
    each = each.mean(1, keepdim=True) if fit.taken.shape[1] == 1 else each
    if fit.progress.guidance is None:
        each = each * torch.where(fit.targets > fit.taken.detach(), _BETTER_WEIGHT, _WORSE_WEIGHT)
    return fit.loss(each)


def conservative_penalty(values: Tensor, *, action_mask: Tensor, advice: Tensor) -> Tensor:
    """[R, N] from the agents' `values`; 0 where the `advice` is -1."""
    highest = _TEMPERATURE * torch.logsumexp(masked(values, action_mask) / _TEMPERATURE, -1)
    advised = values.gather(-1, advice.clamp(min=0)[..., None])[..., 0]
    return by_head(torch.where(advice >= 0, highest - advised, 0)).sum(2)
