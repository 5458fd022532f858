"""A natively batched simulator behind the team interface."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import tree

from rllib_vdn_qmix.envs.batched import BatchedEnv, BatchedStep
from rllib_vdn_qmix.envs.failures import Failures
from rllib_vdn_qmix.envs.info import AgentID, EnvError, EnvInfo, Step
from rllib_vdn_qmix.envs.spaces.actions import mask_sizes
from rllib_vdn_qmix.envs.spaces.codec import AgentCodec
from rllib_vdn_qmix.envs.spaces.observations import space_of
from rllib_vdn_qmix.envs.team_envs import Scripted, TeamEnvs, close_all


class Simulator(TeamEnvs):
    """A `BatchedEnv`. Envs that are not asked to step run along, unheeded."""

    def __init__(
        self,
        first: BatchedEnv,
        create: Callable[[], BatchedEnv],
        *,
        with_state: bool,
        mask_key: str,
        failures: Failures,
    ) -> None:
        self.envs = [first]
        self._create, self._failures = create, failures
        self._all = np.arange(self.num_envs)
        batch = first.reset(self._all, self._all)
        has_state = with_state and batch.state is not None
        self.info = EnvInfo(
            agents=tuple(first.possible_agents),
            observation_spaces=dict(first.observation_spaces),
            action_spaces=dict(first.action_spaces),
            state_space=space_of(_row(batch.state, 0)) if has_state else None,
            mask_key=mask_key,
            masks_in_infos=bool(batch.action_masks),
            mask_sizes=mask_sizes(batch.action_masks.values(), axis=1),
            entities=first.entities,
        )
        self._batches = [batch] * self.num_envs
        self._connected: dict[int, Mapping[AgentID, Any]] = {}

    @property
    def num_envs(self) -> int:
        return self.envs[0].num_envs

    def prepare(self, codecs: Mapping[AgentID, AgentCodec]) -> None:
        for agent, codec in codecs.items():
            if codec.features.growth:
                raise EnvError(
                    f"Agent {agent!r} observes a Sequence, which has no batched form. Give a Box "
                    "with a row for each member, zeros in the spare rows, and name it in entities."
                )
        super().prepare(codecs)

    def seen(self, env: int) -> Mapping[AgentID, Any]:
        return self._connected[env] if self.hooks else self.step_of(env).observations

    def final_infos(self, env: int) -> dict[str, float]:
        return {name: float(values[env]) for name, values in self._batches[env].metrics.items()}

    def _reset(self, envs: np.ndarray, seeds: np.ndarray) -> None:
        while True:
            try:
                batch = self.envs[0].reset(envs, seeds)
                break
            except Exception as error:
                self._failures.forgive(0, error, steps=0)
        self._write(envs, batch)
        for env in envs.tolist() if self.hooks else ():
            self._write_connected(env, self.hooks.on_reset(env, self.step_of(env)))  # type: ignore[union-attr]

    def _step(self, envs: np.ndarray, actions: np.ndarray, scripted: Scripted) -> np.ndarray:
        indices = self.action_mask.argmax(-1)
        indices[envs] = actions
        joint = {}
        for agent in self._columns:
            own = (
                [scripted.get(env, {}).get(agent) for env in range(self.num_envs)]
                if scripted
                else []
            )
            if codec := self._codecs.get(agent):
                picked = self.own_actions(agent, indices)
                if all(action is None for action in own):
                    joint[agent] = codec.actions.actions(picked)
                    continue
                others = codec.actions.each(picked)
            else:
                others = [self.info.action_spaces[agent].sample() for _ in range(self.num_envs)]
            rows = [usual if given is None else given for usual, given in zip_longest(others, own)]
            joint[agent] = tree.map_structure(lambda *parts: np.stack(parts), *rows)
        acted = self.present.copy()
        try:
            batch = self.envs[0].step(joint)
        except Exception as error:
            if self._failures.forgive(0, error, steps=int(self.steps.max())) > 1:
                with contextlib.suppress(Exception):
                    close_all(self.envs)
                self.envs[0] = self._create()
                self.envs[0].reset(self._all, self._all)
            return envs[:0]

        self._failures.any_step_worked = True
        self.terminated[:] = batch.terminated
        self.truncated[:] = ~self.terminated & np.asarray(batch.truncated, bool)
        for agent, column in self._columns.items():
            self.rewards[:, column] = batch.rewards.get(agent, 0)
        if batch.shaped_rewards or self.shaped_rewards is not None:
            self.shaped_rewards = np.zeros_like(self.rewards)
            for agent, column in self._columns.items():
                self.shaped_rewards[:, column] = batch.shaped_rewards.get(agent, 0)
        self._write(self._all, batch)
        for env in envs.tolist() if self.hooks else ():
            chosen = {
                a: _row(joint[a], env) for a, column in self._columns.items() if acted[env, column]
            }
            self._write_connected(env, self.hooks.on_step(env, chosen, self.step_of(env)))  # type: ignore[union-attr]

        ended = self.terminated | self.truncated
        if ended.any():
            del self._failures.streaks[0]
            ended[envs] = False
            if len(unheeded := np.flatnonzero(ended)):
                self._write(unheeded, self.envs[0].reset(unheeded, unheeded))
        return envs

    def _write(self, envs: np.ndarray, batch: BatchedStep) -> None:
        rows = self.rows(envs)
        for env in envs.tolist():
            self._batches[env] = batch
        for agent, column in self._columns.items():
            present = np.asarray(batch.present[agent])[rows] if agent in batch.present else True
            self.present[rows, column] = ~self.terminated[rows] & np.asarray(present, bool)
            if not (codec := self._codecs.get(agent)):
                continue
            own = _row(batch.observations[agent], rows)
            if not (self.hooks and self.hooks.changes_observations):
                out = self.observations[rows, column, : codec.features.size]
                codec.write(own, out)
                if rows is envs:
                    self.observations[rows, column, : codec.features.size] = out
            given = _row(batch.action_masks[agent], rows) if agent in batch.action_masks else None
            mask = codec.mask(own, None, {self.info.mask_key: given}, (len(envs),))
            self._any_masks |= mask is not None
            if self._any_masks:
                legal = codec.actions.real if mask is None else mask
                self.action_mask[rows, *self.own_part(agent)] = legal
        self.observations[~self.present] = 0
        if self._state:
            out = self.state[rows]
            try:
                self._state.write(_row(batch.state, rows), out)
            except EnvError as error:
                raise EnvError(f"The state{error}") from None
            self.state[rows] = out

    def _write_connected(self, env: int, seen: Mapping[AgentID, Any]) -> None:
        self._connected[env] = seen
        for agent, codec in self._codecs.items():
            if self.present[env, column := self._columns[agent]]:
                codec.write(seen[agent], self.observations[env, column, : codec.features.size])
                if (mask := codec.mask(None, seen[agent], None)) is not None:
                    self._any_masks = True
                    self.action_mask[env, *self.own_part(agent)] = mask

    def step_of(self, env: int) -> Step:
        """One env's part of the latest batch, as a Python env would have returned it."""
        batch, agents = self._batches[env], self.info.agents
        present = [agent for agent, there in zip(agents, self.present[env], strict=True) if there]
        terminated, truncated = bool(self.terminated[env]), bool(self.truncated[env])
        info = self.final_infos(env) if terminated or truncated else {}
        infos = {agent: dict(info) for agent in agents if agent in present or terminated}
        for agent in batch.action_masks.keys() & infos.keys():
            infos[agent][self.info.mask_key] = _row(batch.action_masks[agent], env)
        return Step(
            present,
            {agent: copy.deepcopy(_row(batch.observations[agent], env)) for agent in present},
            infos,
            dict(zip(agents, self.rewards[env].tolist(), strict=True)),
            terminated,
            truncated,
        )


def _row(structure: Any, index: Any) -> Any:
    if isinstance(structure, np.ndarray):
        return structure[index]
    return tree.map_structure(lambda array: np.asarray(array)[index], structure)
