"""Makes the updates of all teams."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.objectives.base import Objective
from rllib_vdn_qmix.core.optim.scaling import Moments
from rllib_vdn_qmix.core.progress import START, Progress
from rllib_vdn_qmix.training.optimizer import Learnt, TeamOptimizer
from rllib_vdn_qmix.training.settings import Settings


class Update(NamedTuple):
    """When it fell due, and a batch for each team."""

    progress: Progress
    batches: dict[str, Batch]


class UpdateRound(NamedTuple):
    """The `moments` of new play are for the teams' scalers, and count before the `updates`."""

    updates: Sequence[Update]
    moments: Sequence[tuple[str, dict[str, Moments]]] = ()


class Trainer:
    """With `shared`, it is one of a group of processes, which all get the same rounds.

    Attributes:
        lock: While it is held, the models hold their averaged weights.
        first_update: The first of all teams since `set_state` or a new `layout_version`. From then
            on, `tensors` and `counts` are all that changes.
        layout_version: Increases when a team's optimizer is rebuilt for other parameters.
    """

    def __init__(
        self, models: Mapping[str, Objective], settings: Settings, *, shared: bool = False
    ) -> None:
        for model in models.values() if shared else ():
            for tensor in model.state_dict().values():
                distributed.broadcast(tensor, src=0)
        self.teams = {
            name: TeamOptimizer(name, model, settings, shared=shared)
            for name, model in models.items()
            if any(network.trainable for network in model.dims.networks)
        }
        self.lock = threading.RLock()
        self.first_update: Update | None = None
        self.layout_version = 0
        self.settings, self._targets_updated_at = settings, 0.0
        for team in self.teams.values():
            team.show_fingerprint(START)

    def learn(
        self,
        work: UpdateRound,
        around_update: Callable[[Progress], Any] = contextlib.nullcontext,
    ) -> list[dict[str, Learnt]]:
        """What came of each update, by team. Each is made in the context `around_update`."""
        unread = []
        with self.lock, contextlib.ExitStack() as stack:
            self.update_phases()
            for team in self.teams.values():
                stack.enter_context(team.averager.learning())
            for name, moments in work.moments:
                self.teams[name].model.observe(moments, self.settings)
            steps = {
                name: team.model.own_progress(START).episode_steps
                for name, team in self.teams.items()
            }
            for update in work.updates:
                with around_update(update.progress):
                    unread.append(self._update(*update, steps))
                if not self.first_update and update.batches.keys() == self.teams.keys():
                    self.first_update = update
        return [{name: read() for name, read in by_team.items()} for by_team in unread]

    def update_phases(self) -> None:
        with self.lock:
            for team in self.teams.values():
                if team.update_phase():
                    self.layout_version += 1
                    self.first_update = None

    def tensors(self) -> list[Tensor]:
        return [tensor for team in self.teams.values() for tensor in team.tensors()]

    @property
    def counts(self) -> tuple[float, list[int]]:
        return self._targets_updated_at, [team.averager.updates for team in self.teams.values()]

    @counts.setter
    def counts(self, counts: tuple[float, list[int]]) -> None:
        self._targets_updated_at, updates = counts
        for team, count in zip(self.teams.values(), updates, strict=True):
            team.averager.updates = count

    def get_state(self) -> dict[str, Any]:
        """All but the models' weights."""
        return {
            "kind": self.settings.optimizer,
            "targets_updated_at": self._targets_updated_at,
            "torch_rng": torch.get_rng_state().numpy(),
            "averagers": {name: team.averager.get_state() for name, team in self.teams.items()},
            "moments": {name: team.get_moments() for name, team in self.teams.items()},
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Follows the models' weights. Settings such as `lr` stay, so PBT's mutations hold."""
        self.update_phases()
        self._targets_updated_at, self.first_update = state["targets_updated_at"], None
        torch.set_rng_state(torch.tensor(state["torch_rng"]))
        moments = state["moments"] if state["kind"] == self.settings.optimizer else {}
        for name, team in self.teams.items():
            team.set_moments(moments.get(name, {}))
            team.averager.set_state(state["averagers"].get(name, {}))

    def _update(
        self, progress: Progress, batches: dict[str, Batch], episode_steps: dict[str, float]
    ) -> dict[str, Callable[[], Learnt]]:
        learnt, period = {}, self.settings.target_network_update_freq
        targets_due = (
            not period or progress.env_steps // period != self._targets_updated_at // period
        )
        for name, team in self.teams.items():
            own = team.model.own_progress(progress, episode_steps[name])
            team.show_fingerprint(own)
            if name in batches:
                learnt[name] = team.update(batches[name], own)
            if targets_due:
                team.update_targets(own)
        if targets_due:
            self._targets_updated_at = progress.env_steps
        return learnt
