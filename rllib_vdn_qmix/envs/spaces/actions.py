"""Action spaces of any structure as numbered choices, in one head or in several."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import tree
from gymnasium import Space, spaces

from rllib_vdn_qmix.core.heads import Head, real_actions, value_shape
from rllib_vdn_qmix.envs.info import ActionFormat, EnvError
from rllib_vdn_qmix.envs.spaces.levels import LEVELS, levels_of
from rllib_vdn_qmix.envs.spaces.observations import keyed_parts, shape_of

# Of one head, and of a joint head that "auto" still makes.
MAX_ACTIONS, MOST_JOINT_ACTIONS = 10_000, 256


class ActionCoding(NamedTuple):
    """The options `split_actions` and `action_levels`."""

    split: bool | Literal["auto"] = "auto"
    levels: int = LEVELS


class ActionTable:
    """A joint head numbers the combinations of a space's choices; the last choice runs fastest.

    Split heads number each choice by itself. `mask_sizes` are those of the env's masks.

    Attributes:
        values: For each choice, what its options stand for in the env's space.
        shape: Of the agent's values and masks, (A,) or (K, A).
        start: Of a Discrete space; else None.
    """

    def __init__(
        self, space: Space, coding: ActionCoding = ActionCoding(), mask_sizes: Collection[int] = ()
    ) -> None:
        self.space = space
        self.choices, self.values = zip(*_choices(space, coding.levels), strict=True)
        self._counts = [choice.count for choice in self.choices]
        count, split = math.prod(self._counts), coding.split
        if split == "auto":
            is_large = count > MOST_JOINT_ACTIONS and count not in mask_sizes
            split = is_large or any(choice.ordered for choice in self.choices)
        self.heads = self.choices if split else (Head(count),)
        self.shape = value_shape([self.heads])
        if self.shape[-1] > MAX_ACTIONS:
            raise EnvError(
                f"{space} has {count} combinations, and a joint head takes at most {MAX_ACTIONS}. "
                "Leave out split_actions, and give a mask per choice, not per combination."
            )
        self.start = int(space.start) if isinstance(space, spaces.Discrete) else None

    @cached_property
    def real(self) -> np.ndarray:
        """A mask of that `shape` which is false in the padding."""
        return real_actions([self.heads])[0]

    @property
    def idle(self) -> Any:
        """For an agent that does not act: the first choices, and the amounts nearest to 0."""
        nearest = (
            np.abs(values.astype(float)).argmin() * choice.ordered
            for choice, values in zip(self.choices, self.values, strict=True)
        )
        idle = _assemble(self.space, (v[n] for v, n in zip(self.values, nearest, strict=True)))
        return idle if self.start is None else self.start

    def action(self, index: Any) -> Any:
        """The action in the env's own space, from one index or one for each head."""
        if self.start is not None:
            return self.start + int(index)
        return self.actions(index)

    def each(self, indices: np.ndarray) -> list[Any]:
        """The `action` of each row."""
        if self.start is not None:
            return [self.start + index for index in indices.tolist()]
        return list(self.actions(indices) if self.space.shape else map(self.actions, indices))

    def actions(self, indices: Any) -> Any:
        """Actions in the env's own structure. Each array has the leading axes of `indices`."""
        is_split = len(self.heads) > 1
        digits = np.transpose(indices) if is_split else np.unravel_index(indices, self._counts)
        return _assemble(self.space, (v[d] for v, d in zip(self.values, digits, strict=True)))

    def indices(self, actions: Any, rows: int) -> np.ndarray:
        """The inverse of `actions`, for that many rows. An amount becomes its nearest level.

        It is -1 for an action outside the space. One of another structure raises a ValueError.
        """
        entries = np.concatenate(list(_entries(self.space, actions, rows)), 1)
        digits = np.empty(entries.shape, np.int64)
        for index, (choice, own) in enumerate(zip(self.choices, self.values, strict=True)):
            given, levels = entries[:, index], own.astype(float)
            digits[:, index] = found = np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, given)
            if choice.ordered and own.dtype.kind == "f":
                # A bound may be given with more digits than the space's own type has.
                given = given.astype(own.dtype)
            is_member = (own[0] <= given) & (given <= own[-1])
            if own.dtype.kind != "f":
                is_member &= given % 1 == 0 if choice.ordered else given == levels[found]
            digits[~is_member, index] = -1
        is_outside = np.asarray((digits < 0).any(1))
        if len(self.heads) > 1:
            return np.where(is_outside[:, None], -1, digits)
        return np.where(is_outside, -1, np.ravel_multi_index(tuple(digits.T), self._counts, "clip"))

    def mask(self, given: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """[*batch, *shape], from a mask per choice (in parts or end to end) or per combination.

        The entries of a Box may be left out, or be None among the parts.
        """
        given = _in_order(given, self.space)
        in_parts = isinstance(given, tuple) and not np.isscalar(given[0])
        if in_parts:
            parts = [np.reshape(p, (*batch, -1)) for p in tree.flatten(given) if p is not None]
            given = np.concatenate(parts, -1)
        flat, count = np.asarray(given).reshape(*batch, -1) > 0, self.shape[-1]
        if len(self.heads) > 1:
            return self._split_mask(flat)
        if flat.shape[-1] == sum(self._counts) and len(self._counts) > 1:
            legal, *others = np.split(flat, np.cumsum(self._counts)[:-1], axis=-1)
            for other in others:
                legal = (legal[..., None] & other[..., None, :]).reshape(*batch, -1)
            if not in_parts and legal.shape == flat.shape and (legal != flat).any():
                raise EnvError(
                    f"has an action mask of {count} entries, which for {self.space} could be "
                    "one per choice or one per combination. Give a tuple with a mask for each "
                    f"choice, or, to mask combinations, make the space Discrete({count})."
                )
            return legal
        if flat.shape[-1] != count:
            raise EnvError(
                f"has an action mask of {flat.shape[-1]} entries, but {self.space} has "
                f"{count} actions. Give one entry per action."
            )
        return flat

    def _split_mask(self, flat: np.ndarray) -> np.ndarray:
        real = self.real
        discrete = real & [[not head.ordered] for head in self.heads]
        for covered in (real, discrete):
            if flat.shape[-1] == np.count_nonzero(covered):
                mask = np.tile(real, (*flat.shape[:-1], 1, 1))
                mask[..., covered] = flat
                return mask
        raise EnvError(
            f"has an action mask of {flat.shape[-1]} entries, but the split heads of {self.space} "
            f"have {np.count_nonzero(discrete)} discrete options. Give one entry for each, or to "
            "mask combinations, set split_actions=False."
        )


def mask_sizes(masks: Iterable[Any], *, axis: int = 0) -> tuple[int, ...]:
    """Of those `masks` that are not given in parts, from `axis` on."""
    shapes = (shape_of(mask) for mask in masks if not isinstance(mask, tuple))
    return tuple(sorted({math.prod(shape[axis:]) for shape in shapes if shape}))


def joint_action(actions: list[Any], action_format: ActionFormat) -> Any:
    """All agents' actions, in order, for an env that takes no dict."""
    return np.array(actions) if action_format == "array" else tuple(actions)


def _choices(space: Any, levels: int) -> Iterator[tuple[Head, np.ndarray]]:
    if isinstance(space, (spaces.Tuple, spaces.Dict)):
        for _, part in keyed_parts(space):
            yield from _choices(part, levels)
    elif math.prod(space.shape or ()) > MAX_ACTIONS:
        raise EnvError(
            f"An action of the shape {space.shape} has over {MAX_ACTIONS} entries, which is the "
            "limit. Share them out among more agents."
        )
    elif isinstance(space, spaces.Box):
        yield from ((Head(len(own), ordered=True), own) for own in levels_of(space, levels))
    elif isinstance(space, spaces.MultiBinary):
        yield from [(Head(2), np.arange(2, dtype=space.dtype))] * math.prod(space.shape)
    elif isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        if max(counts) > MAX_ACTIONS:
            raise EnvError(
                f"{space} has one choice among {max(counts)} actions, and the limit is "
                f"{MAX_ACTIONS}. Make it a MultiDiscrete of its parts, or a Box if it is an amount."
            )
        for start, count in zip(np.ravel(space.start).tolist(), counts, strict=True):
            yield Head(count), np.arange(start, start + count, dtype=space.dtype)
    else:
        raise EnvError(
            f"{space} cannot be acted in. Use Discrete, MultiDiscrete, MultiBinary or Box, alone "
            "or in a Dict or a Tuple."
        )


def _assemble(space: Any, entries: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, entries) for part in space)
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, entries) for key, part in space.items()}
    flat = np.array([next(entries) for _ in range(math.prod(space.shape))]).T
    shaped = np.ascontiguousarray(flat).reshape((*flat.shape[:-1], *space.shape))
    return shaped[()] if isinstance(space, spaces.Discrete) else shaped


def _entries(space: Any, actions: Any, rows: int) -> Iterator[np.ndarray]:
    """[rows, entries] for each array of the space."""
    try:
        if isinstance(space, (spaces.Tuple, spaces.Dict)):
            for key, part in keyed_parts(space):
                yield from _entries(part, actions[key], rows)
        else:
            yield np.asarray(actions, float).reshape(rows, math.prod(space.shape))
    except (LookupError, TypeError) as error:
        raise ValueError(repr(error)) from None


def _in_order(mask: Any, space: Space) -> Any:
    """With tuples in place of dicts."""
    if isinstance(mask, Mapping) and isinstance(space, spaces.Dict):
        return tuple(_in_order(mask.get(key), part) for key, part in space.items())
    if isinstance(mask, tuple) and isinstance(space, spaces.Tuple) and len(mask) == len(space):
        return tuple(map(_in_order, mask, space, strict=True))
    return mask
