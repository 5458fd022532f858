"""The sizes of a team: what its agents see, what they can do, and who shares a network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from rllib_vdn_qmix.core.heads import Heads, is_plain, value_shape

FINGERPRINT_SIZE = 2


@dataclass(frozen=True)
class Image:
    """A picture inside a flat row: it starts at `offset` and has the env's own 3-D `shape`."""

    offset: int
    shape: tuple[int, ...]
    channels_first: bool
    peak: float

    @property
    def columns(self) -> slice:
        return slice(self.offset, self.offset + math.prod(self.shape))


@dataclass(frozen=True)
class EntitySet:
    """A set inside a flat row. Its slots of `size` numbers start at `offset`.

    A slot of zeros is empty.

    Attributes:
        count: The number of slots, or None where they go on to the row's end.
        first_action: The action that picks the member in slot 0; the next ones pick the others.
    """

    offset: int
    size: int
    count: int | None
    first_action: int | None = None

    @property
    def columns(self) -> np.ndarray:
        """[count, size]; of the first slot alone, where there is no count."""
        slots = 1 if self.count is None else self.count
        return self.offset + np.arange(slots * self.size).reshape(slots, self.size)


@dataclass(frozen=True)
class Features:
    """A flat row of numbers. `shape` is the env's own for a single array, else `(size,)`.

    A row with sets of no fixed count ends in one slot of each, and grows by repeating those.
    """

    shape: tuple[int, ...]
    dtype: str = "float32"
    images: tuple[Image, ...] = ()
    sets: tuple[EntitySet, ...] = ()
    ignored: tuple[range, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def growth(self) -> int:
        """The columns by which the row grows at a time; 0 if it never does."""
        return sum(one.size for one in self.sets if one.count is None)

    @cached_property
    def vector_columns(self) -> np.ndarray:
        """The columns that are read, and belong to no image and no set."""
        outside = np.ones(self.size, bool)
        parts: list[Image | EntitySet] = [*self.images, *self.sets]
        for columns in (*(part.columns for part in parts), *self.ignored):
            outside[columns] = False
        return np.flatnonzero(outside)

    @property
    def structure(self) -> tuple[Any, ...]:
        """What a network that reads the row depends on, which the number of members is not."""
        sets = [(one.size, one.first_action is not None) for one in self.sets]
        return len(self.vector_columns), [image.shape for image in self.images], sets

    def fit[Array: (np.ndarray, Tensor)](self, rows: Array) -> Array:
        """`rows` [..., any width] without the padding beyond this row, and with whole slots."""
        if not self.growth:
            return rows[..., : self.size]
        slots = max(0, math.ceil((rows.shape[-1] - self.size) / self.growth))
        return widen(rows, self.size + slots * self.growth)

    def members[Array: (np.ndarray, Tensor)](self, rows: Array, one: EntitySet) -> Array:
        """[R, slots, size] of a set, from rows [R, O] that `fit`."""
        if one.count is not None:
            columns = rows[:, one.offset : one.offset + one.count * one.size]
            return columns.reshape(rows.shape[0], one.count, one.size)
        start = self.size - self.growth
        slots = rows[:, start:].reshape(rows.shape[0], -1, self.growth)
        return slots[..., one.offset - start : one.offset - start + one.size]


def widen[Array: (np.ndarray, Tensor)](rows: Array, width: int) -> Array:
    """With zeros up to at least `width` along the last axis."""
    if (missing := width - rows.shape[-1]) <= 0:
        return rows
    if isinstance(rows, Tensor):
        return functional.pad(rows, (0, missing))
    return np.concatenate([rows, np.zeros((*rows.shape[:-1], missing), rows.dtype)], -1)


def common_dtype(dtypes: Sequence[str]) -> str:
    """The smallest dtype that holds all of `dtypes`; the networks read nothing above float32."""
    dtype = np.result_type(*dtypes)
    return dtype.name if dtype.itemsize < 4 else "float32"


def widest(rows: Sequence[Features]) -> Features:
    """The row that holds any of `rows`, padded with zeros."""
    top = max(rows, key=lambda row: row.size)
    shape = top.shape if all(row.shape == top.shape for row in rows) else (top.size,)
    return replace(top, shape=shape, dtype=common_dtype([row.dtype for row in rows]))


@dataclass(frozen=True)
class Network:
    """One set of agent parameters and the team members, by index, that act with it."""

    members: tuple[int, ...]
    trainable: bool = True


@dataclass(frozen=True)
class TeamDims:
    """Per agent, `observations` and `heads`. `state` is None where the env gives none."""

    observations: tuple[Features, ...]
    heads: tuple[Heads, ...]
    state: Features | None
    networks: tuple[Network, ...]

    @property
    def num_agents(self) -> int:
        return len(self.observations)

    @cached_property
    def value_shape(self) -> tuple[int, ...]:
        """Of one agent's values and mask. Its action has all but the last axis."""
        return value_shape(self.heads)

    @property
    def num_actions(self) -> int:
        return math.prod(self.value_shape)

    @cached_property
    def is_continuous(self) -> bool:
        return any(head.ordered for heads in self.heads for head in heads)

    @property
    def action_counts(self) -> tuple[int, ...] | None:
        """Per agent; None unless each has one list of discrete actions."""
        if not all(map(is_plain, self.heads)):
            return None
        return tuple(head.count for (head,) in self.heads)

    @cached_property
    def observation(self) -> Features:
        return widest(self.observations)

    @cached_property
    def has_sets(self) -> bool:
        return any(row.sets for row in self.observations)

    @cached_property
    def growing(self) -> dict[str, int]:
        """Those of "observations" and "state" whose rows grow, and their least widths."""
        found = {"state": self.state.size} if self.state and self.state.growth else {}
        grows = any(row.growth for row in self.observations)
        return found | ({"observations": self.observation.size} if grows else {})

    @property
    def step_bytes(self) -> int:
        """What one step's observations and state take in replay."""
        rows = [self.observation] * self.num_agents + ([self.state] if self.state else [])
        return sum(row.size * np.dtype(row.dtype).itemsize for row in rows)

    def observation_of(self, network: Network) -> Features:
        return widest([self.observations[member] for member in network.members])

    @cached_property
    def mixer_state(self) -> Features:
        """The env's state, or all observations joined, unless those hold sets."""
        if self.state is not None:
            return self.state
        if self.has_sets:
            return Features((0,))
        row = self.observation
        images = tuple(
            replace(image, offset=image.offset + agent * row.size)
            for agent, features in enumerate(self.observations)
            for image in features.images
        )
        return Features((self.num_agents * row.size,), row.dtype, images)

    def state_rows[Array: (np.ndarray, Tensor)](self, observations: Array, state: Array) -> Array:
        """That state [R, S], from a team's stored rows."""
        if self.state or self.has_sets:
            return self.mixer_state.fit(state)
        return observations.reshape(len(observations), -1)


def as_index(indices: Sequence[int]) -> slice | np.ndarray:
    """A slice where the indices are consecutive, so that indexing copies nothing."""
    span = range(indices[0], indices[-1] + 1)
    return slice(span.start, span.stop) if list(indices) == list(span) else np.asarray(indices)
