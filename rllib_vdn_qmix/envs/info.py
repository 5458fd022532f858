"""What an env is made of, and the error for one that breaks its own description."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import gymnasium as gym

type AgentID = Hashable
type ActionFormat = Literal["dict", "tuple", "array"]


class EnvError(ValueError):
    """The env cannot be trained on as it is. Unlike a crash, this is never retried."""


@dataclass(frozen=True, kw_only=True)
class EnvInfo:
    """An env's agents, in a fixed order, and their own spaces.

    Attributes:
        groups: The members of each RLlib group.
        state_space: None where the env has no global state, or none is needed.
        state_is_joined: Whether that state is known to be all observations, end to end.
        mask_key: The key of action masks, in observations or in infos.
        masks_in_infos: Whether the infos of a reset held a mask.
        mask_sizes: Of those that were arrays.
        action_format: How the env takes all agents' actions.
        numpy_methods: Whether a discrete action needs those of a NumPy integer, such as `item`.
        entities: The option of that name, for an env whose layout is known.
    """

    agents: tuple[AgentID, ...]
    observation_spaces: dict[AgentID, gym.Space]
    action_spaces: dict[AgentID, gym.Space]
    groups: dict[AgentID, tuple[AgentID, ...]] = field(default_factory=dict)
    state_space: gym.Space | None = None
    state_is_joined: bool = False
    mask_key: str = "action_mask"
    masks_in_infos: bool = False
    mask_sizes: tuple[int, ...] = ()
    action_format: ActionFormat = "dict"
    numpy_methods: bool = False
    entities: Mapping[str, Any] | None = None


@dataclass(slots=True)
class Step:
    """One env's answer to a reset or a step.

    `present` lists the agents that act next; after a truncation, those to bootstrap from.
    `left` lists the agents whose own episode ended with this step. `cut` lists those of them
    that were truncated while the others go on, and whose last observation is there.
    """

    present: list[AgentID]
    observations: Mapping[AgentID, Any]
    infos: Mapping[AgentID, Any]
    rewards: Mapping[AgentID, float] = field(default_factory=dict)
    terminated: bool = False
    truncated: bool = False
    left: frozenset[AgentID] = frozenset()
    cut: Sequence[AgentID] = ()
