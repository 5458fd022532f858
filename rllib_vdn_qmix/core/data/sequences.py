"""Episodes, or cuts of long ones, laid end to end at their real length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rllib_vdn_qmix.core.dims import widen
from rllib_vdn_qmix.core.heads import by_head

ROW_FIELDS = (
    "observations",
    "state",
    "action_mask",
    "present",
    "last_actions",
    "actions",
    "rewards",
    "fingerprints",
    "action_probs",
    "advice",
)
# With sets of no fixed count, these are as wide as their longest row.
GROWING_FIELDS = ("observations", "state")
CUT_FIELDS = ("first_step", "memory", "next_memory", "tail_reward", "tail_steps")
# Large amounts of play are handled in pieces of about this size.
PIECE_BYTES = 2**25


@dataclass(frozen=True, kw_only=True)
class Sequences:
    """B sequences in R rows. A sequence's last row holds only what it bootstraps from.

    Nobody is present in the last row of a terminated episode. An absent agent's row is zeros.

    Attributes:
        lengths: [B] steps, one less than the rows.
        observations: [R, N, O], in the env's dtype.
        state: [R, S]; S is 0 where the env gives none.
        action_mask: [R, N, A].
        present: [R, N].
        last_actions: [R, N], each agent's latest action before the row; -1 before its first.
        actions: [R, N]; -1 for an agent whose time is up.
            It is present only to be bootstrapped from.
        rewards: [R, N], unscaled.
        fingerprints: [R, 2] when the row was played; [R, 0] without that option.
        action_probs: [R, N], how likely the actions were, or 0 for an absent or frozen agent;
            [R, 0] without importance weights.
        advice: As `actions`: what the logs or the demonstrations would do, or -1; [R, 0] in a run
            without them.
        first_step: [B], the first row's step within its episode.
        memory: [B, N, H] at the first row: zeros, unless the sequence continues an episode.
        next_memory: The `memory` of the sequence that continues this one; zeros if none does.
        tail_reward: [B, N]. An agent that is waiting at a cut has its next turn in the last row;
            this is the discounted reward that it gathered in between.
        tail_steps: [B, N], how many env steps that wait took.
    """

    lengths: np.ndarray
    observations: np.ndarray
    state: np.ndarray
    action_mask: np.ndarray
    present: np.ndarray
    last_actions: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    fingerprints: np.ndarray
    action_probs: np.ndarray
    advice: np.ndarray
    first_step: np.ndarray
    memory: np.ndarray
    next_memory: np.ndarray
    tail_reward: np.ndarray
    tail_steps: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    def env_steps(self) -> int:
        return int(self.lengths.sum())

    def agent_steps(self) -> int:
        return int(self.acting.sum())

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, name).nbytes for name in ROW_FIELDS)

    @property
    def last_rows(self) -> np.ndarray:
        return np.cumsum(self.lengths + 1) - 1

    @property
    def episode_step(self) -> np.ndarray:
        """[R], each row's step within its episode. The row after a time limit repeats the last."""
        return spans(self.first_step, self.lengths + 1) - self.timed_out

    @property
    def is_step(self) -> np.ndarray:
        """[R], false in each sequence's last row."""
        is_step = np.ones(len(self.present), bool)
        is_step[self.last_rows] = False
        return is_step

    @property
    def truncated(self) -> np.ndarray:
        return by_head(self.actions)[..., 0] < 0

    @property
    def acting(self) -> np.ndarray:
        """[R, N], true where an agent took an action."""
        return self.present & ~self.truncated & self.is_step[:, None]

    @property
    def timed_out(self) -> np.ndarray:
        """[R], true in the last row of a truncated episode."""
        return ~self.is_step & self.truncated.any(1) & (self.truncated == self.present).all(1)

    def take(self, indices: np.ndarray) -> Self:
        lengths = self.lengths[indices]
        rows = spans(self.last_rows[indices] - lengths, lengths + 1)
        return type(self)(
            lengths=lengths,
            **{name: getattr(self, name)[rows] for name in ROW_FIELDS},
            **{name: getattr(self, name)[indices] for name in CUT_FIELDS},
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        names = ("lengths", *ROW_FIELDS, *CUT_FIELDS)
        fields = {name: [getattr(part, name) for part in parts] for name in names}
        for name in GROWING_FIELDS:
            width = max(array.shape[-1] for array in fields[name])
            fields[name] = [widen(array, width) for array in fields[name]]
        return cls(**{name: np.concatenate(arrays) for name, arrays in fields.items()})


def spans(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges `start, ..., start + count - 1`, end to end."""
    offsets = np.cumsum(counts) - counts
    return np.repeat(starts - offsets, counts) + np.arange(counts.sum())


def learner_present(present: np.ndarray, *, mixed: bool) -> np.ndarray:
    """Agents' presence [..., N] as the learners' [..., U]: a team is there if any member is."""
    return np.asarray(present.any(-1, keepdims=True)) if mixed else present
