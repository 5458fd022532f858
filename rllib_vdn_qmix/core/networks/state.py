"""What a mixer reads of the global state, and of agents that observe sets."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rllib_vdn_qmix.core.dims import EntitySet, Features, TeamDims
from rllib_vdn_qmix.core.networks.encoders import Encoder
from rllib_vdn_qmix.core.networks.inputs import AgentInputs
from rllib_vdn_qmix.core.networks.sets import summarise, summary_size
from rllib_vdn_qmix.core.options import ModelOptions


class StateEncoder(Encoder):
    """Its rows hold each agent's summary, if it has one, then the state, and then any time.

    Without a state, the set of the summaries takes its place.
    """

    def __init__(self, team: TeamDims, options: ModelOptions) -> None:
        size, count = _summary_size(team, options), team.num_agents
        reads_summaries = team.has_sets and team.state is None
        stand_in = Features((count * size,), sets=(EntitySet(0, size, count),))
        super().__init__(
            stand_in if reads_summaries else team.mixer_state, options.entity_embed_dim
        )
        self.summary_size, self._count, self._reads_summaries = size, count, reads_summaries
        self._has_time = bool(options.mixer_observes_time)
        self.output_size = self.size + self._has_time

    def read(self, rows: Tensor) -> tuple[Tensor, Tensor | None]:
        """The encoded state [R, `output_size`], and the summaries [R, N, F] if there are any."""
        rows, time = rows.tensor_split([rows.shape[1] - self._has_time], 1)
        width = self._count * self.summary_size
        state = self(rows if self._reads_summaries else rows[:, width:])
        if self._has_time:
            state = torch.cat([state, time], 1)
        return state, rows[:, :width].unflatten(1, (self._count, -1)) if width else None


def encode_time(episode_step: Tensor, mean_episode_steps: Tensor) -> Tensor:
    """Return [R, 1], with a mean of about 0 and a standard deviation of about 1 over an episode.

    It is constant while `mean_episode_steps` is infinite, and after twice that many steps.
    """
    return 3 * ((episode_step[:, None] / mean_episode_steps).clamp(max=2) - 0.5)


def summaries(
    team: TeamDims,
    options: ModelOptions,
    inputs: Sequence[AgentInputs],
    *,
    observations: Tensor,
    present: Tensor,
) -> Tensor:
    """[R, N * F]: a 1, any id, and the gist of the scaled observation; zeros if absent."""
    device, ids = present.device, _ids(team, options)
    found = torch.zeros(*present.shape, _summary_size(team, options), device=device)
    found[..., 0].fill_(1)
    found[..., 1 : 1 + ids] = torch.eye(team.num_agents, ids, device=device)
    for own in inputs:
        features = own.dims.observation
        seen = features.fit(observations).index_select(1, own.indices).float()
        rows = own.scaler(seen.flatten(0, 1)) if own.scaler else seen.flatten(0, 1)
        gist = summarise(features, rows, own.plain_columns).unflatten(0, seen.shape[:2])
        found[..., 1 + ids : 1 + ids + gist.shape[2]].index_copy_(1, own.indices, gist)
    return (found * present[..., None]).flatten(1)


def _ids(team: TeamDims, options: ModelOptions) -> int:
    return team.num_agents if options.observe_agent_id or len(team.networks) > 1 else 0


def _summary_size(team: TeamDims, options: ModelOptions) -> int:
    if not team.has_sets:
        return 0
    return 1 + _ids(team, options) + max(map(summary_size, team.observations))
