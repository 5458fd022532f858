"""Between the values of a space and Arrow's columns."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from gymnasium import spaces

from rllib_vdn_qmix.envs.spaces.observations import keyed_parts

KEYS = ("episode", "step", "agent")
REQUIRED = (*KEYS, "observation", "action", "reward", "terminated", "truncated")
OPTIONAL = ("action_mask", "state")


class LogError(ValueError):
    """The logs cannot be learnt from as they are."""


class BadRow(Exception):
    """What is wrong with the row of that `index`, for whoever knows where it came from."""

    def __init__(self, index: Any, problem: str) -> None:
        self.index, self.problem = int(index), problem


def refuse(is_bad: Any, problem: str) -> None:
    if len(rows := np.flatnonzero(is_bad)):
        raise BadRow(rows[0], problem)


def flat_value(value: Any, space: Any) -> Any:
    """One whole number for a Discrete. Else a list of all its numbers, part after part."""
    if isinstance(space, spaces.Discrete):
        return int(value)
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        return np.concatenate(
            [np.ravel(flat_value(value[k], part)) for k, part in keyed_parts(space)]
        )
    return np.array(value, space.dtype).ravel()


def read_values(column: Any, space: Any, name: str) -> Any:
    """Rows without nulls as the space's own structure, each array with a leading axis.

    A value is a number or a list of all its numbers, nested or not. A Dict may be a struct.
    """
    if pa.types.is_struct(column.type) and isinstance(space, (spaces.Dict, spaces.Tuple)):
        fields = dict(zip(column.type.names, column.flatten(), strict=True))
        if missing := [str(key) for key, _ in keyed_parts(space) if str(key) not in fields]:
            raise BadRow(0, f"its {name} has no field {missing[0]!r}, as {space} does")
        return {k: read_values(fields[str(k)], part, name) for k, part in keyed_parts(space)}
    return _split(read_numbers(column, size_of(space), name), space)


def read_numbers(column: Any, size: int, name: str) -> np.ndarray:
    """[rows, `size`]."""
    count = len(column)
    numbers, owners = flattened(column, name)
    sizes = np.bincount(owners, minlength=count)
    for row in np.flatnonzero(sizes != size)[:1]:
        raise BadRow(row, f"its {name} has {sizes[row]} numbers, and must have {size}")
    rows = numbers.reshape(count, size)
    refuse(~np.isfinite(rows).all(1), f"its {name} is missing, NaN or infinite")
    return rows


def flattened(column: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers in a column of numbers or nested lists, and the row of each."""
    column, owners = getattr(column, "storage", column), np.arange(len(column))
    while hasattr(column, "value_lengths"):
        owners = owners.repeat(column.value_lengths().fill_null(0).to_numpy())
        column = column.flatten()
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    if not any(is_kind(column.type) for is_kind in (*kinds, pa.types.is_decimal)):
        raise BadRow(0, f"its {name} is of the type {column.type}. Store numbers, or lists of them")
    if column.null_count or not (pa.types.is_integer(column.type) or column.type == pa.float32()):
        column = pc.cast(column, pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False), owners


def size_of(space: Any) -> int:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        return sum(size_of(part) for _, part in keyed_parts(space))
    if space.shape is None:
        raise LogError(f"Logs cannot hold {space}. Use a Box with a row for each member.")
    return math.prod(space.shape)


def _split(rows: np.ndarray, space: Any) -> Mapping[Any, Any] | np.ndarray:
    if not isinstance(space, (spaces.Dict, spaces.Tuple)):
        return rows.reshape(len(rows), *space.shape)
    ends = np.cumsum([size_of(part) for _, part in keyed_parts(space)])
    columns = zip(keyed_parts(space), np.split(rows, ends[:-1], 1), strict=True)
    return {key: _split(own, part) for (key, part), own in columns}
