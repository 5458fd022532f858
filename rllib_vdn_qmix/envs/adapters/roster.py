"""Finds an env's agents and their spaces, wherever it declares them."""

from collections.abc import Mapping, Sequence, Set
from numbers import Integral
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from rllib_vdn_qmix.envs.adapters.resets import first_observations
from rllib_vdn_qmix.envs.info import ActionFormat, AgentID, EnvError
from rllib_vdn_qmix.envs.layers import name_of
from rllib_vdn_qmix.envs.spaces.conversion import to_gymnasium

KINDS = ("observation", "action")


class Roster(NamedTuple):
    """Both dicts list the agents in the env's own order."""

    observation_spaces: dict[AgentID, gym.Space]
    action_spaces: dict[AgentID, gym.Space]
    action_format: ActionFormat = "dict"


def find_roster(env: Any) -> Roster:
    """For any env but SMAC's and RLlib's kinds."""
    seen, moves = declared = [_declared(env, kind) for kind in KINDS]
    is_zoo = isinstance(env, (ParallelEnv, AECEnv))
    names_agents = is_zoo or (hasattr(env, "possible_agents") and not isinstance(env, gym.Env))
    if not names_agents and (roster := _by_position(env, seen, moves)):
        return roster
    agents = _agents(env, seen, moves)
    found: list[dict[AgentID, gym.Space]] = [{}, {}]
    for kind, given, by_agent in zip(KINDS, declared, found, strict=True):
        for index, agent in enumerate(agents):
            by_agent[agent] = space_for(given[index] if isinstance(given, list) else given, agent)
            if not isinstance(by_agent[agent], gym.Space):
                raise EnvError(
                    f"{name_of(env)}.{kind}_space gives {by_agent[agent]!r} for agent {agent!r}. "
                    f"Define {kind}_space(agent), and return a Gymnasium space from it."
                )
    return Roster(found[0], found[1])


def space_for(declared: Any, agent: AgentID) -> Any:
    """One agent's space, from a function of the agent, spaces by agent or one space for all."""
    if callable(declared):
        return to_gymnasium(declared(agent))
    space = to_gymnasium(declared)
    return space[agent] if isinstance(space, spaces.Dict) and agent in space.spaces else space


def is_tuple_team(observation_space: Any, action_space: Any) -> bool:
    both = isinstance(observation_space, spaces.Tuple) and isinstance(action_space, spaces.Tuple)
    return both and len(observation_space) == len(action_space)


def _declared(env: Any, kind: str) -> Any:
    """The env's `kind_space` or its `kind_spaces`, whichever says more about each agent."""
    one = getattr(env, f"{kind}_space", None)
    # PettingZoo's base classes have a method that only looks into the plural.
    if getattr(one, "__module__", None) == AECEnv.__module__:
        one = None
    if callable(one):
        return one
    is_joint = isinstance(one, spaces.Tuple) and isinstance(env, gym.Env)
    return one if is_joint else getattr(env, f"{kind}_spaces", None) or one


def _by_position(env: Any, seen: Any, moves: Any) -> Roster | None:
    """Agents 0, 1, and so on, if the env has an entry or a row for each."""
    seen, moves = to_gymnasium(seen), to_gymnasium(moves)
    views, choices = _rows(seen), _rows(moves)
    if isinstance(moves, spaces.Box) and moves.shape == (len(views),):
        choices = _boxes(moves)
    core = getattr(env, "unwrapped", env)
    count = getattr(core, "n_agents", None) or getattr(core, "num_agents", None)
    if isinstance(count, Integral) and isinstance(moves, spaces.Discrete) and not _listed(env):
        # The spaces are one agent's, unless the observations show a row for each.
        first = first_observations(env)
        if not isinstance(first, Mapping) and isinstance(seen, gym.Space):
            has_rows = len(views) == count and getattr(first, "shape", None) == seen.shape
            views, choices = views if has_rows else [seen] * int(count), [moves] * int(count)
    if not choices or len(views) != len(choices):
        return None
    is_array = isinstance(moves, (spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box))
    return Roster(
        dict(enumerate(views)), dict(enumerate(choices)), "array" if is_array else "tuple"
    )


def _rows(space: Any) -> Sequence[gym.Space]:
    """The spaces along the first axis. A Box of one axis is a single observation."""
    if isinstance(space, (spaces.Tuple, spaces.MultiDiscrete)):
        return [space[index] for index in range(len(space))]
    if isinstance(space, spaces.MultiBinary):
        count, *rest = space.shape
        return [spaces.MultiBinary(rest) if rest else spaces.Discrete(2)] * count
    return _boxes(space) if isinstance(space, spaces.Box) and len(space.shape) > 1 else []


def _boxes(space: Any) -> list[gym.Space]:
    ends = zip(space.low, space.high, strict=True)
    return [spaces.Box(low, high, space.shape[1:], space.dtype) for low, high in ends]


def _listed(env: Any) -> list[AgentID]:
    """The ids that the env lists. Many envs keep objects of their own under `agents`."""
    possible = getattr(env, "possible_agents", None)
    if possible is not None and len(possible):
        # A set's order differs between processes.
        return sorted(possible, key=str) if isinstance(possible, Set) else list(possible)
    agents = getattr(env, "agents", None)
    is_list = isinstance(agents, (list, tuple, range))
    return list(agents) if is_list and all(isinstance(a, (str, Integral)) for a in agents) else []  # type: ignore[arg-type, union-attr]


def _agents(env: Any, seen: Any, moves: Any) -> list[AgentID]:
    if agents := _listed(env):
        return agents
    views, choices = to_gymnasium(seen), to_gymnasium(moves)
    if isinstance(views, spaces.Dict):
        if isinstance(choices, spaces.Dict) and set(views) == set(choices):
            return list(choices)
    elif not isinstance(env, AECEnv) and isinstance(first := first_observations(env), Mapping):
        return list(first)
    if not isinstance(env, gym.Env):
        raise EnvError(
            f"{name_of(env)} has no possible_agents. List every agent that can appear there."
        )
    raise EnvError(
        f"{name_of(env)} has the observation_space {seen} and the action_space {moves}, but a team "
        "needs one entry per agent in both: Tuples, Dicts by agent, or a Box with a row for each "
        "entry or row of the actions. For a single agent, use RLlib's DQN."
    )
