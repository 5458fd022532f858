"""Writes the episodes that a sampler plays as logs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from gymnasium import spaces

from rllib_vdn_qmix.envs.info import AgentID, Step
from rllib_vdn_qmix.envs.spaces.observations import Flattener, own_view
from rllib_vdn_qmix.training.logs.columns import flat_value, size_of
from rllib_vdn_qmix.training.logs.files import SUFFIXES, LogFiles
from rllib_vdn_qmix.training.sampler import Sampler

_ROWS_AT_ONCE, _BYTES_AT_ONCE = 2**15, 2**25


class LogWriter:
    """The envs' hooks, around any that they have. The file appears only once it is whole."""

    def __init__(self, sampler: Sampler, path: Path, *, first_episode: int) -> None:
        self._envs, self._info, self._codecs = sampler.envs, sampler.plan.info, sampler.plan.codecs
        self._inner, info = sampler.envs.hooks, sampler.plan.info
        self.changes_observations = bool(self._inner and self._inner.changes_observations)
        self._seen = {a: own_view(info.observation_spaces[a], info.mask_key) for a in self._codecs}
        numbers = (
            sum(map(size_of, self._seen.values())) // len(self._seen) + self._envs.state.shape[1]
        )
        self._most_rows = min(_ROWS_AT_ONCE, _BYTES_AT_ONCE // (4 * numbers))
        is_numbered = all(type(agent) is int for agent in self._codecs)
        self._ids = {agent: agent if is_numbered else str(agent) for agent in self._codecs}
        self._schema = pa.schema(
            {
                "episode": pa.int64(),
                "step": pa.int64(),
                "agent": pa.int64() if is_numbered else pa.string(),
                "observation": _column_type(list(self._seen.values())),
                "action": _column_type([info.action_spaces[agent] for agent in self._codecs]),
                "reward": pa.float64(),
                "terminated": pa.bool_(),
                "truncated": pa.bool_(),
                "action_mask": pa.list_(pa.bool_()),
            }
            | ({"state": pa.list_(pa.float32())} if info.state_space else {})
        )
        self._path, self._partial = path, path.with_name(f".{path.name}.{os.getpid()}.partial")
        self._rows: list[dict[str, Any]] = []
        self._episodes: dict[int, list[dict[str, Any]]] = {}
        self._latest: dict[int, dict[AgentID, dict[str, Any]]] = {}
        self._unseen: dict[int, Step] = {}
        self._numbers: dict[int, int] = {}
        self._count = first_episode

    def __enter__(self) -> LogWriter:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = pyarrow.parquet.ParquetWriter(self._partial, self._schema)
        self._envs.hooks = self
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        self._envs.hooks = self._inner
        try:
            with self._file:
                for env in list(self._episodes) if kind is None else ():
                    self._finish(env)
                self._flush()
            if kind is None:
                self._partial.replace(self._path)
        finally:
            self._partial.unlink(missing_ok=True)

    def before_reset(self, env: int) -> None:
        if self._inner:
            self._inner.before_reset(env)

    def on_reset(self, env: int, step: Step) -> Mapping[AgentID, Any]:
        self._finish(env)
        self._episodes[env], self._latest[env], self._unseen[env] = [], {}, step
        self._numbers[env], self._count = self._count, self._count + 1
        return self._inner.on_reset(env, step) if self._inner else step.observations

    def on_step(self, env: int, actions: dict[AgentID, Any], step: Step) -> Mapping[AgentID, Any]:
        shown = {*step.present, *step.cut}
        paid = {a: float(np.asarray(step.rewards.get(a, 0)).item()) for a in self._codecs}
        # One who has left, or is yet to come, has no row. The team's return must still add up.
        rowless = sum(reward for agent, reward in paid.items() if agent not in self._latest[env])
        for agent, row in list(self._latest[env].items()):
            is_over = step.terminated or step.truncated or agent in step.left
            truncated = agent in step.cut or (step.truncated and agent in shown)
            row["reward"], rowless = paid[agent] + rowless, 0
            row |= {"terminated": is_over and not truncated, "truncated": truncated}
            if agent in actions:
                row["action"] = self._cell(
                    "action", actions[agent], self._info.action_spaces[agent]
                )
            if is_over:
                del self._latest[env][agent]
        self._unseen[env] = step
        return self._inner.on_step(env, actions, step) if self._inner else step.observations

    def watch(self) -> None:
        """To follow each reset and step, when the masks and the state have been read."""
        envs = self._envs
        for env, step in self._unseen.items():
            latest, is_over = self._latest[env], step.terminated or step.truncated
            state = envs.state[env].astype(np.float32) if self._info.state_space else None
            for agent in self._codecs:
                is_shown = agent in step.present or agent in step.cut
                goes_on = not (is_over or agent in step.cut) and (is_shown or agent in latest)
                if not (goes_on or (is_shown and self._has_rows(env, agent))):
                    continue
                row: dict[str, Any] = {"episode": self._numbers[env], "step": int(envs.steps[env])}
                row |= {"agent": self._ids[agent], "terminated": False, "truncated": False}
                if is_shown:
                    row["observation"] = self._cell(
                        "observation", step.observations[agent], self._seen[agent]
                    )
                    row["action_mask"] = self._mask(env, agent)
                    row["state"], state = state, None
                self._episodes[env].append(row)
                if goes_on:
                    latest[agent] = row
        self._unseen.clear()

    def _has_rows(self, env: int, agent: AgentID) -> bool:
        return any(row["agent"] == self._ids[agent] for row in reversed(self._episodes[env]))

    def _cell(self, column: str, value: Any, space: Any) -> Any:
        flat, kind = flat_value(value, space), self._schema.field(column).type
        return (
            np.array(flat, kind.value_type.to_pandas_dtype(), ndmin=1)
            if pa.types.is_list(kind)
            else flat
        )

    def _mask(self, env: int, agent: AgentID) -> np.ndarray | None:
        real = self._codecs[agent].actions.real
        legal = self._envs.action_mask[env, *self._envs.own_part(agent)][real]
        return None if legal.all() else legal

    def _finish(self, env: int) -> None:
        """An episode that was cut short has been truncated one step before its latest rows."""
        rows, latest = self._episodes.pop(env, []), self._latest.pop(env, {})
        for row in latest.values():
            before = (r for r in reversed(rows) if r["agent"] == row["agent"] and r is not row)
            if previous := next(before, None):
                previous["truncated"] = True
            else:
                rows = [other for other in rows if other is not row]
        self._rows += rows
        if len(self._rows) >= self._most_rows:
            self._flush()

    def _flush(self) -> None:
        self._file.write_table(pa.Table.from_pylist(self._rows, self._schema))
        self._rows = []


def next_episode(folder: Path) -> int:
    """The number after those of the logs in `folder`, so that more can be added."""
    if not any(file.suffix.lower() in SUFFIXES for file in folder.glob("*")):
        return 0
    return 1 + max((one for one in LogFiles(folder).episodes() if type(one) is int), default=-1)


def _column_type(by_agent: list[Any]) -> pa.DataType:
    if all(isinstance(space, spaces.Discrete) for space in by_agent):
        return pa.int64()
    dtypes = [leaf.space.dtype for space in by_agent for leaf in Flattener(space).leaves]
    return pa.list_(pa.from_numpy_dtype(np.result_type(*dtypes)))
