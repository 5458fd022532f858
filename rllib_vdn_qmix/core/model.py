"""The networks with which a team acts."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from rllib_vdn_qmix.core.agents import AgentDims, AgentNetwork
from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.heads import for_heads
from rllib_vdn_qmix.core.mixers.base import Mixer, MixerDims, MixerInputs
from rllib_vdn_qmix.core.networks.default import DefaultAgentNetwork
from rllib_vdn_qmix.core.networks.inputs import AgentInputs
from rllib_vdn_qmix.core.networks.state import StateEncoder
from rllib_vdn_qmix.core.optim.scaling import ValueScaler
from rllib_vdn_qmix.core.options import ModelOptions
from rllib_vdn_qmix.core.progress import Progress


class Values(nn.Module):
    """A value function of the team: agent networks, and a mixer with its state encoder."""

    def __init__(
        self,
        team: TeamDims,
        dims: list[AgentDims],
        options: ModelOptions,
        mixer: type[Mixer] | None,
    ) -> None:
        super().__init__()
        network: type[AgentNetwork] = options.agent_network or DefaultAgentNetwork
        self.agents = nn.ModuleList(network(sizes, options) for sizes in dims)
        self.state_encoder = encoder = (
            StateEncoder(team, options) if mixer and mixer.uses_state else None
        )
        sizes = (encoder.output_size, encoder.summary_size) if encoder else (0, 0)
        mixer_dims = MixerDims(team.num_agents, team.num_actions, *sizes)
        self.mixer = mixer(mixer_dims, options) if mixer else None

    def mix(
        self,
        values: Tensor,
        *,
        actions: Tensor,
        action_mask: Tensor,
        present: Tensor,
        state: Tensor,
    ) -> Tensor:
        """The learners' values [R, U] of `actions`, from the agents' `values` [R, N, A]."""
        encoder = self.state_encoder
        state, summaries = encoder.read(state) if encoder else (state[:, :0], None)
        inputs = MixerInputs(
            all_values=values,
            action_mask=action_mask,
            actions=actions,
            present=present,
            state=state,
            summaries=summaries,
        )
        if self.mixer is None:
            return inputs.values
        total = self.mixer(inputs)
        if total.shape != (len(actions),):
            raise ValueError(
                f"{type(self.mixer).__name__}.forward must return one value per row, shape "
                f"({len(actions)},), but returned {tuple(total.shape)}."
            )
        return total[:, None]


class TeamModel(nn.Module):
    """The `online` agents, their inputs and their scale. An `Objective` adds what trains them."""

    def __init__(
        self, dims: TeamDims, options: ModelOptions, *, mixer: type[Mixer] | None = None
    ) -> None:
        super().__init__()
        self.dims = dims
        self.options = options = options.for_team(dims)
        self.memory_size = options.remembered
        self.agent_inputs = [AgentInputs(dims, network, options) for network in dims.networks]
        self.inputs = nn.ModuleList(self.agent_inputs)
        agent_dims = [inputs.dims for inputs in self.agent_inputs]
        self.online = Values(dims, agent_dims, options, mixer)
        for network, agent in zip(dims.networks, self.online.agents, strict=True):
            if not network.trainable:
                agent.requires_grad_(False)
        self.value_scaler = ValueScaler(enabled=options.scale_rewards)
        self._actors = list(zip(self.agent_inputs, self.online.agents, strict=True))
        self.frozen = [m for net in dims.networks if not net.trainable for m in net.members]

    @property
    def fingerprint(self) -> Tensor | None:
        """What the agents that learn are shown now. A frozen network keeps the one it came with."""
        return next((i.fingerprint for i in self.agent_inputs if i.trainable), None)

    def show_fingerprint(self, *, exploration: float, progress: Progress) -> None:
        """How much the team explores, and a clock that is 0 at first and 1 at a million steps."""
        fingerprint = torch.tensor([exploration, math.log10(1 + progress.env_steps / 1000) / 3])
        for inputs in self.agent_inputs:
            if inputs.trainable and inputs.fingerprint is not None:
                inputs.fingerprint.copy_(fingerprint, non_blocking=True)

    def own_progress(self, progress: Progress, steps: float | None = None) -> Progress:
        """The run's `progress`, with the mean `steps` of the episodes that this team has seen."""
        steps = steps or self.value_scaler.episode_steps.item()
        return progress._replace(episode_steps=steps)

    @property
    def is_built_in(self) -> bool:
        """Whether it runs none of the user's code."""
        options = self.options
        return not (options.encoder or options.agent_network or isinstance(options.mixer, type))

    @property
    def device(self) -> torch.device:
        return self.value_scaler.scale.device

    def train(self, mode: bool = True) -> Self:
        """Only what learns leaves evaluation mode, which matters to dropout and batch norm."""
        super().train(mode)
        for network, agent in zip(self.dims.networks, self.online.agents, strict=True):
            agent.train(mode and network.trainable)
        return self

    def step(
        self,
        observations: np.ndarray,
        last_actions: np.ndarray,
        memory: np.ndarray,
        present: np.ndarray,
    ) -> np.ndarray:
        """One step of E teams: returns the values [E, N, A] and advances `memory` [E, N, H].

        Absent agents keep their memory and have the value 0.
        """
        with torch.inference_mode():
            if len(self._actors) == 1 and np.count_nonzero(present) == present.size:
                return self._step_everyone(observations, last_actions, memory)
            values = np.zeros((*present.shape, *self.dims.value_shape), np.float32)
            for inputs, agent in self._actors:
                rows, member = present[:, inputs.members].nonzero()
                if not len(rows):
                    continue
                agents, seen, tags = inputs.select(observations, last_actions, rows, member)
                output, after = agent(seen, tags, torch.from_numpy(memory[rows, agents]))
                values[rows, agents] = inputs.padded(output).numpy()
                memory[rows, agents] = after.numpy()
        return values

    def _step_everyone(
        self, observations: np.ndarray, last_actions: np.ndarray, memory: np.ndarray
    ) -> np.ndarray:
        """The common case, which needs no gathering: one network, and all agents present."""
        ((inputs, agent),) = self._actors
        seen, tags = inputs.of_everyone(observations, last_actions)
        before = memory.reshape(len(seen), self.memory_size)
        output, after = agent(seen, tags, torch.from_numpy(before))
        memory[:] = after.numpy().reshape(memory.shape)
        return output.numpy().reshape(*memory.shape[:2], *self.dims.value_shape)

    def in_reward_units(
        self, values: np.ndarray, action_mask: np.ndarray, present: np.ndarray
    ) -> np.ndarray:
        """Agents' `values` [..., N, A]. A mixed team's baseline is shared by those present."""
        sharing = present.sum(-1, keepdims=True).clip(1) if self.options.mixer is not None else 1
        heads = math.prod(self.dims.value_shape[:-1])
        baselines = present / (sharing * heads) * self.value_scaler.baseline.item()
        values = self.value_scaler.with_true_gaps(
            *map(torch.from_numpy, (values, action_mask))
        ).numpy()
        return values * self.value_scaler.scale.item() + for_heads(baselines, values)
