"""Reads sets in no order, and values the actions that pick their members."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_vdn_qmix.core.dims import Features


class SetEncoder(nn.Module):
    """Embeds each member with one layer, beside the row's plain numbers, and pools them.

    The mean and the maximum keep their size whatever the number of members, which is added.
    """

    def __init__(self, member_size: int, context_size: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(member_size, width)
        self.context = nn.Linear(context_size, width, bias=False) if context_size else None
        self.size = 2 * width + 1

    def forward(self, members: Tensor, filled: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """[R, K, size], [R, K, 1] and [R, C] give [R, `size`], and the embeddings [R, K, width]."""
        embedded = self.embed(members)
        if self.context is not None:
            embedded = embedded + self.context(context)[:, None]
        embedded = embedded.relu() * filled
        count = filled.sum(1)
        pooled = embedded.sum(1) / count.clamp(min=1), embedded.max(1).values, count.log1p()
        return torch.cat(pooled, 1), embedded


class Picks:
    """Which of `num_actions` pick the members of which sets of a row, and which are `plain`."""

    def __init__(self, features: Features, num_actions: int) -> None:
        firsts = [one.first_action for one in features.sets if one.first_action is not None]
        self.actions: dict[int, range] = {}
        for index, one in enumerate(features.sets):
            if (first := one.first_action) is not None:
                end = min([later for later in firsts if later > first] or [num_actions])
                self.actions[index] = range(first, first + (one.count or end - first))
        picking = [action for actions in self.actions.values() for action in actions]
        self.plain = np.setdiff1d(np.arange(num_actions), picking).tolist()
        # From the plain actions and then each set's, to the env's order.
        self.order = np.argsort(self.plain + picking).tolist()


def resized(by_slot: Tensor, slots: int) -> Tensor:
    """[R, `slots`] from [R, K], cut or padded with zeros."""
    return functional.pad(by_slot, (0, slots))[:, :slots]


def is_filled(members: Tensor) -> Tensor:
    """[R, K, 1], 1 where a slot holds a member."""
    return members.abs().sum(2, keepdim=True).sign()


def summarise(features: Features, rows: Tensor, plain_columns: Tensor) -> Tensor:
    """[R, `summary_size`]: the plain numbers, and each set's mean member and number of members."""
    parts = [rows[:, plain_columns]]
    for one in features.sets:
        members = features.members(rows, one)
        count = is_filled(members).sum(1)
        parts += [members.sum(1) / count.clamp(min=1), count.log1p()]
    return torch.cat(parts, 1)


def summary_size(features: Features) -> int:
    return len(features.vector_columns) + sum(one.size + 1 for one in features.sets)
