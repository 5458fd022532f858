"""What an agent network is fed."""

import math
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_vdn_qmix.core.agents import AgentDims
from rllib_vdn_qmix.core.dims import FINGERPRINT_SIZE, Features, Network, TeamDims, as_index
from rllib_vdn_qmix.core.heads import is_plain, value_shape
from rllib_vdn_qmix.core.optim.scaling import make_scaler
from rllib_vdn_qmix.core.options import ModelOptions


class AgentInputs(nn.Module):
    """Makes the scaled observations and the tags that one network's members feed it."""

    meanings: Tensor
    indices: Tensor
    plain_columns: Tensor
    fingerprint: Tensor | None

    def __init__(self, team: TeamDims, network: Network, options: ModelOptions) -> None:
        super().__init__()
        self.members, self.trainable = as_index(network.members), network.trainable
        features = team.observation_of(network)
        heads = max(team.heads[member] for member in network.members)
        self._shape, self._team_shape = value_shape([heads]), team.value_shape
        self.is_split = len(team.value_shape) > 1
        count = len(network.members)
        shown = [1 if head.ordered else head.count for head in heads]
        actions = sum(shown) if options.shows_last_action(heads) else 0
        ids = count if options.observe_agent_id and count > 1 else 0
        marks = FINGERPRINT_SIZE * options.fingerprints
        self.dims = AgentDims(features, actions + ids + marks, math.prod(self._shape), heads)
        scaled = options.encoder is None and is_scaled(features, options)
        self.scaler = make_scaler(features) if scaled else None

        # For each tag: the choice and the member that switch it on (-2 is none), the head whose
        # choice it reads, and for an ordered head the highest choice.
        self._meanings = np.repeat([[-2], [-2], [0], [0]], actions + ids, 1)
        self._meanings[1, actions:] = range(ids)
        for index, (head, end) in enumerate(zip(heads, accumulate(shown), strict=True)):
            own = self._meanings[:, :actions][:, end - shown[index] : end]
            own[2] = index
            if head.ordered:
                own[3] = head.count - 1
            else:
                own[0] = range(own.shape[1])
        self._is_one_hot = is_plain(heads) or not actions
        fixed = self._meanings, network.members, features.vector_columns
        for name, numbers in zip(("meanings", "indices", "plain_columns"), fixed, strict=True):
            self.register_buffer(name, torch.tensor(numbers), persistent=False)
        self._everyone = np.arange(count)
        self.register_buffer("fingerprint", torch.zeros(marks) if marks else None)

    def forward(
        self,
        observations: Tensor,
        last_actions: Tensor,
        member: Tensor,
        fingerprints: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """[R, O], [R] and each row's index among the members [R] give observations and tags.

        Rows from replay bring their own `fingerprints` [R, 2]; others get the current one.
        """
        tags = self._tags(self.meanings, last_actions, member).float()
        return self._finish(observations.float(), tags, fingerprints)

    def of_everyone(
        self, observations: np.ndarray, last_actions: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """As `forward`, for all members of E teams: [E, N, O] and [E, N]. numpy is quicker here."""
        tags = self._tags(self._meanings, last_actions, self._everyone).astype(np.float32)
        rows = self.dims.observation.fit(
            observations.reshape(math.prod(observations.shape[:2]), -1)
        )
        rows = rows.astype(np.float32, copy=False)
        return self._finish(torch.from_numpy(rows), torch.from_numpy(tags.reshape(len(rows), -1)))

    def select(
        self,
        observations: np.ndarray,
        last_actions: np.ndarray,
        rows: np.ndarray,
        member: np.ndarray,
    ) -> tuple[np.ndarray, Tensor, Tensor]:
        """From a team's [R, N, ...] arrays: the chosen members' team indices, inputs and tags."""
        agents = np.arange(last_actions.shape[1])[self.members][member]
        chosen = self.dims.observation.fit(observations)[rows, agents]
        arrays = [chosen, last_actions[rows, agents].astype(np.int64), member]
        return agents, *self(*map(torch.from_numpy, arrays))

    def padded(self, outputs: Tensor) -> Tensor:
        """The network's `outputs` in the shape of the team's values."""
        own, team = (1, *self._shape)[-2:], (1, *self._team_shape)[-2:]
        if own != team:
            margins = 0, team[1] - own[1], 0, team[0] - own[0]
            outputs = functional.pad(outputs.reshape(-1, *own), margins)
        return outputs.reshape(-1, *self._team_shape)

    def _tags[Array: (np.ndarray, Tensor)](
        self, meanings: Array, last_actions: Array, member: Array
    ) -> Array:
        """One-hot, but an ordered head's choice is one number from -1 to 1."""
        last = last_actions[..., meanings[2]] if self.is_split else last_actions[..., None]
        tags = (meanings[0] == last) | (meanings[1] == member[..., None])
        if self._is_one_hot:
            return tags
        top = meanings[3]
        return tags + ((last >= 0) & (top > 0)) * (2 * last / top.clip(1) - 1)

    def _finish(
        self, observations: Tensor, tags: Tensor, fingerprints: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if (scaler := self.scaler) is not None:
            observations = scaler.forward(observations)
        if (current := self.fingerprint) is not None:
            if fingerprints is None or not self.trainable:
                fingerprints = current.expand(tags.shape[0], -1)
            tags = torch.cat([tags, fingerprints], 1)
        return observations, tags


def is_scaled(features: Features, options: ModelOptions) -> bool:
    return options.scale_inputs and bool(len(features.vector_columns) or features.sets)
