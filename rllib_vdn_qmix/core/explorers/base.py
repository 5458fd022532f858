"""What an explorer must do."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import Tensor

from rllib_vdn_qmix.core.data.recorder import View
from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.explorers.holding import Noise
from rllib_vdn_qmix.core.heads import by_head
from rllib_vdn_qmix.core.options import ExplorationOptions
from rllib_vdn_qmix.core.progress import Progress

_LEAST_PROBABILITY = 1e-30


class Scout(ABC):
    """Plays some of a team's training episodes in its place, from what it remembers of them all.

    Methods take the indices `envs`, and arrays with a row for each.

    Attributes:
        leads: [E], the envs whose episode it plays. Their returns are not reported.
    """

    leads: np.ndarray

    @abstractmethod
    def begin(self, envs: np.ndarray) -> None:
        """New episodes start."""

    @abstractmethod
    def scores(
        self, envs: np.ndarray, view: View, progress: Progress, rng: np.random.Generator
    ) -> np.ndarray | None:
        """[E, N, A], which count where it `leads`; None if that is nowhere."""

    @abstractmethod
    def observe(
        self,
        envs: np.ndarray,
        view: View,
        *,
        actions: np.ndarray,
        acted: np.ndarray,
        rewards: np.ndarray,
        ended: np.ndarray,
    ) -> None:
        """Take in what the `actions` [E, N] of those who `acted` led to."""

    @abstractmethod
    def get_state(self) -> dict[str, Any]: ...

    @abstractmethod
    def set_state(self, state: dict[str, Any]) -> None: ...


class Explorer(ABC):
    """`reads` names the options that it heeds. Results give its `amount` under the first."""

    reads: tuple[str, ...]

    def __init__(self, options: ExplorationOptions) -> None:
        self.options = options

    def scout(self, dims: TeamDims, num_envs: int) -> Scout | None:
        """For one team in one runner, if this explorer needs to remember."""
        return None

    @abstractmethod
    def amount(self, progress: Progress) -> float:
        """How strongly it explores just now."""

    @abstractmethod
    def scores(self, values: np.ndarray, progress: Progress, rng: Noise) -> np.ndarray:
        """From `values` [..., A]. Each agent takes the legal action with the highest score."""

    @abstractmethod
    def probabilities(
        self,
        actions: Tensor,
        *,
        values: Tensor,
        action_mask: Tensor,
        progress: Progress,
    ) -> Tensor:
        """How likely that makes each of the legal `actions` [...]."""

    def agent_probabilities(self, actions: Tensor, **given: Any) -> Tensor:
        """[R, N], of the choices of all of an agent's heads together. float32 can hold them."""
        return by_head(self.probabilities(actions, **given)).prod(2).clip(_LEAST_PROBABILITY)
