"""JaxMARL's envs as a BatchedEnv."""

import operator
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
from jaxmarl.environments import MultiAgentEnv
from jaxmarl.environments.overcooked import overcooked_layouts
from jaxmarl.environments.smax import map_name_to_scenario

from rllib_vdn_qmix.envs.batched import BatchedEnv, BatchedStep
from rllib_vdn_qmix.envs.info import AgentID, EnvError
from rllib_vdn_qmix.envs.layers import layers, package_of
from rllib_vdn_qmix.envs.simulators import jaxmarl_rules as rules
from rllib_vdn_qmix.envs.simulators.jaxmarl_wrappers import (
    mask_reader,
    state_finder,
    without_auto_reset,
)
from rllib_vdn_qmix.envs.spaces.conversion import to_gymnasium
from rllib_vdn_qmix.envs.spaces.observations import space_of


class JaxMarlEnv(BatchedEnv):
    """`num_envs` copies of what `jaxmarl.make` returns, each with random keys of its own."""

    def __init__(self, env: Any, num_envs: int) -> None:
        self.env, self.num_envs = env, num_envs
        self.possible_agents = list(env.agents)
        self.action_spaces = {a: to_gymnasium(env.action_space(a)) for a in env.agents}
        self._env = without_auto_reset(env)
        self._game = next(e for e in layers(self._env) if _has_rules(e))
        self.splits_reward = rules.sharers(self._game, env.agents[0]) > 1
        self._find_state = state_finder(self._env, self._game)
        self._read_masks = mask_reader(self._env)

        seen, state = jax.eval_shape(self._env.reset, jax.random.PRNGKey(0))
        blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), seen)
        self.observation_spaces = {a: space_of(own) for a, own in self._by_agent(blank).items()}
        if all(package_of(layer) == "jaxmarl" for layer in layers(env)):
            size = gym.spaces.flatdim(self.observation_spaces[env.agents[0]])
            self.entities = rules.entities(self._game, size)
        # An env that lists its agents' observations wants their actions listed too.
        self._takes_tuple = isinstance(seen, tuple)
        # What each env carries from step to step: its random key and its state.
        self._carry = jax.tree.map(
            lambda leaf: jnp.zeros((num_envs, *leaf.shape), leaf.dtype),
            (jax.random.PRNGKey(0), state),
        )
        self._reset, self._step = (jax.jit(jax.vmap(f)) for f in (self._reset_one, self._step_one))

    @classmethod
    def make(cls, name: str, num_envs: int, **options: Any) -> JaxMarlEnv:
        """`map_name` picks a map of SMAX, and `layout` may be the name of one of Overcooked."""
        if "map_name" in options:
            options["scenario"] = map_name_to_scenario(options.pop("map_name"))
        if name == "overcooked" and isinstance(layout := options.get("layout"), str):
            if layout not in overcooked_layouts:
                raise EnvError(f"The layout {layout!r} is none of {list(overcooked_layouts)}.")
            options["layout"] = overcooked_layouts[layout]
        return cls(jaxmarl.make(name, **options), num_envs)

    def reset(self, envs: np.ndarray, seeds: np.ndarray) -> BatchedStep:
        all_seeds = np.full(self.num_envs, -1, np.int32)
        all_seeds[envs] = seeds
        self._carry, step = self._reset(self._carry, all_seeds)
        return BatchedStep(**jax.tree.map(np.asarray, step))

    def step(self, actions: dict[AgentID, Any]) -> BatchedStep:
        self._carry, step = self._step(self._carry, actions)
        return BatchedStep(**jax.tree.map(np.asarray, step))

    def _reset_one(self, carry: Any, seed: Any) -> Any:
        key, use = jax.random.split(jax.random.PRNGKey(seed))
        seen, state = self._env.reset(use)
        carry = jax.tree.map(lambda new, old: jnp.where(seed >= 0, new, old), (key, state), carry)
        return carry, self._shown(seen, state)

    def _step_one(self, carry: Any, actions: Any) -> Any:
        key, use = jax.random.split(carry[0])
        agents, game = self.possible_agents, self._game
        joint = tuple(actions[agent] for agent in agents) if self._takes_tuple else actions
        seen, state, rewards, dones, infos = self._env.step(use, carry[1], joint)
        before, after = self._find_state(carry[1]), self._find_state(state)
        # JaxMARL has one flag for both ways to end. At a time limit, most envs set every agent's.
        is_late, metrics = rules.ending(game, before, actions, after)
        truncated = dones["__all__"] & is_late
        spared = False if rules.is_smax(game) else truncated
        shaping = infos.get("shaped_reward") if isinstance(infos, Mapping) else None
        return (key, state), self._shown(seen, state) | {
            "rewards": {a: r / rules.sharers(game, a) for a, r in self._by_agent(rewards).items()},
            "shaped_rewards": {} if shaping is None else self._by_agent(shaping),
            "terminated": dones["__all__"] & ~truncated,
            "truncated": truncated,
            "present": {a: ~jnp.asarray(dones[a]) | spared for a in agents if a in dones},
            "metrics": metrics,
        }

    def _shown(self, seen: Any, state: Any) -> dict[str, Any]:
        return {
            "observations": self._by_agent(seen),
            "action_masks": self._read_masks(state),
            "state": seen.get("world_state") if isinstance(seen, Mapping) else None,
        }

    def _by_agent(self, given: Any) -> dict[AgentID, Any]:
        """From a dict by agent, a tuple, or arrays with an axis for the agents."""
        agents = self.possible_agents
        if isinstance(given, Mapping) and agents[0] in given:
            return {agent: given[agent] for agent in agents}
        if isinstance(given, tuple):
            return dict(zip(agents, given, strict=True))
        rows = jax.tree.map(lambda a: jnp.moveaxis(a, a.shape.index(len(agents)), 0), given)
        return {a: jax.tree.map(operator.itemgetter(i), rows) for i, a in enumerate(agents)}


def _has_rules(layer: Any) -> bool:
    """Whether this layer is the game itself, and no wrapper."""
    own = vars(layer).get("step_env", getattr(type(layer), "step_env", MultiAgentEnv.step_env))
    return own is not MultiAgentEnv.step_env or len(list(layers(layer))) == 1
