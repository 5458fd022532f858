"""One team's gradient steps."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import tree
from torch import Tensor
from torch.nn import utils

from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.objectives.base import Objective
from rllib_vdn_qmix.core.optim.averaging import Averager
from rllib_vdn_qmix.core.optim.soap import Soap
from rllib_vdn_qmix.core.progress import START, Controller, Progress, value_at
from rllib_vdn_qmix.training.gradient import Gradient, Measured
from rllib_vdn_qmix.training.settings import Settings


class Learnt(NamedTuple):
    """An update's metrics, and for a batch with weights each sequence's mean absolute error."""

    results: dict[str, float]
    errors: np.ndarray | None


class TeamOptimizer:
    """`shared` is as for `Gradient`."""

    def __init__(self, name: str, model: Objective, settings: Settings, *, shared: bool) -> None:
        self.name, self.model, self._settings = name, model, settings
        self._shared = shared
        model.update_phase(settings)
        self._build_optimizer()
        self._weights = list(model.state_dict().values())
        self._trailing = model.trailing_pairs()

    def update_phase(self) -> bool:
        """Follow the loss's phase. Return True if that changed the set of trained parameters."""
        if not self.model.update_phase(self._settings):
            return False
        self._trailing = self.model.trailing_pairs()
        if self._find_trained_parameters().keys() == self._named.keys():
            return False
        averager_state = self.averager.get_state()
        moments = self.get_moments()
        custom_loss = self.gradient.loss
        self._build_optimizer()
        self.averager.set_state(averager_state)
        self.set_moments(moments)
        self.gradient.loss = custom_loss
        return True

    def update(self, batch: Batch, progress: Progress) -> Callable[[], Learnt]:
        """Call it within `averager.learning()`. Only calling its result waits for a GPU."""
        settings, flat = self._settings, self.gradient.flat
        measured, lr = self.gradient.compute(batch, progress), value_at(settings.lr, progress)
        norm = torch.linalg.vector_norm(flat)
        read = cache(lambda: self._read(measured, norm, lr, progress))
        if flat.is_cpu:
            read()
        if settings.grad_clip:
            self._clip(settings.grad_clip, norm)
        if not flat.is_cpu:
            flat.masked_fill_(~norm.isfinite(), 0)
        self.optimizer.param_groups[0]["lr"] = lr
        if self._matrices and (decay := value_at(settings.weight_decay, progress)):
            torch._foreach_mul_(self._matrices, math.exp(-lr * decay))
        self.optimizer.step()
        self.averager.update(span=settings.average_over_updates)
        self.model.after_update(measured.results, settings)
        return read

    def show_fingerprint(self, progress: Progress) -> None:
        if self._settings.fingerprints:
            amount = self.gradient.explorer.amount(progress)
            self.model.show_fingerprint(exploration=amount, progress=progress)

    def update_targets(self, progress: Progress) -> None:
        torch._foreach_lerp_(*self._trailing, value_at(self._settings.tau, progress))

    def get_controller_values(self, progress: Progress) -> dict[str, float]:
        return {
            name: self.model.get_controller_value(value, progress)
            for name, value in vars(self._settings).items()
            if isinstance(value, Controller)
        }

    def tensors(self) -> list[Tensor]:
        """All that an update changes, in an order that is the same in every process."""
        kept = (sorted(self.optimizer.state.get(p, {}).items()) for p in self.parameters)
        moments = [tensor for own in kept for _, tensor in own]
        return [*self._weights, *self.averager.copies, *moments]

    def get_moments(self) -> dict[str, dict[str, np.ndarray]]:
        """The optimizer's state, by the names of the parameters."""
        return {
            name: {key: value.numpy(force=True).copy() for key, value in kept.items()}
            for name, parameter in self._named.items()
            if (kept := self.optimizer.state.get(parameter))
        }

    def set_moments(self, moments: dict[str, Any]) -> None:
        by_index = {i: moments[name] for i, name in enumerate(self._named) if name in moments}
        loaded = {"state": tree.map_structure(torch.tensor, by_index)}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | loaded)

    def _find_trained_parameters(self) -> dict[str, Tensor]:
        return {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    def _build_optimizer(self) -> None:
        self._named = self._find_trained_parameters()
        self.parameters = list(self._named.values())
        self.gradient = Gradient(self.model, self.parameters, self._settings, shared=self._shared)
        self.optimizer = _make_optimizer(self.parameters, self._settings)
        self.averager = Averager(self.model)
        self._matrices = [p.detach() for p in self.parameters if p.ndim > 1]

    def _clip(self, limit: float, norm: Tensor) -> None:
        match self._settings.grad_clip_by:
            case "global_norm":
                self.gradient.flat.mul_((limit / (norm + 1e-6)).clamp_(max=1))
            case "norm":
                for parameter in self.parameters:
                    utils.clip_grad_norm_(parameter, limit)
            case "value":
                self.gradient.flat.clamp_(-limit, limit)

    def _read(self, measured: Measured, norm: Tensor, lr: float, progress: Progress) -> Learnt:
        results, size = (
            dict(zip(measured.names, measured.values.tolist(), strict=True)),
            norm.item(),
        )
        if not math.isfinite(size + results["total_loss"]):
            raise FloatingPointError(
                f"The loss of team {self.name!r} is {results['total_loss']} and its gradient norm "
                f"{size} at env step {progress.env_steps:.0f}. That gradient has not reached the "
                "weights. Lower lr, or check your own networks and the size of the rewards."
            )
        if self._settings.log_gradients:
            results["gradients_default_optimizer_global_norm"] = size
        errors = measured.errors.numpy(force=True) if len(measured.errors) else None
        return Learnt(results | {"default_optimizer_learning_rate": lr}, errors)


def _make_optimizer(parameters: list[Tensor], settings: Settings) -> torch.optim.Optimizer:
    lr = value_at(settings.lr, START)
    if settings.optimizer == "soap":
        return Soap(parameters, lr=lr, eps=settings.adam_epsilon)
    if settings.optimizer == "adam":
        return torch.optim.Adam(parameters, lr=lr, eps=settings.adam_epsilon, fused=True)
    return torch.optim.RMSprop(
        parameters, lr=lr, alpha=settings.rmsprop_alpha, eps=settings.rmsprop_epsilon, foreach=True
    )
