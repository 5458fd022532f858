"""Importance weights for independent learners (Foerster et al. 2017)."""

import torch
from torch import Tensor, nn

_RATIO_LIMITS = (0.01, 2.0)
_MEAN_OVER_UPDATES = 100


class Importance(nn.Module):
    """Weighs an agent's error by how well the others' recorded actions fit their policies now."""

    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.ones(()))

    def forward(self, ratios: Tensor) -> Tensor:
        """Weights [R, N], yet to be divided by `mean`, from each probability now over then."""
        logs = ratios.clamp(min=1e-30).log()
        others = (logs.sum(1, keepdim=True) - logs).exp().clamp(*_RATIO_LIMITS)
        return others ** (1 / max(ratios.shape[1] - 1, 1))

    def observe(self, batch_mean: Tensor) -> None:
        self.mean += (batch_mean - self.mean) / _MEAN_OVER_UPDATES
