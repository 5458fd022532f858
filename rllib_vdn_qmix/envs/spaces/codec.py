"""Between one agent's own observations and actions, and rows of arrays."""

from typing import Any, TypeIs

import numpy as np
from gymnasium import Space, spaces

from rllib_vdn_qmix.core.heads import is_plain
from rllib_vdn_qmix.envs.info import AgentID, EnvError, EnvInfo
from rllib_vdn_qmix.envs.spaces.actions import ActionCoding, ActionTable
from rllib_vdn_qmix.envs.spaces.entities import Entities, with_entities
from rllib_vdn_qmix.envs.spaces.observations import Flattener, own_view


class AgentCodec:
    """`connected_space` is the agent's observation space behind the user's connectors, if any."""

    def __init__(
        self,
        agent: AgentID,
        info: EnvInfo,
        connected_space: Space | None = None,
        entities: Entities | None = None,
        coding: ActionCoding = ActionCoding(),
    ) -> None:
        self.agent = agent
        self._key = info.mask_key
        own_space = info.observation_spaces[agent]
        space = own_space if connected_space is None else connected_space
        try:
            self.actions = make_action_table(agent, info, connected_space, coding)
            self.flattener = Flattener(own_view(space, self._key))
            self.features = with_entities(
                self.flattener,
                entities,
                num_agents=len(info.agents),
                agent=agent,
                num_actions=self.actions.shape[-1],
            )
            picks = any(one.first_action is not None for one in self.features.sets)
            if picks and not is_plain(self.actions.heads):
                raise EnvError(
                    "first_action needs one list of discrete actions. Leave it out of entities, "
                    "or set split_actions=False."
                )
        except EnvError as error:
            raise EnvError(f"Agent {agent!r}: {error}") from None
        self._masked, self._connected_masked = (_holds(s, self._key) for s in (own_space, space))
        # Most observations are one float vector, which needs no more than a copy.
        self.is_plain = isinstance(space, spaces.Box) and self.features.dtype == "float32"

    @property
    def masks_in_observations(self) -> bool:
        return self._masked or self._connected_masked

    @property
    def columns(self) -> slice:
        """This agent's part of a team's padded row."""
        return slice(None if self.features.growth else self.features.size)

    def write(self, observation: Any, out: np.ndarray) -> None:
        """Write the (connected) observation into `out` [..., exactly this agent's O].

        A row that grows must have the `flattener.width` of the observation, or more.
        """
        if self.is_plain and getattr(observation, "shape", None) == out.shape:
            out[...] = observation
            return
        try:
            self.flattener.write(observation, out)
        except EnvError as error:
            raise EnvError(f"The observation of agent {self.agent!r}{error}") from None

    def mask(self, own: Any, connected: Any, info: Any, batch: tuple[int, ...] = ()) -> Any:
        """The legal actions [*batch, A], or None if no mask is given.

        The env's own mask comes first, since connectors may flatten or rescale it.
        """
        if self._masked:
            holder = own
        else:
            holder = connected if self._connected_masked and connected is not None else info
        given = holder.get(self._key) if holder else None
        try:
            return None if given is None else self.actions.mask(given, batch)
        except EnvError as error:
            raise EnvError(f"Agent {self.agent!r} {error}") from None


def make_action_table(
    agent: AgentID, info: EnvInfo, connected_space: spaces.Space | None, coding: ActionCoding
) -> ActionTable:
    observation_spaces = (info.observation_spaces[agent], connected_space)
    masks = [space[info.mask_key] for space in observation_spaces if _holds(space, info.mask_key)]
    mask_sizes = [*info.mask_sizes, *map(spaces.flatdim, masks)]
    return ActionTable(info.action_spaces[agent], coding, mask_sizes)


def _holds(space: Any, key: str) -> TypeIs[spaces.Dict]:
    return isinstance(space, spaces.Dict) and key in space.spaces
