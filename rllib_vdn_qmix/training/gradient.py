"""One team's gradient, from a batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed

from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.data.transfer import to_device
from rllib_vdn_qmix.core.explorers import make_explorer
from rllib_vdn_qmix.core.objectives.base import Loss, Objective
from rllib_vdn_qmix.core.progress import START, Progress
from rllib_vdn_qmix.training.padding import Padder
from rllib_vdn_qmix.training.settings import Settings

# The inputs and values that pass through the networks at once. On a CPU, larger tensors miss the
# cache, and take fresh pages from the system each time.
_CPU_NUMBERS, _GPU_NUMBERS = 2**22, 2**28


class Measured(NamedTuple):
    """Metrics, and errors. They stay on the model's device until they are read."""

    names: list[str]
    values: Tensor
    errors: Tensor

    @property
    def results(self) -> dict[str, Tensor]:
        return dict(zip(self.names, self.values, strict=True))


class Gradient:
    """With `shared`, each process of torch's group takes its share of a batch, and all sum up.

    Attributes:
        flat: The whole gradient. Each parameter's `grad` is a part of it.
        loss: If set, it is called in place of the model's own, with the same arguments.
        piece_rows: A batch with more rows passes through the networks in pieces.
    """

    def __init__(
        self, model: Objective, parameters: list[Tensor], settings: Settings, *, shared: bool
    ) -> None:
        self._model, self._parameters = model, parameters
        self._settings, self._shared = settings, shared
        self.explorer = make_explorer(settings, explore=settings.explore)
        self.loss: Callable[..., Loss] | None = None
        tags = max(inputs.dims.tag_size for inputs in model.agent_inputs)
        dims, most = model.dims, _CPU_NUMBERS if model.device.type == "cpu" else _GPU_NUMBERS
        each = dims.observation.size + tags + dims.num_actions
        self.piece_rows = most / (dims.num_agents * each + dims.mixer_state.size)
        sizes = [parameter.numel() for parameter in parameters]
        self.flat = parameters[0].new_zeros(sum(sizes))
        self._parts = [
            g.view_as(p) for g, p in zip(self.flat.split(sizes), parameters, strict=True)
        ]
        # The user's layers, such as batch norm, might be swayed by padding.
        is_padded = model.is_built_in and not self.flat.is_cpu
        self.padder = Padder(model.device) if is_padded else None

    def compute(self, batch: Batch, progress: Progress = START) -> Measured:
        """The errors are each sequence's mean absolute one, [B]; or [0] without weights."""
        real_steps = int(self._model.loss_mask(batch.sequences).sum())
        errors = self.flat.new_zeros(0 if batch.weights is None else len(batch))
        share, has_share = np.arange(len(batch)), True
        if self._shared:
            own = share[distributed.get_rank() :: distributed.get_world_size()]
            share, has_share = (own, True) if len(own) else (share[:1], False)
            batch = batch.take(share)
        self.flat.zero_()
        for parameter, part in zip(self._parameters, self._parts, strict=True):
            parameter.grad = part
        parts, done = [], 0
        for piece in batch.pieces(self.piece_rows):
            found = self._backward(self._loss(piece, real_steps, progress))
            parts.append(found.values)
            if piece.weights is not None:
                self._add_errors(piece, found.errors, errors, share[done : done + len(piece)])
            done += len(piece)
        values = torch.stack(parts).sum(0)
        if self._shared:
            _sum_over_processes([values, errors, self.flat], counted=has_share)
        return Measured(found.names, values, errors)

    def _loss(self, piece: Batch, real_steps: int, progress: Progress) -> Loss:
        model, settings, explorer = self._model, self._settings, self.explorer
        if self.loss or not self.padder:
            return (self.loss or model.loss)(
                piece, settings, real_steps=real_steps, explorer=explorer, progress=progress
            )
        prepared = model.prepare(piece, settings, real_steps=real_steps, progress=progress)
        return model.loss_of(
            self.padder.place(prepared), settings, explorer=explorer, progress=progress
        )

    def _backward(self, loss: Loss) -> Measured:
        # Any agent that learns can be absent from a whole batch.
        if (total := loss.results["total_loss"]).requires_grad:
            parts = torch.autograd.grad(total, self._parameters, materialize_grads=True)
            self.flat += torch.cat([part.flatten() for part in parts])
        values = torch.stack([value.detach() for value in loss.results.values()])
        return Measured(list(loss.results), values, loss.errors)

    def _add_errors(self, piece: Batch, by_row: Tensor, errors: Tensor, places: np.ndarray) -> None:
        sequences, mask = piece.sequences, self._model.loss_mask(piece.sequences)
        rows = sequences.lengths + 1
        counts = np.add.reduceat(mask.sum(1), sequences.last_rows - sequences.lengths)
        arrays = {"owners": places.repeat(rows), "mask": mask, "counts": counts.repeat(rows)}
        owners, is_real, divisors = to_device(arrays, errors.device).values()
        sizes = torch.where(is_real, by_row[: len(mask)].abs(), 0).sum(1)
        errors.index_add_(0, owners, sizes / divisors)


def _sum_over_processes(tensors: list[Tensor], *, counted: bool) -> None:
    flat = torch.cat(tensors) * counted
    distributed.all_reduce(flat)
    for tensor, total in zip(tensors, flat.split([len(t) for t in tensors]), strict=True):
        tensor.copy_(total)
