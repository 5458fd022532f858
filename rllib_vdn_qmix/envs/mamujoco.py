"""The robots of Gymnasium-Robotics' MaMuJoCo, by ids such as "mamujoco/HalfCheetah-2x3"."""

from typing import Any

from pettingzoo.utils import BaseParallelWrapper


class OneReward(BaseParallelWrapper):
    """MaMuJoCo hands the robot's reward to every agent. Here they share it, so it counts once."""

    splits_reward = True

    def step(self, actions: Any) -> Any:
        observations, rewards, *rest = self.env.step(actions)
        return observations, {a: reward / len(rewards) for a, reward in rewards.items()}, *rest


def make(name: str, env_config: Any) -> OneReward:
    from gymnasium_robotics import mamujoco_v1

    robot, _, agents = name.partition("-")
    return OneReward(mamujoco_v1.parallel_env(robot, agents or None, **env_config))
