"""Detects relative overgeneralization: a monotonic Q_tot that ranks good joint actions as bad."""

import torch
from torch import Tensor, nn

from rllib_vdn_qmix.core.controllers import WeightingController
from rllib_vdn_qmix.core.heads import by_head
from rllib_vdn_qmix.core.masks import masked
from rllib_vdn_qmix.core.model import Values
from rllib_vdn_qmix.core.objectives.base import Fit

# The prefix of the batch means that `compute_statistics` adds to the loss's results.
_PREFIX = "misranking_"
# Keeps the fourth power of an outlier finite in float32.
_MAX_EXCESS = 1e6


def find_greedy_rows(fit: Fit) -> Tensor:
    """Return [R, 1], true where every present agent took its greedy action."""
    is_greedy = by_head(fit.tensors.actions == fit.greedy).all(2)
    return (is_greedy | ~fit.tensors.present).all(1, keepdim=True)


class MisrankingDetector(nn.Module):
    """Accumulates three tests over the updates, as CUSUM scores that latch at infinity.

    A step's excess is how far its target exceeds both the greedy value of its state and the mean
    greedy value. Noise produces excess whichever action was taken. Misranking produces it only on
    actions that the agents rank low.

    Attributes:
        outlier_score: For rare steps with an extreme excess, on joint actions that Q_tot rates
            extremely low. An equally extreme shortfall on those counts against it.
        suspicion_score: For batches whose excess falls on actions that rank below a uniformly
            random one, or is large relative to the noise of the greedy joint actions. A risky
            action explains that too, so it only starts the training of Q*.
        misfit_score: For batches that Q* fits much better than the monotonic Q_tot does.
        mean_value: The running mean of the greedy value.
        greedy_bias: That of the TD error of greedy joint actions.
        error_variance: That of the squared TD error.
    """

    outlier_score: Tensor
    suspicion_score: Tensor
    misfit_score: Tensor
    mean_value: Tensor
    greedy_bias: Tensor
    error_variance: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("outlier_score", "suspicion_score", "misfit_score"):
            self.register_buffer(name, torch.zeros(()))
        self.register_buffer("mean_value", torch.zeros(()))
        self.register_buffer("greedy_bias", torch.zeros(()))
        self.register_buffer("error_variance", torch.ones(()))

    @property
    def is_confirmed(self) -> bool:
        return bool((self.outlier_score + self.misfit_score).isinf())

    @property
    def is_suspected(self) -> bool:
        return self.is_confirmed or bool(self.suspicion_score.isinf())

    @property
    def has_outliers(self) -> bool:
        return bool(self.outlier_score.isinf())

    def set_confirmed(self) -> None:
        self.misfit_score.fill_(torch.inf)

    @torch.no_grad()
    def compute_statistics(
        self, fit: Fit, online: Values, controller: WeightingController
    ) -> dict[str, Tensor]:
        """Return the batch means that `update_scores` reads. They sum over a batch's pieces."""
        value = fit.tensors.mix(online, fit.values, fit.greedy)
        error = fit.targets - fit.taken
        reference = torch.maximum(value, self.mean_value)
        taken_gap, uniform_gap = _compute_action_gaps(fit)

        limit = controller.outlier_deviations * self.error_variance.sqrt()
        is_rated_low = (value - fit.taken > limit) & (
            taken_gap > controller.gap_ratio * uniform_gap
        )
        excess = (fit.targets - reference - self.greedy_bias).clamp(0, _MAX_EXCESS)
        # A row in which no agent has a choice says nothing about the noise of the others.
        is_greedy = find_greedy_rows(fit) & (uniform_gap > 0)
        terms = {
            "value": value,
            "error_variance": error.square(),
            "high_outliers": is_rated_low & (fit.targets - reference > limit),
            "low_outliers": is_rated_low & (error < -2 * limit),
            "excess": excess.square(),
            # The fourth power lets a few large excesses outweigh all steps' approximation error.
            "taken_gap": excess**4 * taken_gap,
            "uniform_gap": excess**4 * uniform_gap,
            "greedy_fraction": is_greedy,
            "greedy_bias": is_greedy * error,
            "greedy_noise": is_greedy * (error - self.greedy_bias).square(),
        }
        means = torch.where(fit.mask, torch.cat(list(terms.values()), 1), 0).sum(0) / fit.real_steps
        return {_PREFIX + name: mean for name, mean in zip(terms, means, strict=True)}

    def update_scores(
        self, results: dict[str, Tensor], controller: WeightingController, *, trains_central: bool
    ) -> None:
        """Update the scores and the running means from a whole batch's `results`."""
        means = {name.removeprefix(_PREFIX): mean for name, mean in results.items()}
        outliers = means["high_outliers"].sign() - 0.5 * means["low_outliers"].sign()
        _accumulate_score(
            self.outlier_score, outliers - controller.outlier_drift, controller.outlier_threshold
        )

        greedy_fraction = means["greedy_fraction"]
        has_greedy_steps = greedy_fraction >= controller.min_greedy_fraction
        ranks_below_uniform = means["taken_gap"] > controller.gap_ratio * means["uniform_gap"]
        exceeds_noise = (
            means["excess"] * greedy_fraction > controller.regret_ratio * means["greedy_noise"]
        )
        is_suspicious = ranks_below_uniform | (exceeds_noise & has_greedy_steps)
        _accumulate_score(
            self.suspicion_score, 2 * is_suspicious - 1, controller.suspicion_threshold
        )

        if trains_central:
            is_misfit = results["weighted_loss"] > controller.misfit_ratio * results["central_loss"]
            _accumulate_score(self.misfit_score, 2 * is_misfit - 1, controller.misfit_threshold)

        rate = controller.averaging_rate
        bias = torch.where(has_greedy_steps, means["greedy_bias"] / greedy_fraction, 0)
        self.greedy_bias.lerp_(bias, rate)
        self.mean_value.lerp_(means["value"], rate)
        self.error_variance.lerp_(means["error_variance"], rate)


def _compute_action_gaps(fit: Fit) -> tuple[Tensor, Tensor]:
    """Return how far the agents rate the taken and a uniformly random action below their best.

    Both are [R, 1], summed over agents and heads.
    """
    legal = fit.tensors.action_mask
    gaps = torch.where(legal, masked(fit.values, legal).amax(-1, keepdim=True) - fit.values, 0)
    taken_gap = gaps.gather(-1, fit.tensors.actions[..., None])
    uniform_gap = gaps.sum(-1) / legal.sum(-1).clamp(min=1)
    return taken_gap.flatten(1).sum(1, keepdim=True), uniform_gap.flatten(1).sum(1, keepdim=True)


def _accumulate_score(score: Tensor, increment: Tensor, threshold: float) -> None:
    score.add_(increment).clamp_(min=0)
    score.masked_fill_(score >= threshold, torch.inf)
