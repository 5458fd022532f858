"""A running average of the weights, which acts better than the latest ones do."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

# Early on, the average spans at most this share of the updates so far.
_LONGEST_SHARE = 0.05


class Averager:
    """The `model`'s parameters hold the average, except within `learning()`.

    So whatever reads the model gets the average, and the weights that the optimiser moves are part
    of the optimiser's state. Weights that are set from outside become the latest ones too.
    """

    def __init__(self, model: nn.Module) -> None:
        named = {name: p.detach() for name, p in model.named_parameters() if p.requires_grad}
        self._names, self._parameters = list(named), list(named.values())
        self._latest, self._average = ([p.clone() for p in self._parameters] for _ in range(2))
        self.copies, self.updates = [*self._latest, *self._average], 0

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        self._adopt_changes()
        torch._foreach_copy_(self._parameters, self._latest)
        try:
            yield
        finally:
            torch._foreach_copy_(self._latest, self._parameters)
            torch._foreach_copy_(self._parameters, self._average)

    def update(self, *, span: int) -> None:
        """Count in an update. The average is exponential, over about `span` of them."""
        share = 1 / min(span, 1 + _LONGEST_SHARE * self.updates)
        torch._foreach_lerp_(self._average, self._parameters, share)
        self.updates += 1

    def get_state(self) -> dict[str, Any]:
        self._adopt_changes()
        latest = (tensor.numpy(force=True).copy() for tensor in self._latest)
        return {"latest": dict(zip(self._names, latest, strict=True)), "updates": self.updates}

    def set_state(self, state: dict[str, Any]) -> None:
        """The model must hold the average that goes with `state`, which stands in for gaps."""
        torch._foreach_copy_(self._average, self._parameters)
        torch._foreach_copy_(self._latest, self._parameters)
        for name, tensor in zip(self._names, self._latest, strict=True):
            if name in state.get("latest", ()):
                tensor.copy_(torch.tensor(state["latest"][name]))
        self.updates = state.get("updates", 0)

    def _adopt_changes(self) -> None:
        if not torch.equal(*map(parameters_to_vector, (self._parameters, self._average))):
            for copies in (self._latest, self._average):
                torch._foreach_copy_(copies, self._parameters)
