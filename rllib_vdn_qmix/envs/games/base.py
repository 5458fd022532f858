"""What the bundled games share."""

import copy
from typing import Any

import numpy as np
from gymnasium import Space
from pettingzoo import ParallelEnv


class TeamGame(ParallelEnv):
    """Agents with equal spaces, who split the team's reward so that their rewards sum to it."""

    def __init__(
        self, agents: list[str], *, observation: Space, action: Space, state: Space
    ) -> None:
        self.possible_agents = agents
        self.agents: list[str] = []
        self.observation_spaces = {agent: copy.deepcopy(observation) for agent in agents}
        self.action_spaces = {agent: copy.deepcopy(action) for agent in agents}
        self.state_space = state
        self.render_mode: str | None = None

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        return np.concatenate(list(self._observe(self.possible_agents).values()))

    def _observe(self, agents: list[str]) -> dict[str, Any]:
        raise NotImplementedError

    def _begin(self) -> Any:
        self.agents = list(self.possible_agents)
        return self._observe(self.agents), {agent: {} for agent in self.agents}

    def _answer(self, reward: float, *, finished: Any, out_of_time: bool = False) -> Any:
        """What `step` returns when the agents in `finished` terminate."""
        agents = self.agents
        self.agents = [] if out_of_time else [agent for agent in agents if agent not in finished]
        return (
            self._observe(agents),
            dict.fromkeys(agents, reward / len(agents)),
            {agent: agent in finished for agent in agents},
            {agent: out_of_time and agent not in finished for agent in agents},
            {agent: {} for agent in agents},
        )
