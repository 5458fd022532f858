"""The two-step game of Rashid et al. 2018."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_vdn_qmix.envs.games.base import TeamGame

_FIRST, _SAFE, _RISKY = range(3)
_PAYOFFS = {_SAFE: [[7, 7], [7, 7]], _RISKY: [[0, 1], [1, 8]]}


class TwoStepGame(TeamGame):
    """The first agent's first action picks the matrix game that follows. Both see which it is."""

    metadata = {"name": "two_step_v0", "render_modes": []}  # noqa: RUF012

    def __init__(self) -> None:
        one_hot, both = (spaces.Box(0, 1, (size,), np.float32) for size in (3, 6))
        super().__init__(
            ["agent_0", "agent_1"], observation=one_hot, action=spaces.Discrete(2), state=both
        )
        self._stage = _FIRST

    def reset(self, seed: int | None = None, options: dict | None = None) -> Any:
        self._stage = _FIRST
        return self._begin()

    def step(self, actions: dict[str, int]) -> Any:
        first, second = (actions[agent] for agent in self.possible_agents)
        if self._stage == _FIRST:
            self._stage = _RISKY if first else _SAFE
            return self._answer(0, finished=())
        return self._answer(_PAYOFFS[self._stage][first][second], finished=self.agents)

    def _observe(self, agents: list[str]) -> dict[str, Any]:
        return {agent: np.eye(3, dtype=np.float32)[self._stage] for agent in agents}
