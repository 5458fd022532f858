"""The suite's two synthetic envs: delayed recall, and dispatch with noisy rewards."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class DelayedRecall(ParallelEnv):
    """Each agent observes a cue at the first step, and earns 0.5 for repeating it at the last."""

    possible_agents = ("first", "second")
    num_cues = 3
    episode_steps = 80

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(self.num_cues + 2)

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(self.num_cues)

    def reset(self, seed: int | None = None, options: dict | None = None) -> Any:
        self.agents = list(self.possible_agents)
        self.step_count = 0
        cues = np.random.default_rng(seed).integers(self.num_cues, size=len(self.agents))
        self.cues = dict(zip(self.agents, cues.tolist(), strict=True))
        return dict(self.cues), {}

    def step(self, actions: dict[str, int]) -> Any:
        self.step_count += 1
        terminated = self.step_count == self.episode_steps
        is_query = self.step_count == self.episode_steps - 1
        observations = dict.fromkeys(self.agents, self.num_cues + is_query)
        rewards = {
            agent: 0.5 * (terminated and actions[agent] == cue) for agent, cue in self.cues.items()
        }
        return observations, rewards, terminated, False, {}


class ChargerDispatch(ParallelEnv):
    """Six chargers share one grid connection for two days, in steps of 15 minutes.

    An action delivers 0, 1 or 2 units. A unit earns 1 minus a noisy spot price with a daily cycle.
    Demand that is unmet at departure costs 0.5 per unit, and load above `grid_capacity` costs 1.
    """

    possible_agents = tuple(f"charger_{index}" for index in range(6))
    episode_steps = 192
    steps_per_day = 96
    grid_capacity = 6

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Box(-np.inf, np.inf, (6,))

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(3)

    def reset(self, seed: int | None = None, options: dict | None = None) -> Any:
        self.agents = list(self.possible_agents)
        self.rng = np.random.default_rng(seed)
        self.step_count = 0
        self.price_offset = 0.0
        self.demand = np.zeros(len(self.agents))
        self.steps_to_departure = np.zeros(len(self.agents))
        return self.get_observations(), self.get_infos()

    def step(self, actions: dict[str, int]) -> Any:
        num_agents = len(self.agents)
        load = np.array([actions[agent] for agent in self.agents])
        spot_price = self.get_expected_price() + self.rng.normal(0, 0.5)
        overload = max(0, load.sum() - self.grid_capacity)
        self.demand -= load
        self.steps_to_departure = np.maximum(self.steps_to_departure - 1, 0)
        is_empty = self.steps_to_departure == 0
        rewards = load * (1 - spot_price) - 0.5 * self.demand * is_empty - overload / num_agents

        has_arrival = is_empty & (self.rng.random(num_agents) < 0.2)
        self.demand[is_empty] = 0
        self.demand[has_arrival] = self.rng.integers(4, 13, has_arrival.sum())
        self.steps_to_departure[has_arrival] = self.rng.integers(6, 21, has_arrival.sum())
        self.price_offset = 0.7 * self.price_offset + self.rng.normal(0, 0.3)
        self.step_count += 1
        truncated = self.step_count == self.episode_steps
        agent_rewards = dict(zip(self.agents, rewards.tolist(), strict=True))
        return self.get_observations(), agent_rewards, False, truncated, self.get_infos()

    def get_phase(self) -> float:
        return 2 * np.pi * self.step_count / self.steps_per_day

    def get_expected_price(self) -> float:
        return 0.7 + 0.3 * np.sin(self.get_phase()) + self.price_offset

    def get_observations(self) -> dict[str, np.ndarray]:
        rows = np.empty((len(self.agents), 6), np.float32)
        rows[:, 0] = self.demand
        rows[:, 1] = self.steps_to_departure
        rows[:, 2] = np.count_nonzero(self.demand)
        rows[:, 3:] = self.get_expected_price(), np.sin(self.get_phase()), np.cos(self.get_phase())
        return dict(zip(self.agents, rows, strict=True))

    def get_infos(self) -> dict[str, dict]:
        masks = np.arange(3) <= self.demand[:, None]
        return {
            agent: {"action_mask": mask} for agent, mask in zip(self.agents, masks, strict=True)
        }
