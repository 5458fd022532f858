"""What one update learns from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from rllib_vdn_qmix.core.data.sequences import Sequences


@dataclass(frozen=True)
class Batch:
    """B sequences. A sampler that weighs them is told their errors after the update.

    Attributes:
        weights: [B], how much each counts in the loss; None if all count alike.
        ids: [B], by which that sampler knows them.
    """

    sequences: Sequences
    weights: np.ndarray | None = None
    ids: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sequences)

    def take(self, indices: np.ndarray) -> Self:
        weights = None if self.weights is None else self.weights[indices]
        return type(self)(self.sequences.take(indices), weights)

    def pieces(self, rows: float) -> Iterator[Self]:
        """Of whole sequences, with about that many `rows` at most."""
        count = min(len(self), math.ceil(len(self.sequences.present) / rows))
        if count == 1:
            return iter([self])
        return map(self.take, np.array_split(np.arange(len(self)), count))
