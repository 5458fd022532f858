"""What a user should hear of, though training goes on: failures, and stray numbers."""

import logging
from collections.abc import Sequence

from rllib_vdn_qmix.core.optim.scaling import HELD_ROUNDS
from rllib_vdn_qmix.training.rollout import Peak, Rollout

logger = logging.getLogger(__name__)

NOTICES = "notices"
_STRAY_RATIO, _DIVERGED_RATIO = 1000, 2


class Notices:
    """Gathers them as lines of text. A reward is stray if few other rounds have one near it."""

    def __init__(self, first: str = "") -> None:
        self._peaks: list[Peak] = []
        self._lines = [first]
        self._failure, self._has_diverged = "", False

    def add(self, rollouts: Sequence[Rollout]) -> None:
        for rollout in rollouts:
            self._failure = rollout.failure or self._failure
            if rollout.peak.size:
                self._peaks = sorted([*self._peaks, rollout.peak])[-HELD_ROUNDS:]
        for index, (size, place) in enumerate(self._peaks):
            if place and size > _STRAY_RATIO * (usual := self._peaks[0].size):
                self._peaks[index] = Peak(size)
                self._lines.append(
                    f"{place}, where the usual ones are within {usual:.3g}. It counts, but does "
                    "not set the scale of rewards. If it is a mistake, mend the env."
                )
                logger.warning("%s", self._lines[-1])

    def check_values(self, value: float, *, largest_reward: float, horizon: float) -> None:
        """No return is larger than the largest reward at each step of the horizon."""
        most = largest_reward * horizon
        if abs(value) > _DIVERGED_RATIO * most > 0 and not self._has_diverged:
            self._has_diverged = True
            self._lines.append(
                f"The values diverge: they are near {value:.3g}, and no return can pass "
                f"{most:.3g}. Lower lr or tau, raise td_lambda, or show the agents more."
            )
            logger.warning("%s", self._lines[-1])

    def take(self) -> str:
        """The lines since the last call. Of the failures, only the latest is told."""
        lines, self._lines, self._failure = [*self._lines, self._failure], [], ""
        return "\n".join(filter(None, lines))
