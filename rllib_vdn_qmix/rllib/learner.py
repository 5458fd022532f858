"""RLlib's Learner, around a `Trainer`."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import ray
from ray.rllib.core import ALL_MODULES, COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.objectives.base import Loss
from rllib_vdn_qmix.core.options import ReturnOptions
from rllib_vdn_qmix.core.progress import Progress
from rllib_vdn_qmix.rllib.module import TeamModule
from rllib_vdn_qmix.rllib.ray_internals import LearnerBase, is_wanted, parts_of
from rllib_vdn_qmix.training.optimizer import Learnt
from rllib_vdn_qmix.training.second_core import SecondCore
from rllib_vdn_qmix.training.threads import torch_threads
from rllib_vdn_qmix.training.trainer import Trainer, UpdateRound

# The key of the resolved settings in the `model_config` of the learner's MultiRLModule.
SETTINGS = "settings"


class TeamLearner(LearnerBase):
    """Each of several learners gets the whole batch, takes its share, and sums with the others."""

    second_core: SecondCore | None = None

    def build(self) -> None:
        super().build()
        for module_id, spec in self.module_specs.items():
            if spec.load_state_path:
                self.module[module_id].restore_from_path(spec.load_state_path)

    def configure_optimizers(self) -> None:
        models = {name: m.model for name, m in self.module.items() if isinstance(m, TeamModule)}
        self.trainer = Trainer(models, self.module.model_config[SETTINGS], shared=self.distributed)
        if self.config.learner_class is not TeamLearner:
            for name, team in self.trainer.teams.items():
                team.gradient.loss = partial(self.compute_loss_for_module, module_id=name)
        self._adopt_layout()

    def begin(self, work: UpdateRound) -> None:
        """Say what `learn` will be given next, so that a second core can start on it."""
        config, is_plain = self.config, self.config.learner_class is TeamLearner
        if config.has_second_core and is_plain and SecondCore.suits(self.trainer):
            self.second_core = self.second_core or SecondCore(
                self.trainer, threads=config.learner_threads
            )
            self.second_core.begin(work)

    def close(self) -> None:
        if self.second_core:
            self.second_core.close()
        self.second_core = None

    def learn(self, work: UpdateRound | ray.ObjectRef) -> tuple[list[dict[str, Learnt]], Any]:
        """What `Trainer.learn` returns, and the metrics."""
        work = ray.get(work) if isinstance(work, ray.ObjectRef) else work
        with torch_threads(self.config.learner_threads):
            if self.second_core:
                learnt = self.second_core.learn(work)
            else:
                learnt = self.trainer.learn(work, self._around_update)
        self._update_phases()

        logged = defaultdict(list)
        for team, (results, _) in (pair for by_team in learnt for pair in by_team.items()):
            for name, value in results.items():
                logged[team, name].append(value)
        for key, values in logged.items():
            self.metrics.log_value(key, statistics.fmean(values), reduce="mean")
        batches = (batch for update in work.updates for batch in update.batches.values())
        trained = sum(batch.sequences.env_steps() for batch in batches)
        for name, count in (("num_env_steps_trained", trained), ("num_grad_updates", len(learnt))):
            self.metrics.log_value((ALL_MODULES, name), count, reduce="sum")
            self.metrics.log_value((ALL_MODULES, f"{name}_lifetime"), count, reduce="lifetime_sum")
        return learnt, self.metrics.reduce()

    def get_controller_values(self, progress: Progress) -> dict[str, dict[str, float]]:
        """Return the current value of each option that a controller sets, by team."""
        teams = self.trainer.teams
        return {name: team.get_controller_values(progress) for name, team in teams.items()}

    def compute_loss_for_module(
        self, batch: Batch, options: ReturnOptions, *, module_id: str, **more: Any
    ) -> Loss:
        """The team's `Objective.loss`."""
        return self.module[module_id].model.loss(batch, options, **more)

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        """The trainer has set the learning rate and updated the targets already."""

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict:
        state: dict[str, Any] = {}
        # Evaluation may read the weights from another thread, and must never see the latest ones.
        with self.trainer.lock:
            if is_wanted(self, COMPONENT_RL_MODULE, components, not_components):
                wanted = parts_of(self, COMPONENT_RL_MODULE, components)
                state[COMPONENT_RL_MODULE] = self.module.get_state(components=wanted, **kwargs)
            if is_wanted(self, COMPONENT_OPTIMIZER, components, not_components):
                state[COMPONENT_OPTIMIZER] = self.trainer.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        self.module.set_state(state.get(COMPONENT_RL_MODULE, {}))
        if saved := state.get(COMPONENT_OPTIMIZER):
            self.trainer.set_state(saved)
        self._update_phases()

    def _update_phases(self) -> None:
        self.trainer.update_phases()
        if self.trainer.layout_version != self._layout_version:
            self._adopt_layout()

    def _adopt_layout(self) -> None:
        """Register the current optimizers, and stop a second core that holds the former ones."""
        self._layout_version = self.trainer.layout_version
        self.clear_optimizers()
        for name, team in self.trainer.teams.items():
            self.register_optimizer(
                module_id=name, optimizer=team.optimizer, params=team.parameters
            )
        self.close()

    @contextlib.contextmanager
    def _around_update(self, progress: Progress) -> Iterator[None]:
        timesteps = {NUM_ENV_STEPS_SAMPLED_LIFETIME: progress.env_steps}
        self.before_gradient_based_update(timesteps=timesteps)
        yield
        self.after_gradient_based_update(timesteps=timesteps)
