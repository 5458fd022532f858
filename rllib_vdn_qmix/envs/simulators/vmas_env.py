"""VMAS as a BatchedEnv."""

from typing import Any

import numpy as np
import torch
import tree

from rllib_vdn_qmix.envs.batched import BatchedEnv, BatchedStep
from rllib_vdn_qmix.envs.info import AgentID
from rllib_vdn_qmix.envs.spaces.conversion import to_gymnasium
from rllib_vdn_qmix.envs.spaces.observations import space_of


class VmasEnv(BatchedEnv):
    """Wraps what `vmas.make_env` returns, with no wrapper."""

    def __init__(self, env: Any) -> None:
        self.env = env
        env.dict_spaces = env.terminated_truncated = True
        self.num_envs = env.num_envs
        self.possible_agents = [agent.name for agent in env.agents]
        self.observation_spaces = {
            name: space_of(tree.map_structure(lambda rows: rows[0], seen))
            for name, seen in _arrays(env.reset()).items()
        }
        # VMAS describes its actions with the spaces of the old `gym` package.
        self.action_spaces = {
            agent.name: to_gymnasium(env.get_agent_action_space(agent)) for agent in env.agents
        }

    @classmethod
    def make(cls, scenario: str, num_envs: int, **options: Any) -> VmasEnv:
        import vmas

        return cls(vmas.make_env(scenario, num_envs, **{"continuous_actions": False, **options}))

    def reset(self, envs: np.ndarray, seeds: np.ndarray) -> BatchedStep:
        if len(envs) == self.num_envs:
            return BatchedStep(observations=_arrays(self.env.reset(seed=int(seeds[0]))))
        for env, seed in zip(envs.tolist(), seeds.tolist(), strict=True):
            self.env.seed(seed)
            observations = self.env.reset_at(env, return_observations=env == envs[-1])
        return BatchedStep(observations=_arrays(observations))

    def step(self, actions: dict[AgentID, Any]) -> BatchedStep:
        joint = [torch.as_tensor(actions[a], device=self.env.device) for a in self.possible_agents]
        observations, rewards, terminated, truncated = _arrays(self.env.step(joint)[:4])
        return BatchedStep(
            observations=observations, rewards=rewards, terminated=terminated, truncated=truncated
        )


def _arrays(tensors: Any) -> Any:
    return tree.map_structure(lambda tensor: tensor.numpy(force=True), tensors)
