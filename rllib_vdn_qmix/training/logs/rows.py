"""Reads the rows of logs into arrays, and checks each by itself."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rllib_vdn_qmix.core.dims import widest
from rllib_vdn_qmix.core.heads import corner, real_actions, value_shape
from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.envs.spaces.codec import AgentCodec
from rllib_vdn_qmix.envs.spaces.observations import Flattener, own_view
from rllib_vdn_qmix.training.logs.columns import (
    BadRow,
    LogError,
    flattened,
    read_numbers,
    read_values,
    refuse,
)
from rllib_vdn_qmix.training.plan import Plan


class Rows(NamedTuple):
    """A row for each agent and step. `actions` are -1 where there is none."""

    file: np.ndarray
    episode: np.ndarray
    step: np.ndarray
    agent: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    sees: np.ndarray
    has_state: np.ndarray
    observations: np.ndarray
    action_mask: np.ndarray
    actions: np.ndarray
    state: np.ndarray

    @property
    def acts(self) -> np.ndarray:
        return self.actions.reshape(len(self.actions), -1)[:, 0] >= 0

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(*(column[rows] for column in self))


def log_error(file: Any, episode: Any, step: Any, problem: str) -> LogError:
    return LogError(f"{file}, episode {episode}, step {step}: {problem}.")


def read_rows(file: str, table: pa.Table, plan: Plan) -> Rows:
    """The rows of the agents in teams. `agent` is the index among the plan's `codecs`."""
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    try:
        return _read(file, columns, plan)
    except BadRow as bad:
        episode, step, agent = (columns[n][bad.index].as_py() for n in ("episode", "step", "agent"))
        raise log_error(file, episode, step, f"agent {agent!r}: {bad.problem}") from None


def _read(file: str, columns: dict[str, Any], plan: Plan) -> Rows:
    count, codecs, info = len(columns["step"]), list(plan.codecs.values()), plan.info
    heads, seen = [codec.actions.heads for codec in codecs], widest([c.features for c in codecs])
    known = {str(agent): -1 for agent in info.agents} | {
        str(c.agent): n for n, c in enumerate(codecs)
    }
    agents = np.array([known.get(str(a), -2) for a in columns["agent"].to_pylist()])
    refuse(agents == -2, f"the agents are {list(info.agents)}")
    steps = read_numbers(columns["step"], 1, "step")[:, 0]
    refuse((steps < 0) | (steps % 1 != 0), "a step must be a whole number, from 0 or 1 on")
    sees, acts = (np.asarray(columns[name].is_valid()) for name in ("observation", "action"))
    refuse(acts & ~sees, "it has an action, but no observation")
    state = Flattener(info.state_space) if info.state_space and not info.state_is_joined else None
    rows = Rows(
        np.full(count, file, object),
        np.array(columns["episode"].to_pylist(), object),
        steps.astype(np.int64),
        agents,
        reward=np.zeros(count, np.float32),
        terminated=np.zeros(count, bool),
        truncated=np.zeros(count, bool),
        sees=sees,
        has_state=np.asarray(columns["state"].is_valid()) if state else np.zeros(count, bool),
        observations=np.zeros((count, seen.size), seen.dtype),
        action_mask=real_actions(heads)[agents],
        actions=np.full((count, *value_shape(heads)[:-1]), -1, np.int16),
        state=np.zeros((count, state.features.size if state else 0), np.float32),
    )
    for name in ("reward", "terminated", "truncated"):
        with _Subset(acts | np.asarray(columns[name].is_valid())) as own:
            numbers = read_numbers(columns[name].take(own), 1, name)[:, 0]
            refuse(np.abs(numbers) > np.finfo(np.float32).max, f"its {name} is too large")
            getattr(rows, name)[own] = numbers
    for index, codec in enumerate(codecs):
        part = corner(codec.actions.shape, rows.action_mask.shape[1:])
        with _Subset(sees & (agents == index)) as own:
            if len(own):
                _read_view(columns, own, codec, plan, rows, part)
        with _Subset(acts & (agents == index)) as own:
            if len(own):
                _read_actions(columns["action"].take(own), own, codec, rows, part)
    if state:
        with _Subset(rows.has_state) as own:
            rows.state[own] = _flat(columns["state"].take(own), info.state_space, state, "state")
    return rows.take(agents >= 0)


def _read_view(
    columns: dict[str, Any], own: np.ndarray, codec: AgentCodec, plan: Plan, rows: Rows, part: Any
) -> None:
    seen, key = columns["observation"].take(own), plan.info.mask_key
    space = own_view(plan.info.observation_spaces[codec.agent], key)
    rows.observations[own, : codec.features.size] = _flat(
        seen, space, codec.flattener, "observation"
    )
    masks = columns["action_mask"].take(own) if "action_mask" in columns else pa.nulls(len(own))
    if pa.types.is_struct(seen.type) and key in seen.type.names:
        masks = seen.field(key)
    with _Subset(np.asarray(masks.is_valid())) as given:
        if len(given):
            size = len(flattened(masks.take(given[:1]), "action_mask")[0])
            flat = read_numbers(masks.take(given), size, "action_mask")
            try:
                rows.action_mask[own[given], *part] = codec.actions.mask(flat, (len(given),))
            except EnvError as error:
                raise BadRow(0, f"it {str(error).rstrip('.')}") from None


def _read_actions(column: Any, own: np.ndarray, codec: AgentCodec, rows: Rows, part: Any) -> None:
    table = codec.actions
    indices = table.indices(read_values(column, table.space, "action"), len(own))
    refuse(indices.reshape(len(own), -1)[:, 0] < 0, f"its action is illegal: not in {table.space}")
    rows.actions[own] = 0
    rows.actions[own, *part[:-1]] = indices
    legal = np.take_along_axis(rows.action_mask[own], rows.actions[own][..., None], -1)
    refuse(~legal.reshape(len(own), -1).all(1), "its action is illegal under its action_mask")


def _flat(column: Any, space: Any, flattener: Flattener, name: str) -> np.ndarray:
    values = read_values(column, space, name)
    out = np.zeros((len(column), flattener.features.size), flattener.features.dtype)
    try:
        flattener.write(values, out)
    except EnvError:
        # Only now is it worth the time to go row by row.
        for row in range(len(out)):
            try:
                flattener.write(read_values(column[row : row + 1], space, name), out[:1])
            except EnvError:
                raise BadRow(row, f"its {name} is not in {space}") from None
    return out


class _Subset:
    """Within, rows are counted among those `chosen`, whose indices it gives."""

    def __init__(self, chosen: np.ndarray) -> None:
        self._rows = np.flatnonzero(chosen)

    def __enter__(self) -> np.ndarray:
        return self._rows

    def __exit__(self, _: Any, error: Any, __: Any) -> None:
        if isinstance(error, BadRow):
            error.index = int(self._rows[error.index])
