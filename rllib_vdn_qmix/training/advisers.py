"""Asks a user's rule, or a trained team, what it would do in each env."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rllib_vdn_qmix.core.heads import by_head
from rllib_vdn_qmix.envs.info import AgentID, EnvError
from rllib_vdn_qmix.envs.spaces.observations import stacked
from rllib_vdn_qmix.envs.team_envs import TeamEnvs
from rllib_vdn_qmix.training.plan import Plan


class Adviser:
    """`source` is a rule, or has an `act` as a `Team` does. It speaks for all who learn."""

    def __init__(self, source: Any, envs: TeamEnvs, plan: Plan) -> None:
        self._source, self._envs, self._plan = source, envs, plan
        trained = plan.trained_policies
        self._agents = [agent for agent in plan.codecs if plan.policies[agent] in trained]
        self._memories: dict[int, Any] = {}
        self._name = getattr(source, "__name__", type(source).__name__)

    def __call__(self, envs: np.ndarray) -> tuple[dict[int, dict[AgentID, Any]], np.ndarray]:
        """Its actions by env and agent, and their indices [len(envs), M]; -1 where it has none."""
        arrays, actions = self._envs, {env: self._ask(env) for env in envs.tolist()}
        indices = np.full((len(envs), *arrays.action_mask.shape[1:-1]), -1, np.int16)
        for agent in self._agents:
            if rows := [row for row, own in enumerate(actions.values()) if agent in own]:
                column, *heads, _ = arrays.own_part(agent)
                given = [actions[env][agent] for env in envs[rows].tolist()]
                indices[rows, column] = 0
                indices[rows, column, *heads] = self._indices(agent, given)
        legal = np.take_along_axis(arrays.action_mask[envs], indices.clip(0)[..., None], -1)[..., 0]
        for row, column in np.argwhere(by_head((indices >= 0) & ~legal).any(2))[:1]:
            agent, env = arrays.info.agents[column], int(envs[row])
            raise EnvError(
                f"{self._name} chose {actions[env][agent]!r} for agent {agent!r} at step "
                f"{arrays.steps[env]}, which its action mask forbids. Choose among the legal ones."
            )
        return actions, indices

    def _ask(self, env: int) -> dict[AgentID, Any]:
        step, everyone = self._envs.step_of(env), self._plan.info.agents
        observations = {agent: step.observations[agent] for agent in step.present}
        infos = {agent: step.infos.get(agent, {}) for agent in step.present}
        asked = [agent for agent in step.present if agent in self._agents]
        if hasattr(self._source, "act"):
            memory = self._memories.get(env) if self._envs.steps[env] else None
            actions, self._memories[env] = self._source.act(observations, memory, infos)
        else:
            actions = self._source(observations, infos) if asked else {}
        if isinstance(actions, (list, tuple, np.ndarray)) and len(actions) == len(everyone):
            actions = dict(zip(everyone, actions, strict=True))
        if not isinstance(actions, Mapping) or not all(agent in actions for agent in asked):
            raise EnvError(
                f"{self._name} returned {actions!r:.200}. Return a dict with an action for each "
                f"of {asked}."
            )
        return {agent: actions[agent] for agent in asked}

    def _indices(self, agent: AgentID, given: list[Any]) -> np.ndarray:
        table = self._plan.codecs[agent].actions
        try:
            found = table.indices(stacked(given, table.space), len(given))
            outside = np.flatnonzero(found.reshape(len(given), -1)[:, 0] < 0)
        except LookupError, TypeError, ValueError:
            outside = np.zeros(1, int)
        if len(outside):
            raise EnvError(
                f"{self._name} chose {given[outside[0]]!r} for agent {agent!r}, which is not in "
                f"{table.space}. Round or clip it to that space."
            )
        return found
