"""What every adapter does: it works out who acts next, and whether the episode is over."""

from typing import Any

import numpy as np

from rllib_vdn_qmix.envs.adapters.endings import time_limit_test
from rllib_vdn_qmix.envs.adapters.normaliser import ALL, Normaliser
from rllib_vdn_qmix.envs.adapters.resets import seeded_reset
from rllib_vdn_qmix.envs.adapters.roster import Roster
from rllib_vdn_qmix.envs.info import AgentID, EnvError, Step
from rllib_vdn_qmix.envs.layers import layers, name_of, required
from rllib_vdn_qmix.envs.spaces.actions import ActionTable
from rllib_vdn_qmix.envs.spaces.entities import Entities

_MOST_IDLE_STEPS = 10_000
_MOST_REPLAYED_STEPS = 1000


class Adapter:
    """One env. Subclasses change `_reset` and `_step` where it is no MultiAgentEnv."""

    entities: Entities | None = None

    def __init__(self, env: Any, roster: Roster) -> None:
        self.env, self.name = env, name_of(env)
        self.observation_spaces, self.action_spaces, self.action_format = roster
        self.agents = list(self.action_spaces)
        self.groups: dict[AgentID, tuple[AgentID, ...]] = {}
        self.latest = Step([], {}, {})
        self.normaliser = Normaliser(self.name, self.observation_spaces)
        self._seeded_reset = seeded_reset(env)
        self._only_time_is_up = time_limit_test(env)
        self._wants_numpy = False

    def reset(self, seed: int) -> Step:
        self._seen: set[AgentID] = set()
        self._gone: set[AgentID] = set()
        self._idle_steps, self._seed = 0, seed
        self._history: list[dict[AgentID, Any]] = []
        observations, infos = self._reset(seed)
        return self._settle(observations, {}, {}, {}, infos)

    def step(self, actions: dict[AgentID, Any]) -> Step:
        """Actions are ints, which is fastest, until the env asks one for a method of NumPy's."""
        if self._wants_numpy:
            actions = {k: np.int64(a) if type(a) is int else a for k, a in actions.items()}
        elif len(self._history) < _MOST_REPLAYED_STEPS:
            self._history.append(actions)
        try:
            return self._advance(actions)
        except AttributeError as error:
            if (
                self._wants_numpy
                or type(error.obj) is not int
                or not hasattr(np.int64, error.name or "")
            ):
                raise
            self._wants_numpy, history = True, self._history
            if len(history) == _MOST_REPLAYED_STEPS:
                raise
        # The failed step may have changed the env, so the episode is played again up to here.
        step = self.reset(self._seed)
        for past in history:
            if not (step.terminated or step.truncated):
                step = self.step(past)
        return step

    def state_source(self) -> Any:
        """The outermost layer of the env with a `state()` of its own, or None."""
        for layer in layers(self.env):
            state = getattr(layer, "state", None)
            # PettingZoo's wrappers only hand the call on, and its base classes only raise.
            is_own = not str(getattr(state, "__module__", "")).startswith("pettingzoo.utils.")
            if callable(state) and is_own and not required(state):
                return layer
        return None

    def _advance(self, actions: dict[AgentID, Any]) -> Step:
        return self._settle(*self._step(actions))

    def _reset(self, seed: int) -> Any:
        """Observations and infos."""
        return self.normaliser.reset(self._seeded_reset(seed))

    def _step(self, actions: dict[AgentID, Any]) -> Any:
        """Observations, rewards, terminations, truncations and infos, as a MultiAgentEnv's."""
        return self.normaliser.step(self.env.step(actions), actions)

    def _with_idle(self, actions: dict[AgentID, Any]) -> dict[AgentID, Any]:
        padded = _PaddedActions(actions)
        padded.spaces = self.action_spaces
        return padded

    def _settle(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> Step:
        """Work out who acts next, and whether the episode is over."""
        self._seen.update(observations)
        if observations and not (
            self._gone or any(terminations.values()) or any(truncations.values())
        ):
            self._idle_steps = 0
            self.latest = Step(list(observations), observations, infos, rewards)
            return self.latest

        dead, cut = (
            {agent for agent, flag in flags.items() if flag and agent != ALL} - self._gone
            for flags in (terminations, truncations)
        )
        observations = {agent: seen for agent, seen in observations.items() if seen is not None}
        terminated, truncated = bool(terminations.get(ALL)), bool(truncations.get(ALL))
        if not terminated and self._seen and self._seen <= self._gone | dead | cut:
            truncated = bool(cut - dead) or (truncated and not dead)
            terminated = not truncated
        if terminated and self._only_time_is_up and self._only_time_is_up():
            terminated, truncated, dead, cut = False, True, set(), dead | cut
        if not (terminated or truncated) and (unknown := (dead | cut) - set(self.agents)):
            raise EnvError(
                f"{self.name}.step() says that {sorted(unknown, key=str)} are done, but its agents "
                f"are {self.agents}. Use those ids, or {ALL!r} for the whole episode."
            )
        self._gone |= dead
        shown = [agent for agent in observations if agent not in self._gone]
        lost = set(self._gone)
        self._gone |= cut

        cut_alone = []
        if terminated:
            present, truncated = [], False
        elif not truncated:
            present = [agent for agent in shown if agent not in cut]
            last = {a: self.latest.observations[a] for a in self.latest.present if a in cut}
            observations = last | observations
            cut_alone = [agent for agent in observations if agent in cut - dead]
        elif shown:
            present = shown
        else:
            # A time limit without final observations still bootstraps: from the latest ones.
            observations = self.latest.observations
            present = [agent for agent in self.latest.present if agent not in lost]
        self._idle_steps = 0 if present else self._idle_steps + 1
        if self._idle_steps > _MOST_IDLE_STEPS:
            raise EnvError(
                f"No agent has acted for {_MOST_IDLE_STEPS} steps, yet the episode has not ended. "
                f"Set terminateds[{ALL!r}] in {self.name}.step() when it is over."
            )
        left = frozenset(dead | cut)
        self.latest = Step(
            present, observations, infos, rewards, terminated, truncated, left, cut_alone
        )
        return self.latest


class _PaddedActions(dict[AgentID, Any]):
    """If the env asks for the action of an agent that is done, it gets an idle one."""

    spaces: dict[AgentID, Any]

    def __missing__(self, agent: AgentID) -> Any:
        return ActionTable(self.spaces[agent]).idle
