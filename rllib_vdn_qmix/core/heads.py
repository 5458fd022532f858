"""An agent acts through heads. Each values its own choices, and the agent's value is their sum.

Where any agent of a team has several, the team's arrays have an axis K of heads after N: values and
masks are [..., N, K, A], and actions [..., N, K]. An agent with fewer is padded with heads that
have one choice, of the value 0.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor


class Head(NamedTuple):
    """`count` choices. Those that are `ordered` are evenly spaced amounts of one thing."""

    count: int  # type: ignore[assignment]
    ordered: bool = False


type Heads = tuple[Head, ...]


def is_plain(heads: Heads) -> bool:
    """Whether these are just one list of discrete actions."""
    return len(heads) == 1 and not heads[0].ordered


def value_shape(agents: Sequence[Heads]) -> tuple[int, ...]:
    """(K, A) or (A,), which holds the values of any of the agents."""
    most, widest = max(map(len, agents)), max(head.count for heads in agents for head in heads)
    return (most, widest) if most > 1 else (widest,)


def real_actions(agents: Sequence[Heads]) -> np.ndarray:
    """A mask for all agents that is false in the padding."""
    shape, most = value_shape(agents), max(map(len, agents))
    counts = [[head.count for head in heads] + [1] * (most - len(heads)) for heads in agents]
    return (np.arange(shape[-1]) < np.array(counts)[..., None]).reshape(-1, *shape)


def corner(shape: tuple[int, ...], within: tuple[int, ...]) -> tuple[Any, ...]:
    """The index of values of that `shape` in wider ones. Without its last entry, of the actions."""
    return (0,) * (len(within) - len(shape)) + tuple(map(slice, shape))


def for_heads[Array: (np.ndarray, Tensor)](by_agent: Array, like: Array) -> Array:
    """[..., N], with the axes that broadcast it against `like`."""
    return by_agent[(..., *[None] * (like.ndim - by_agent.ndim))]


def by_head[Array: (np.ndarray, Tensor)](actions: Array) -> Array:
    """[R, N, K], even where K is 1."""
    return actions if actions.ndim == 3 else actions[..., None]
