"""What an agent network must do. Checkpoints name these classes by this path."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rllib_vdn_qmix.core.dims import Features
from rllib_vdn_qmix.core.heads import Heads
from rllib_vdn_qmix.core.options import ModelOptions


@dataclass(frozen=True)
class AgentDims:
    """The sizes of one network. Its tags are the last action, the agent id and the fingerprint.

    The `num_actions` values of several `heads` lie end to end, each padded to the widest.
    """

    observation: Features
    tag_size: int
    num_actions: int
    heads: Heads = ()


class AgentNetwork(nn.Module):
    """The base class of agent networks. Each row is one agent at one step.

    A subclass implements `forward`, and keeps H = `options.memory_size` numbers of memory, or
    H = 0 if `options.recurrent` is false. Memory starts as zeros.

    Attributes:
        reads: The network options that it heeds; a config that changes another is refused. Add
            "dueling" or "encoder" if your network looks at them.
    """

    reads: tuple[str, ...] = ("fcnet_hiddens", "fcnet_activation", "layer_norm")

    def __init__(self, dims: AgentDims, options: ModelOptions) -> None:
        super().__init__()
        self.dims = dims
        self.options = options

    def forward(self, observations: Tensor, tags: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step: [R, O], [R, tags] and [R, H] give the values [R, A] and the next memory."""
        raise NotImplementedError(f"{type(self).__name__} must implement forward().")

    def unroll(
        self, observations: Tensor, tags: Tensor, memory: Tensor, batch_sizes: list[int]
    ) -> Tensor:
        """The values [R, A] of whole sequences. Override it for speed.

        They are packed by time: `batch_sizes[t]` rows for step t, the longest sequence first.
        """
        if not self.options.recurrent:
            return self(observations, tags, memory.new_zeros(len(tags), 0))[0]
        steps = []
        for seen, tag in zip(observations.split(batch_sizes), tags.split(batch_sizes), strict=True):
            values, memory = self(seen, tag, memory[: len(seen)])
            steps.append(values)
        return torch.cat(steps)
