"""Pistonball from pixels: five pistons roll a ball to the left wall, and each sees its neighbours.

The arguments are seeds. It needs the extra `pettingzoo`. A piston's return is the share of the way
that the ball went, in percent, less 0.1 a step.
"""

import sys
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper

from rllib_vdn_qmix import VDNConfig, check_env

PISTONS, EPISODES = 5, 40


class Pistons(BaseParallelWrapper):
    """Keeps every sixth pixel of the lowest 192 rows, where the ball and the pistons are."""

    def __init__(self, env_config: dict) -> None:
        options = {"n_pistons": PISTONS, "continuous": False, **env_config}
        super().__init__(pettingzoo.make("parallel", "butterfly/pistonball-v6", **options))

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Box(0, 255, (32, 20, 3), np.uint8)

    def reset(self, seed: int | None = None, options: dict | None = None) -> Any:
        observations, infos = self.env.reset(seed, options)
        return self.shrink(observations), infos

    def step(self, actions: dict[str, int]) -> Any:
        observations, *rest = self.env.step(actions)
        return self.shrink(observations), *rest

    def shrink(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {agent: picture[-192::6, ::6] for agent, picture in observations.items()}


def configure(seed: int) -> VDNConfig:
    config = VDNConfig().environment(Pistons).debugging(seed=seed)
    config.env_runners(num_envs_per_env_runner=4).evaluation(evaluation_duration=EPISODES)
    return config.training(
        team_reward="mean",  # Every piston is handed the same reward.
        recurrent=False,
        gamma=0.95,
        truncation="bootstrap",
        advantage_scale=1,
        tau=0.25,
        epsilon=[[0, 1.0], [3000, 0.1]],
        train_batch_size=64,
        max_seq_len=8,
        env_steps_per_update=16,
    )


def baseline() -> float:
    episodes = check_env(configure(0), steps=100 * EPISODES).episodes
    return float(np.mean([episode.returns.mean() for episode in episodes]))


def main(seed: int = 0, steps: int = 8000) -> float:
    algorithm = configure(seed).build_algo()
    while algorithm.train()["num_env_steps_sampled_lifetime"] < steps:
        pass
    greedy = algorithm.evaluate()["env_runners"]["episode_return_mean"] / PISTONS
    algorithm.stop()
    return greedy


if __name__ == "__main__":
    print(f"Random: {baseline():.1f}.")
    for seed in map(int, sys.argv[1:] or ["0"]):
        print(f"VDN, seed {seed}: {main(seed):.1f}.")
