"""How closely a team is held to its demonstrations: until it does as well without."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rllib_vdn_qmix.training.rollout import Rollout

FIRST_WEIGHT, _LEAST_WEIGHT = 100.0, 0.02
_PERIOD_STEPS, _LONGEST_PERIOD_STEPS, _LEAST_EPISODES = 2000, 30_000, 4
# So that no team is held for ever, the most that the weight may be sinks from then on.
_PATIENT_STEPS, _HALVING_STEPS = 50_000, 25_000
# A lead within this share of the returns' spread is none, however many episodes show it.
_LEVEL_SHARE = 0.1
# For a team that does worse than the demonstrations, as well, and better.
_TIGHTER, _LOOSER, _MUCH_LOOSER = 3, 0.5, 0.1


@dataclass
class Guidance:
    """Compares the returns of the two in each period of play. Both explore alike.

    Attributes:
        weight: Of the conservative loss. Once it is 0, it stays so.
    """

    weight: float = FIRST_WEIGHT
    age: int = 0
    steps: int = 0
    own: list[float] = field(default_factory=list)
    demonstrated: list[float] = field(default_factory=list)

    def add(self, rollouts: Sequence[Rollout]) -> None:
        if not self.weight:
            return
        for rollout in rollouts:
            self.steps += rollout.steps
            self.own += [float(outcome.returns.sum()) for outcome in rollout.outcomes]
            self.demonstrated += [float(outcome.returns.sum()) for outcome in rollout.demonstrated]
        is_known = min(len(self.own), len(self.demonstrated)) >= _LEAST_EPISODES
        if self.steps >= (_PERIOD_STEPS if is_known else _LONGEST_PERIOD_STEPS):
            self.age += self.steps
            most = FIRST_WEIGHT * 0.5 ** max(0, (self.age - _PATIENT_STEPS) / _HALVING_STEPS)
            weight = min(most, self.weight * (self._factor() if is_known else _MUCH_LOOSER))
            self.weight = weight if weight >= _LEAST_WEIGHT else 0
            self.steps, self.own, self.demonstrated = 0, [], []

    def _factor(self) -> float:
        """A lead counts if it is larger than its standard error."""
        lead = np.mean(self.own) - np.mean(self.demonstrated)
        error = math.sqrt(sum(np.var(side) / len(side) for side in (self.own, self.demonstrated)))
        error = max(error, _LEVEL_SHARE * float(np.std(self.own + self.demonstrated)))
        return _TIGHTER if lead < -error else _MUCH_LOOSER if lead > error else _LOOSER
