"""Observations and states as flat rows of numbers."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tree
from gymnasium import Space, spaces

from rllib_vdn_qmix.core.dims import EntitySet, Features, Image, common_dtype
from rllib_vdn_qmix.envs.info import EnvError

STATE_KEY = "state"
_SMALLEST_IMAGE_SIDE = 16
_ARRAYS = (spaces.Box, spaces.MultiBinary)


class Leaf(NamedTuple):
    """A space without parts, the keys that lead to it, and its columns in the row."""

    path: tuple[Any, ...]
    space: Space
    columns: slice


class Flattener:
    """Writes a space's values into rows: arrays as they are, discrete values one-hot.

    The members of Sequences follow in slots, each behind a 1.

    Attributes:
        sequences: Each Sequence's columns in the first slot, and the flattener of its members.
    """

    features: Features

    def __init__(self, space: Space) -> None:
        self.leaves: list[Leaf] = []
        self.sequences: list[tuple[Leaf, Flattener]] = []
        size, found = 0, list(_leaves(space))
        for path, leaf in (pair for pair in found if _member_space(pair[1]) is None):
            width = spaces.flatdim(leaf)
            self.leaves.append(Leaf(path, leaf, slice(size, size + width)))
            size += width
        for path, leaf in found:
            if (member_space := _member_space(leaf)) is not None:
                member = Flattener(member_space)
                if member.sequences:
                    raise EnvError(f"{leaf} is a set of sets. Give its members a fixed size.")
                columns = slice(size, size := size + 1 + member.features.size)
                self.sequences.append((Leaf(path, leaf, columns), member))
        if not found:
            raise EnvError(f"{space} holds nothing to observe.")
        first = found[0][1]
        alone = len(found) == 1 and isinstance(first, _ARRAYS) and first.shape
        dtypes = [
            leaf.space.dtype if isinstance(leaf.space, _ARRAYS) else "u1" for leaf in self.leaves
        ]
        dtypes += [member.features.dtype for _, member in self.sequences]
        self.features = Features(
            shape=tuple(map(int, first.shape or ())) if alone else (size,),
            dtype=common_dtype([np.dtype(dtype).name for dtype in dtypes]),
            images=tuple(image for leaf in self.leaves if (image := _image(leaf))),
            sets=tuple(
                EntitySet(leaf.columns.start, 1 + member.features.size, None)
                for leaf, member in self.sequences
            ),
        )

    def width(self, value: Any) -> int:
        """The columns that `value` needs."""
        try:
            counts = [_count(_at(value, leaf.path), leaf.space) for leaf, _ in self.sequences]
        except LookupError, TypeError:
            counts = []  # Writing it will tell what is wrong.
        return self.features.size + self.features.growth * (max([1, *counts]) - 1)

    def write(self, value: Any, out: np.ndarray) -> None:
        """Write `value` into `out` [..., O], whose leading axes every array in it shares."""
        for path, space, columns in self.leaves:
            try:
                part = np.asarray(_at(value, path))
                if (
                    self.features.images
                    and part.shape != space.shape
                    and _is_transposed(part, space)
                ):
                    raise ValueError(f"its axes are in another order, {part.shape}")
                if isinstance(space, _ARRAYS):
                    _write_array(part, out[..., columns])
                else:
                    _write_one_hot(part, space, out[..., columns])
            except (LookupError, TypeError, ValueError) as error:
                raise _misfit(path, space, error) from None
        if self.sequences:
            self._write_members(value, out)

    def _write_members(self, value: Any, out: np.ndarray) -> None:
        growth = self.features.growth
        start = self.features.size - growth
        out[start:] = 0
        slots = out[start : len(out) - (len(out) - start) % growth].reshape(-1, growth)
        for (path, space, columns), flattener in self.sequences:
            try:
                if count := _count(members := _at(value, path), space):
                    own = slots[:count, columns.start - start : columns.stop - start]
                    own[:, 0] = 1
                    if not getattr(space, "stack", False):
                        members = stacked(list(members), _member_space(space))
                    flattener.write(members, own[:, 1:])
            except (LookupError, TypeError, ValueError) as error:
                raise _misfit(path, space, error) from None


def own_view(space: Space, mask_key: str) -> Space:
    """The part of an observation that its agent reads: all but the mask and the global state."""
    if not isinstance(space, spaces.Dict):
        return space
    hidden = {mask_key, STATE_KEY} if has_state(space) else {mask_key}
    return spaces.Dict([(key, part) for key, part in space.items() if key not in hidden])


def has_state(space: Space) -> bool:
    """Whether observations carry the global state, as `state` beside the agent's own view."""
    keys = space.keys() if isinstance(space, spaces.Dict) else ()
    return STATE_KEY in keys and any(key in keys for key in ("obs", "observation", "observations"))


def space_of(value: Any) -> Space:
    """A space for an undeclared state, going by one sample of it. A dict may hold text too."""
    if isinstance(value, Mapping):
        return spaces.Dict(
            [(key, space_of(part)) for key, part in value.items() if has_numbers(part)]
        )
    if isinstance(value, tuple) or (
        isinstance(value, (list, np.ndarray)) and shape_of(value) is None
    ):
        return spaces.Tuple([space_of(part) for part in value])
    array = np.asarray(value)
    if array.dtype == np.uint8:
        return spaces.Box(0, 255, array.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, array.shape, np.float32)


def shape_of(value: Any) -> tuple[int, ...] | None:
    """None unless `value` is one array of numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array.shape if array.dtype.kind in "biuf" else None


def has_numbers(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(has_numbers, value.values()))
    if shape_of(value) is not None:
        return True
    return isinstance(value, (list, tuple, np.ndarray)) and any(map(has_numbers, value))


def keyed_parts(space: Any) -> list[tuple[Any, Any]]:
    """Those of a Dict or a Tuple, each with its key or index."""
    return list(space.items() if isinstance(space, spaces.Dict) else enumerate(space))


def _leaves(space: Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Space]]:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        for key, part in keyed_parts(space):
            yield from _leaves(part, (*path, key))
    elif (
        isinstance(space, (*_ARRAYS, spaces.Discrete, spaces.MultiDiscrete))
        or _member_space(space) is not None
    ):
        yield path, space
    else:
        raise EnvError(
            f"{space} cannot be observed. Use Box, Discrete, MultiDiscrete or MultiBinary, alone "
            "or in a Dict, a Tuple or a Sequence."
        )


def _member_space(space: Space) -> Any:
    """Of a Sequence or of RLlib's Repeated; None for any other space."""
    return getattr(space, "feature_space", getattr(space, "child_space", None))


def _count(value: Any, space: Any) -> int:
    """The members of a set. A stacked one has an array for each of their parts."""
    return len(tree.flatten(value)[0] if getattr(space, "stack", False) else value)


def stacked(members: list[Any], space: Space) -> Any:
    """Values of a space as one of its structure, with a list in place of each array."""
    if isinstance(space, spaces.Dict):
        return {key: stacked([m[key] for m in members], part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return [stacked([m[index] for m in members], part) for index, part in enumerate(space)]
    return members


def _at(value: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        value = value[key]
    return value


def _misfit(path: tuple[Any, ...], space: Space, error: Exception) -> EnvError:
    place = "".join(f"[{key!r}]" for key in path)
    return EnvError(
        f"{place} does not fit the declared space {space} ({error!r}). Declare the space that the "
        "env really returns."
    )


def _image(leaf: Leaf) -> Image | None:
    if not isinstance(leaf.space, spaces.Box):
        return None
    shape = tuple(map(int, leaf.space.shape))
    if len(shape) == 2 and leaf.space.dtype == np.uint8:
        shape = (*shape, 1)
    if len(shape) != 3:
        return None
    channels_first = shape[0] < min(shape[1:])
    if min(shape[1:] if channels_first else shape[:2]) < _SMALLEST_IMAGE_SIDE:
        return None
    peak = float(max(leaf.space.high.max(), -float(leaf.space.low.min())))
    return Image(leaf.columns.start, shape, channels_first, peak if 0 < peak < math.inf else 1.0)


def _is_transposed(array: np.ndarray, space: Any) -> bool:
    """Whether `array` is an image that would fit its row, but with the pixels mixed up."""
    given, declared = ([n for n in shape if n > 1] for shape in (array.shape[-3:], space.shape))
    return len(space.shape) == 3 and given != declared and sorted(given) == sorted(declared)


def _write_array(array: np.ndarray, out: np.ndarray) -> None:
    array = array.reshape(out.shape)
    if array.dtype == out.dtype or out.dtype.kind == "f":
        out[...] = array
        return
    with np.errstate(invalid="ignore"):
        out[...] = array
    if (out != array).any():
        raise ValueError(f"{array[out != array][0]} is no {out.dtype}")


def _write_one_hot(array: np.ndarray, space: Any, out: np.ndarray) -> None:
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    index = array.reshape(*out.shape[:-1], len(counts)) - np.ravel(space.start)
    if not ((index >= 0) & (index < counts) & (index % 1 == 0)).all():
        raise ValueError(f"{array} is out of range")
    out[...] = 0
    np.put_along_axis(out, (index + np.cumsum(counts) - counts).astype(np.intp), 1, axis=-1)
