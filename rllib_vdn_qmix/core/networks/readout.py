"""From a network's last layer to the values of several heads, or of ordered choices."""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_vdn_qmix.core.heads import Head, Heads

_MOST_CURVES = 7


class Readout(nn.Module):
    """[R, `size`] -> [R, K * A]. The heads share one value of the state, and add advantages to it.

    An ordered head's outputs weigh a few smooth curves. So one try of an amount teaches the values
    of its neighbours, and the best amount can lie anywhere. Curves with more bends move less, so
    values are learnt from coarse to fine.
    """

    def __init__(self, heads: Heads) -> None:
        super().__init__()
        self._heads, self._width = len(heads), max(head.count for head in heads)
        self._runs = [(head, len(list(alike))) for head, alike in groupby(heads)]
        self._sizes = [*(count * _outputs(head) for head, count in self._runs), 1]
        self.size = sum(self._sizes)
        # The errors of K heads add up, so each is given less weight.
        self._gain = len(heads) ** -0.5
        for head in {head for head in heads if head.ordered}:
            curves = self._gain * _curves(head)
            self.register_buffer(f"curves_{head.count}", curves, persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        *parts, state = outputs.split_with_sizes(self._sizes, 1)
        runs = []
        for (head, count), part in zip(self._runs, parts, strict=True):
            own = part.unflatten(1, (count, -1))
            if head.ordered:
                values = own.contiguous() @ self.get_buffer(f"curves_{head.count}")
            else:
                values = self._gain * (own - own.mean(2, keepdim=True))
            if head.count < self._width:
                values = functional.pad(values, (0, self._width - head.count))
            runs.append(values.flatten(1))
        return (torch.cat(runs, 1) if len(runs) > 1 else runs[0]) + state / self._heads


def _outputs(head: Head) -> int:
    return min(max(head.count - 1, 1), _MOST_CURVES) if head.ordered else head.count


def _curves(head: Head) -> Tensor:
    """[outputs, count]: Legendre's polynomials from the first degree on, each over its degree."""
    degrees = np.arange(1, _outputs(head) + 1)
    curves = np.polynomial.legendre.legvander(np.linspace(-1, 1, head.count), degrees[-1])[:, 1:]
    return torch.tensor((curves - curves.mean(0)) / degrees, dtype=torch.float32).T.contiguous()
