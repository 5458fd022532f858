"""Option values that adapt during a run. Each dataclass holds all of one controller's constants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rllib_vdn_qmix.core.progress import Controller, Progress, value_at


@dataclass(frozen=True, kw_only=True)
class EpisodeLengthController(Controller):
    """Interpolates `values` over the mean episode length, at the lengths `episode_steps`.

    WQMIX's weighted phase uses the first value at any length: its targets come from other networks
    than those that select the actions, so errors do not accumulate over an episode.
    """

    episode_steps: Sequence[float]
    values: Sequence[float]

    def get_value(self, progress: Progress) -> float:
        if progress.is_weighted:
            return self.values[0]
        return float(np.interp(progress.episode_steps, self.episode_steps, self.values))


@dataclass(frozen=True, kw_only=True)
class EpsilonController(Controller):
    """Anneals epsilon from 1 to a final value that is higher while rewards are sparse.

    Attributes:
        max_final_epsilon: The final value before any step has had a reward.
        min_final_epsilon: The final value after `rewarded_steps` steps have had one.
        upper_bound: A schedule that limits epsilon.
    """

    min_final_epsilon: float
    max_final_epsilon: float = 0.3
    rewarded_steps: int = 150
    anneal_steps: int = 20_000
    upper_bound: float | Sequence[Sequence[float]] = 1.0

    def get_value(self, progress: Progress) -> float:
        final_epsilon = np.interp(
            progress.rewarded_steps,
            [0, self.rewarded_steps],
            [self.max_final_epsilon, self.min_final_epsilon],
        )
        epsilon = value_at([[0, 1.0], [self.anneal_steps, float(final_epsilon)]], progress)
        return min(epsilon, value_at(self.upper_bound, progress))


@dataclass(frozen=True, kw_only=True)
class ImitationWeightController(Controller):
    """Returns the weight that `training.guidance` derives from the demonstrations' returns."""

    def get_value(self, progress: Progress) -> float:
        return progress.guidance or 0.0


@dataclass(frozen=True, kw_only=True)
class SequenceLengthController(Controller):
    """Keeps episodes whole if their mean length is at most `max_steps`, and splits longer ones.

    Attributes:
        short_steps: The sequence length in most envs. Short sequences decorrelate a batch.
        long_steps: The length in one env of `long_env_period`, which trains long-term memory.
    """

    short_steps: int
    long_steps: int
    max_steps: int = 128
    long_env_period: int = 4

    def get_value(self, progress: Progress) -> int:
        return self.max_steps if progress.episode_steps <= self.max_steps else self.short_steps

    def limit_to(self, steps: int) -> Self:
        """Return a copy in which no length exceeds `steps`."""
        names = ("short_steps", "long_steps", "max_steps")
        return replace(self, **{name: min(getattr(self, name), steps) for name in names})


@dataclass(frozen=True, kw_only=True)
class WeightingController(Controller):
    """Sets WQMIX's alpha: 1 until Q_tot misranks joint actions, then from `initial_alpha` on.

    Its state is in the buffers of the loss, which gives the current value.

    Attributes:
        outlier_deviations: The size of an outlier, in standard deviations of the TD error.
        outlier_drift: The fraction of batches that may have an outlier by chance.
        outlier_threshold: With the next two, where a score of the `MisrankingDetector` latches.
        gap_ratio: How many times a uniformly random action's gap counts as a low rank.
        regret_ratio: How many times the squared TD error a squared excess or regret must be.
        misfit_ratio: How many times the loss of Q* the loss of Q_tot must be.
        min_greedy_fraction: The greedy steps that a batch needs for an estimate of their noise.
        averaging_rate: The rate per update of the detector's running means.
        warm_up_fraction: The updates that Q* needs before it gives targets, relative to those
            before its first.
        optimism: What is added to Q_tot, in the networks' units, if outliers start the weighting.
            Frequent actions lose it first, so the agents try the rare ones again.
        decay_delay_updates: For how long Q* must show regret before alpha decays.
        decay: The factor on alpha in each update from then on, down to `min_alpha`.
        growth: The factor on alpha, up to `max_alpha`, in each other update in which the loss of Q*
            exceeds the weighted loss. The weighting then favors mostly noise.
    """

    initial_alpha: float = 0.01
    min_alpha: float = 1e-4
    max_alpha: float = 0.5
    outlier_deviations: float = 3
    outlier_drift: float = 0.02
    outlier_threshold: float = 6
    suspicion_threshold: float = 15
    misfit_threshold: float = 5
    gap_ratio: float = 1.3
    regret_ratio: float = 2
    misfit_ratio: float = 1.5
    min_greedy_fraction: float = 0.05
    averaging_rate: float = 0.2
    warm_up_fraction: float = 0.1
    optimism: float = 20
    decay_delay_updates: int = 50
    decay: float = 0.95
    growth: float = 1.004

    def get_value(self, progress: Progress) -> float:
        return 1.0


CONTROLLERS: dict[str, type[Controller]] = {
    "episode_length": EpisodeLengthController,
    "epsilon": EpsilonController,
    "imitation_weight": ImitationWeightController,
    "sequence_length": SequenceLengthController,
    "weighting": WeightingController,
}
