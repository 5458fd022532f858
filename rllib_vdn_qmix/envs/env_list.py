"""A list of Python envs, stepped one after another."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rllib_vdn_qmix.envs.adapters.base import Adapter
from rllib_vdn_qmix.envs.adapters.kinds import Adapt
from rllib_vdn_qmix.envs.adapters.smac import smac_layer
from rllib_vdn_qmix.envs.adapters.state import find_state
from rllib_vdn_qmix.envs.failures import Failures
from rllib_vdn_qmix.envs.info import AgentID, EnvError, EnvInfo, Step
from rllib_vdn_qmix.envs.layers import layers
from rllib_vdn_qmix.envs.spaces.actions import mask_sizes
from rllib_vdn_qmix.envs.spaces.codec import AgentCodec
from rllib_vdn_qmix.envs.team_envs import Scripted, TeamEnvs, close_all


class EnvList(TeamEnvs):
    """`first` and, after `add_copy`, what `create(index)` returns for other indices."""

    def __init__(
        self,
        first: Any,
        create: Callable[[int], Any],
        *,
        with_state: bool,
        mask_key: str,
        failures: Failures,
        adapt: Adapt,
    ) -> None:
        self.envs = [first]
        self._create, self._mask_key, self._failures = create, mask_key, failures
        self._adapt = adapt
        self.adapters: list[Adapter] = [adapt(first, mask_key)]
        self._readers: dict[int, Callable[[Step], Any]] = {}

        step = self._start(0, seed=0)
        adapter = self.adapters[0]
        state = find_state(adapter) if with_state else None
        infos = [step.infos.get(agent) for agent in step.present]
        self.info = EnvInfo(
            agents=tuple(adapter.agents),
            observation_spaces=adapter.observation_spaces,
            action_spaces=adapter.action_spaces,
            groups=adapter.groups,
            state_space=state.space if state else None,
            state_is_joined=bool(state and state.is_joined),
            mask_key=mask_key,
            masks_in_infos=any(info and mask_key in info for info in infos),
            mask_sizes=mask_sizes(info.get(mask_key) for info in infos if info),
            action_format=adapter.action_format,
            entities=adapter.entities,
            numpy_methods=not any(map(smac_layer, layers(first))),  # SMAClite insists on an int.
        )

    @property
    def num_envs(self) -> int:
        return len(self.envs)

    def add_copy(self) -> None:
        env = self._create(self.num_envs)
        if any(env is other for other in self.envs):
            raise EnvError(
                "The env creator returned the same object twice, but several envs are played "
                "side by side. Make a new env in each call, or set num_envs_per_env_runner=1."
            )
        self.envs.append(env)
        self.adapters.append(self._adapt(env, self._mask_key))

    def keep_first(self) -> None:
        with contextlib.suppress(Exception):
            close_all(self.envs[1:])
        del self.envs[1:], self.adapters[1:]

    def prepare(self, codecs: Mapping[AgentID, AgentCodec]) -> None:
        super().prepare(codecs)
        self._seen: list[Mapping[AgentID, Any]] = [{}] * self.num_envs
        all_learn = len(codecs) == len(self.info.agents)
        self._indices_are_actions = all_learn and all(c.actions.start == 0 for c in codecs.values())
        self._is_uniform = (
            all_learn
            and all(
                c.is_plain and c.features.shape == self.observations.shape[2:]
                for c in codecs.values()
            )
            and (
                not self._state
                or (isinstance(self.info.state_space, Box) and self.state.dtype == np.float32)
            )
        )
        self._masks_in_observations = any(codec.masks_in_observations for codec in codecs.values())
        self._everyone = [False] * self.num_envs

    @property
    def splits_reward(self) -> bool:
        return super().splits_reward or any(a.normaliser.splits_reward for a in self.adapters)

    def seen(self, env: int) -> Mapping[AgentID, Any]:
        return self._seen[env]

    def step_of(self, env: int) -> Step:
        return self.adapters[env].latest

    def final_infos(self, env: int) -> dict[str, float]:
        values = defaultdict(list)
        for info in self.adapters[env].latest.infos.values():
            for key, value in info.items():
                if isinstance(value, (Real, np.bool_)):
                    values[str(key)].append(float(value))
        return {key: sum(found) / len(found) for key, found in values.items()}

    def _refer_to_arrays(self) -> None:
        super()._refer_to_arrays()
        self._rows = [
            {a: row[self._columns[a], codec.columns] for a, codec in self._codecs.items()}
            for row in self.observations
        ]

    def _reset(self, envs: np.ndarray, seeds: np.ndarray) -> None:
        for env, seed in zip(envs.tolist(), seeds.tolist(), strict=True):
            step = self._start(env, seed)
            if self._state and env not in self._readers:
                self._readers[env] = find_state(self.adapters[env]).read  # type: ignore[union-attr]
            state = self._readers[env](step) if self._state else None
            self._write(env, step, self.hooks.on_reset(env, step) if self.hooks else None, state)

    def _step(self, envs: np.ndarray, actions: np.ndarray, scripted: Scripted) -> np.ndarray:
        """Envs evict this code from the caches, so each stage runs for all of them in one go."""
        agents, asked, everyone = self.info.agents, envs.tolist(), all(self._everyone)
        if everyone and self._indices_are_actions and not scripted:
            choices = [dict(zip(agents, row)) for row in actions.tolist()]  # noqa: B905
        else:
            choices = self._decode(asked, actions, scripted)
        adapters, hooks = self.adapters, self.hooks
        steps, states = {}, {}
        for env, chosen in zip(asked, choices, strict=True):
            try:
                step = adapters[env].step(dict(chosen) if hooks else chosen)
                if self._state and not step.terminated:
                    states[env] = self._readers[env](step)
                steps[env] = step
            except Exception as error:
                self._recover(env, error, steps=int(self.steps[env]))
        self._failures.any_step_worked |= bool(steps)
        if everyone and self._write_all_at_once(steps, states):
            return envs

        for env, chosen in zip(asked, choices, strict=True):
            if env in steps:
                step = steps[env]
                self._write_rewards(env, step.rewards)
                if step.terminated or step.truncated:
                    self.terminated[env], self.truncated[env] = step.terminated, step.truncated
                    del self._failures.streaks[env]
                self._write(
                    env, step, hooks.on_step(env, chosen, step) if hooks else None, states.get(env)
                )
        return envs if len(steps) == len(asked) else np.array(list(steps), np.intp)

    def _decode(self, envs: list[int], indices: np.ndarray, scripted: Scripted) -> list[dict]:
        own = {
            agent: codec.actions.each(self.own_actions(agent, indices))
            for agent, codec in self._codecs.items()
        }
        chosen = []
        for row, env in enumerate(envs):
            given, present = scripted.get(env, {}), self.adapters[env].latest.present
            chosen.append({a: given[a] if a in given else own[a][row] for a in present})
        return chosen

    def _write_all_at_once(self, steps: dict[int, Step], states: dict[int, Any]) -> bool:
        """The common case: play goes on, and each agent has a reward, a float vector and no mask.

        False if these steps are anything else. Then they are written one by one.
        """
        if not self._is_uniform or self.hooks or self._any_masks or len(steps) < self.num_envs:
            return False
        agents, count, seen, paid = self.info.agents, len(self.info.agents), [], []
        try:
            for step in steps.values():
                if step.truncated or not count == len(step.present) == len(step.rewards):
                    return False
                for info in step.infos.values():
                    if info and self._mask_key in info:
                        return False
                for agent in agents:
                    seen.append(step.observations[agent])
                    paid.append(step.rewards[agent])
            # Rows that are too short and too long could make up for each other.
            if len({*map(len, seen)}) > 1 or len({*map(len, states.values())}) > 1:
                return False
            self.rewards.ravel()[:] = paid
            np.concatenate(seen, out=self.observations.ravel())
            if self._state:
                np.concatenate(list(states.values()), out=self.state.ravel())
        except KeyError, TypeError, ValueError:
            return False
        return True

    def _write_rewards(self, env: int, rewards: Mapping[AgentID, Any]) -> None:
        row = self.rewards[env]
        for column, agent in enumerate(self.info.agents):
            reward = rewards.get(agent, 0.0)
            try:
                row[column] = reward if isinstance(reward, float) else np.asarray(reward).item()
            except TypeError, ValueError:
                raise EnvError(
                    f"{self._place(env)}: The reward of agent {agent!r} is {reward!r}. Return one "
                    "number for each agent."
                ) from None

    def _write(self, env: int, step: Step, connected: Mapping | None, state: Any) -> None:
        present, codecs = step.present, self._codecs
        seen = self._seen[env] = step.observations if connected is None else connected
        everyone = len(present) == len(self._columns)
        if not (everyone and self._everyone[env]):
            self._check_agents(env, present)
            self._everyone[env] = everyone
            self.present[env] = [agent in present for agent in self.info.agents]
            self.cut[env] = [agent in step.cut for agent in self.info.agents]
            self.observations[env] = 0
        try:
            for agent in (*present, *step.cut):
                if codec := codecs.get(agent):
                    if codec.features.growth:
                        self.widen("observations", codec.flattener.width(seen[agent]))
                    codec.write(seen[agent], self._rows[env][agent])
            if self._any_masks or self._masks_in_observations or any(step.infos.values()):
                self._write_masks(env, step, seen)
        except EnvError as error:
            raise EnvError(f"{self._place(env)}: {error}") from None
        if state is not None and self._state:
            try:
                if self._state.sequences:
                    self.widen("state", self._state.width(state))
                self._state.write(state, self.state[env])
            except EnvError as error:
                raise EnvError(f"{self._place(env, 'state')}: The state{error}") from None
        elif self._state and not step.truncated:
            self.state[env] = 0

    def _write_masks(self, env: int, step: Step, seen: Mapping[AgentID, Any]) -> None:
        if self._any_masks:
            self.action_mask[env] = self._real_actions
        for agent in (*step.present, *step.cut):
            if codec := self._codecs.get(agent):
                mask = codec.mask(step.observations[agent], seen[agent], step.infos.get(agent))
                if mask is not None:
                    self._any_masks = True
                    self.action_mask[env, *self.own_part(agent)] = mask

    def _check_agents(self, env: int, agents: Any) -> None:
        unknown = [a for a in agents if a not in self._columns]
        if unknown:
            raise EnvError(
                f"{self._place(env)}: There are observations for {unknown}, but the agents are "
                f"{list(self.info.agents)}. List every agent that can appear in possible_agents."
            )

    def _start(self, env: int, seed: int) -> Step:
        while True:
            try:
                return self.adapters[env].reset(seed)
            except Exception as error:
                self._recover(env, error, steps=0)
                seed += 1

    def _recover(self, env: int, error: Exception, *, steps: int) -> None:
        """A first failure gets a mere reset, which keeps what a curriculum has set on the env."""
        if self._failures.forgive(env, error, steps=steps) > 1:
            with contextlib.suppress(Exception):
                close_all([self.envs[env]])
            self._readers.pop(env, None)
            try:
                self.envs[env] = self._create(env)
                self.adapters[env] = self._adapt(self.envs[env], self._mask_key)
            except Exception as next_error:
                self._recover(env, next_error, steps=0)
