"""How far a run has come, and the schedules that follow it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

type Schedule = float | Sequence[Sequence[float]] | Controller


class Progress(NamedTuple):
    """All that a schedule may depend on.

    Attributes:
        env_steps: The steps sampled so far.
        rewarded_steps: Those in which a team got any reward.
        episode_steps: The mean length of one team's episodes; infinite until one has ended.
        is_weighted: Whether the team's loss is in WQMIX's weighted phase.
        guidance: The weight that demonstrations still have; None without any.
    """

    env_steps: float = 0
    rewarded_steps: int = 0
    episode_steps: float = math.inf
    is_weighted: bool = False
    guidance: float | None = None


START = Progress()


class Controller(ABC):
    """An option value that depends on what the run has measured, and not only on the env step."""

    @abstractmethod
    def get_value(self, progress: Progress) -> float: ...


def value_at(schedule: Schedule, progress: Progress) -> float:
    """A number, or `[[env step, value], ...]` joined by straight lines and level after the last."""
    if isinstance(schedule, Controller):
        return schedule.get_value(progress)
    if not isinstance(schedule, Sequence):
        return float(schedule)
    steps, values = zip(*schedule, strict=True)
    return float(np.interp(progress.env_steps, steps, values))
