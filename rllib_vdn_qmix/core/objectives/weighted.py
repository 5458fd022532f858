"""Weighted QMIX (Rashid et al. 2020)."""

import copy
import enum

import torch
from torch import Tensor, nn

from rllib_vdn_qmix.core.controllers import WeightingController
from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.mixers.central import CentralMixer
from rllib_vdn_qmix.core.model import Values
from rllib_vdn_qmix.core.objectives.base import Fit, Objective
from rllib_vdn_qmix.core.objectives.misranking import MisrankingDetector, find_greedy_rows
from rllib_vdn_qmix.core.options import ModelOptions, ReturnOptions
from rllib_vdn_qmix.core.progress import Controller, Progress


class Phase(enum.Enum):
    """A constant `alpha` starts in the last phase. A `WeightingController` passes through all."""

    # Q* is frozen, and Q_tot has QMIX's loss and targets.
    UNWEIGHTED = enum.auto()
    # Q* is fitted to those targets too, until misranking is confirmed and Q* has caught up.
    WARM_UP = enum.auto()
    # Q* gives the targets, and Q_tot has the weighted loss.
    WEIGHTED = enum.auto()


class Weighted(Objective):
    """The central networks are Q*. Q_tot is fitted most closely where it must not be too low.

    The paper shows that the agents find Q*'s best joint action if alpha is small enough. Under a
    `WeightingController`, Q* tells when it is not. From then on the greedy action weighs in full,
    as under the central weighting: else a tiny alpha lets agents aim at different optima.

    Attributes:
        online_target: The target network of Q_tot, which gives the targets until Q* does.
        warm_up_updates: The updates that Q* still needs before it gives the targets.
        alpha_share: The current alpha, as a fraction of the controller's `initial_alpha`.
        stuck_updates: The updates in which Q* showed regret minus those in which it did not.
    """

    reads = ("weighting", "alpha", "central_embed_dim")
    central_mixer = CentralMixer
    central: Values
    warm_up_updates: Tensor
    has_started_weighting: Tensor
    alpha_share: Tensor
    stuck_updates: Tensor

    def __init__(self, dims: TeamDims, options: ModelOptions) -> None:
        super().__init__(dims, options)
        self.online_target = copy.deepcopy(self.online).requires_grad_(False).eval()
        self.detector = MisrankingDetector()
        self.register_buffer("warm_up_updates", torch.zeros(()))
        self.register_buffer("has_started_weighting", torch.zeros(()))
        self.register_buffer("alpha_share", torch.ones(()))
        self.register_buffer("stuck_updates", torch.zeros(()))
        self.phase = Phase.WEIGHTED
        self._central_parameters = [p for p in self.central.parameters() if p.requires_grad]

    def update_phase(self, options: ReturnOptions) -> bool:
        if not isinstance(options.alpha, WeightingController):
            self.detector.set_confirmed()
            self.warm_up_updates.zero_()
        previous_phase = self.phase
        if self.detector.is_confirmed and self.warm_up_updates < 1:
            self.phase = Phase.WEIGHTED
            self._start_weighting(options)
        else:
            self.phase = Phase.WARM_UP if self.detector.is_suspected else Phase.UNWEIGHTED
        if self.phase is previous_phase:
            return False
        for parameter in self._central_parameters:
            parameter.requires_grad_(self.phase is not Phase.UNWEIGHTED)
        return True

    def own_progress(self, progress: Progress, steps: float | None = None) -> Progress:
        is_weighted = self.phase is Phase.WEIGHTED
        return super().own_progress(progress, steps)._replace(is_weighted=is_weighted)

    def get_trained_central(self) -> Values | None:
        return None if self.phase is Phase.UNWEIGHTED else self.central

    def get_bootstrap_network(self) -> Values:
        return self.target if self.phase is Phase.WEIGHTED else self.online_target

    def get_target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        pairs = super().get_target_pairs()
        if self.phase is not Phase.WEIGHTED:
            pairs.append((self.online_target, self.online))
        if self.phase is Phase.UNWEIGHTED:
            pairs.remove((self.target, self.central))
        return pairs

    def get_controller_value(self, controller: Controller, progress: Progress) -> float:
        if isinstance(controller, WeightingController) and self.phase is Phase.WEIGHTED:
            return controller.initial_alpha * self.alpha_share.item()
        return super().get_controller_value(controller, progress)

    def losses(self, fit: Fit) -> dict[str, Tensor]:
        error = fit.taken - fit.targets
        zero = error.new_zeros(())
        results = {"central_loss": zero, "regret": zero}
        alpha = fit.options.alpha
        if self.phase is not Phase.WEIGHTED and isinstance(alpha, WeightingController):
            results |= self.detector.compute_statistics(fit, self.online, alpha)
        if self.phase is not Phase.UNWEIGHTED:
            results["central_loss"] = fit.loss((fit.central - fit.targets).square())
            results["regret"] = fit.loss((fit.central.detach() - fit.best).relu().square())
        weights = self._compute_weights(fit, error)
        weighted_loss = fit.loss(weights * error.square())
        return results | {
            "weight_mean": fit.mean(weights),
            "weighted_loss": weighted_loss,
            "total_loss": weighted_loss + results["central_loss"],
        }

    def after_update(self, results: dict[str, Tensor], options: ReturnOptions) -> None:
        super().after_update(results, options)
        controller = options.alpha
        if not isinstance(controller, WeightingController):
            return
        if self.phase is Phase.UNWEIGHTED:
            self.detector.update_scores(results, controller, trains_central=False)
            self.warm_up_updates.add_(controller.warm_up_fraction)
        elif self.phase is Phase.WARM_UP:
            self.detector.update_scores(results, controller, trains_central=True)
            self.warm_up_updates.sub_(1)
        else:
            self._adapt_alpha(results, controller)

    def _start_weighting(self, options: ReturnOptions) -> None:
        """A few outliers are memorized instead of generalized, so optimism must produce more."""
        is_due = self.detector.has_outliers and not self.has_started_weighting
        if is_due and self.online.mixer and isinstance(options.alpha, WeightingController):
            self.online.mixer.add_to_output_bias(options.alpha.optimism)
        self.has_started_weighting.fill_(1)

    def _adapt_alpha(self, results: dict[str, Tensor], controller: WeightingController) -> None:
        delay = controller.decay_delay_updates
        is_stuck = results["regret"] > controller.regret_ratio * results["central_loss"]
        self.stuck_updates.add_(2 * is_stuck - 1).clamp_(0, delay)
        is_noisy = results["central_loss"] > results["weighted_loss"]
        factor = torch.where(is_noisy, controller.growth, 1)
        factor = torch.where(self.stuck_updates == delay, controller.decay, factor)
        self.alpha_share.mul_(factor).clamp_(
            controller.min_alpha / controller.initial_alpha,
            controller.max_alpha / controller.initial_alpha,
        )

    def _compute_weights(self, fit: Fit, error: Tensor) -> Tensor:
        if self.phase is not Phase.WEIGHTED:
            return torch.ones_like(error)
        central = find_greedy_rows(fit) | (fit.targets > fit.best)
        important = error < 0 if self.options.weighting == "optimistic" else central
        alpha = fit.options.alpha
        if not isinstance(alpha, WeightingController):
            return torch.where(important, 1, alpha)
        important = torch.where(self.alpha_share < 1, central, important)
        return torch.where(important, 1, alpha.initial_alpha * self.alpha_share)
