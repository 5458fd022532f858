"""RLlib's Algorithm: it passes play to `Experience`, and updates to the learners."""

import contextlib
import copy
import logging
import math
from concurrent.futures import Future
from functools import partial
from operator import methodcaller
from typing import Any, ClassVar

from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import (
    COMPONENT_ENV_RUNNER,
    COMPONENT_LEARNER_GROUP,
    COMPONENT_METRICS_LOGGER,
)
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils import force_list
from ray.rllib.utils import metrics as keys
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_vdn_qmix.checkpoint.warm_start import initial_weights
from rllib_vdn_qmix.core.explorers import GREEDY, RANDOM
from rllib_vdn_qmix.envs.copies import USUAL_COPIES, Copies
from rllib_vdn_qmix.rllib import updates
from rllib_vdn_qmix.rllib.config import STORED_RESOLUTION, TeamQConfig
from rllib_vdn_qmix.rllib.env_ids import env_creator, share_with_trials
from rllib_vdn_qmix.rllib.env_runner import CONNECTORS, SAMPLER
from rllib_vdn_qmix.rllib.evaluators import make_evaluation_group
from rllib_vdn_qmix.rllib.judge import JUDGE, Judge
from rllib_vdn_qmix.rllib.metrics import log_counts
from rllib_vdn_qmix.rllib.policies import check_same_mapping, map_policies
from rllib_vdn_qmix.rllib.ray_internals import is_wanted, parts_of
from rllib_vdn_qmix.rllib.report import Report
from rllib_vdn_qmix.rllib.runners import Runners
from rllib_vdn_qmix.rllib.serving import ServingAlgorithm
from rllib_vdn_qmix.training.experience import Experience
from rllib_vdn_qmix.training.logs.feed import WARM_START_STEPS, LogFeed
from rllib_vdn_qmix.training.paths import as_given
from rllib_vdn_qmix.training.resolution import Resolution, format_resolution, merge_equal_values
from rllib_vdn_qmix.training.rollout import Outcome

# Below RLlib's logger, to share its handler. The teams are logged unless `log_level` is ERROR.
logger = logging.getLogger("ray.rllib.vdn_qmix")
logger.setLevel(logging.INFO)


class TeamQ(ServingAlgorithm):
    """Rounds of sampling into replay, each followed by the updates that it has paid for."""

    config_class: ClassVar[type[TeamQConfig]]
    evaluation_config: Any
    eval_env_runner_group: Any
    creator_of = staticmethod(env_creator)
    _evaluators: Runners

    @classmethod
    def get_default_config(cls) -> TeamQConfig:
        return cls.config_class(cls)

    @property
    def _env_steps(self) -> int:
        return int(self.experience.progress.env_steps)

    def setup(self, config: Any) -> None:
        try:
            super().setup(config)
        except Exception:
            self.cleanup()
            raise

    def cleanup(self) -> None:
        if getattr(self, "learner_group", None) is not None and self.learner_group.is_local:
            self.on_learners(methodcaller("close"))
        super().cleanup()

    def training_step(self) -> None:
        config, timestep = self.config, self._env_steps
        left = self._iteration_end - timestep if config.count_steps_by == "env_steps" else 0
        if config.has_only_logs:
            self.experience.add(rounds := [self._logs.round(left if left > 0 else math.inf)])
            log_counts(self.metrics, rounds, self._plan, keys.ENV_RUNNER_RESULTS)
            return updates.learn(self)
        acting = self._runner_state(teams=list(self.experience.replays))
        self._runners.start(acting, most_steps=left if left > 0 else math.inf)
        with (
            updates.meanwhile(self, is_remote=self._runners.is_remote),
            self.metrics.log_time((keys.TIMERS, keys.ENV_RUNNER_SAMPLING_TIMER)),
        ):
            results = self._runners.finish()
        if not results:
            return

        rollouts = [rollout for rollout, _ in results]
        self.experience.add(rollouts)
        self.metrics.aggregate([custom for _, custom in results], key=keys.ENV_RUNNER_RESULTS)
        log_counts(self.metrics, rollouts, self._plan, keys.ENV_RUNNER_RESULTS)
        self._report.add(rollouts)
        # To catch up would idle a core. But Tune's logs take their columns from the first result.
        catches_up = not self.iteration or (
            self._runners.is_remote and timestep < self._iteration_end
        )
        if not config.overlap_sampling or (catches_up and self._iteration_end <= self._env_steps):
            updates.learn(self)

    def train(self) -> dict[str, Any]:
        """Under Tune, a failure would lose the weights, though they are sound. Save them first."""
        try:
            return super().train()
        except Exception:
            if self.is_trial and self._env_steps:
                with contextlib.suppress(Exception):
                    self.save()
            raise

    def step(self) -> dict[str, Any]:
        config, plan, report = self.config, self._plan, self._report
        check_same_mapping(plan.policies, map_policies(config, plan.info, trials=1))
        self._iteration_end = self._env_steps + config.min_sample_timesteps_per_iteration
        self._evaluations_this_iteration = 0
        results = super().step()
        while not (report.has_episodes or config.has_only_logs):
            results = super().step()
        # A scheduler needs its metric in every result: evaluate at once, and repeat the latest.
        if interval := config.evaluation_interval:
            if not (self.iteration + 1) % interval:
                report.evaluation = results[keys.EVALUATION_RESULTS]
            elif not report.evaluation:
                report.evaluation = self.evaluate_as_in_training()[keys.EVALUATION_RESULTS]
        results = report.complete(results, self.experience)
        results["controllers"] = self._get_controller_values()
        if config.keep_best:
            results |= self._judge.after_iteration(self, results)
        return results

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """Evaluation has envs of its own, so it never disturbs training."""
        if self.eval_env_runner_group is None:
            self._start_evaluators()
        self._evaluators.set_state(self._runner_state(connectors=True))
        if self.config.evaluation_force_reset_envs_before_iteration:
            self._evaluators.reseed(self.iteration, self._evaluations_this_iteration)
        self._evaluations_this_iteration += 1
        if parallel_train_future is None:
            # With no training to wait for, the duration "auto" is one round.
            parallel_train_future = Future[None]()
            parallel_train_future.set_result(None)
        results = super().evaluate(parallel_train_future)
        self._evaluators.raise_crashes()
        return results

    def play_greedily(self, episodes: int, *, at_random: bool = False) -> list[Outcome]:
        """Or at random. They are the same episodes each time, and count in no metric."""
        if self.eval_env_runner_group is None:
            self._start_evaluators()
        self._evaluators.set_state(self._runner_state(connectors=True))
        return self._evaluators.play_fixed(episodes, RANDOM if at_random else GREEDY)

    def restore_env_runners(self, env_runner_group: EnvRunnerGroup) -> list[int]:
        training = env_runner_group is self.env_runner_group
        return (self._runners if training else self._evaluators).restore(
            partial(self._runner_state, connectors=True),
            timestep=self._env_steps,
            wait=training,
        )

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        whole = self.config.store_buffer_in_checkpoints
        runner_parts = (
            [CONNECTORS, SAMPLER] if whole and not self._runners.is_remote else [CONNECTORS]
        )
        parts = {
            COMPONENT_LEARNER_GROUP: lambda: self.learner_group.get_state(
                parts_of(self, COMPONENT_LEARNER_GROUP, components),
                not_components=parts_of(self, COMPONENT_LEARNER_GROUP, not_components),
                **kwargs,
            ),
            COMPONENT_ENV_RUNNER: lambda: self._runners.local.get_state(runner_parts),
            COMPONENT_METRICS_LOGGER: lambda: copy.deepcopy(self.metrics.get_state()),
            "experience": lambda: self.experience.get_state(with_replay=whole),
            "report": self._report.get_state,
            JUDGE: self._judge.get_state,
            "logs_fit": lambda: self._logs.fits,
            "training_iteration": lambda: self.iteration,
        }
        return {
            n: get() for n, get in parts.items() if is_wanted(self, n, components, not_components)
        }

    def set_state(self, state: dict[str, Any]) -> None:
        if COMPONENT_LEARNER_GROUP in state:
            self.learner_group.set_state(state[COMPONENT_LEARNER_GROUP])
        if "experience" in state:
            self.experience.set_state(state["experience"])
            self._runners.reseed(self._env_steps)
        if COMPONENT_ENV_RUNNER in state:
            self._runners.set_state(state[COMPONENT_ENV_RUNNER])
        if COMPONENT_METRICS_LOGGER in state:
            self.metrics.set_state(copy.deepcopy(state[COMPONENT_METRICS_LOGGER]))
        if "report" in state:
            self._report.set_state(state["report"])
        self._logs.fits = state.get("logs_fit", self._logs.fits)
        if JUDGE in state:
            self._judge.set_state(state[JUDGE])
        if "training_iteration" in state:
            self.set_iteration(state["training_iteration"])
        self._share_weights()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Become a fresh algorithm. Running runners and learners are kept if they fit."""
        config = self.get_default_config().update_from_dict(new_config)
        config.validate()
        config.freeze()
        self.config = config
        self.set_env(config.env)
        self.metrics = MetricsLogger(root=True, stats_cls_lookup=config.stats_cls_lookup)
        if config.topology != self._topology:
            self.cleanup()
            self.eval_env_runner_group = None
            self.setup(config)
            return True

        self.callbacks = [cls() for cls in force_list(config.callbacks_class)]
        self.evaluation_config = config.get_evaluation_config_object()
        self._rebuild_components()
        arguments = {"algorithm": self, "metrics_logger": self.metrics}
        make_callback(
            "on_algorithm_init",
            self.callbacks,
            config.callbacks_on_algorithm_init,
            kwargs=arguments,
        )
        return True

    @classmethod
    def default_resource_request(cls, config: Any) -> Any:
        """Tune calls this in the driver, the one process that knows the envs registered there."""
        share_with_trials(cls.get_default_config().update_from_dict(config).env)
        return super().default_resource_request(config)

    def finish_setup(self) -> None:
        self._runners = Runners(self.env_runner_group, self.config)
        self._start()

    def evaluate_during(self, training: Future) -> tuple[int, int]:
        """RLlib's own drops what is still being played when training ends: the long episodes."""
        steps = self.config.evaluation_auto_duration_min_env_steps_per_sample
        played: list[Any] = []
        while not (played and training.done()):
            if not (new := self._evaluators.sample(steps)):
                break
            played += new
        self.metrics.aggregate(
            [metrics for _, metrics in played],
            key=(keys.EVALUATION_RESULTS, keys.ENV_RUNNER_RESULTS),
        )
        rollouts = [rollout for rollout, _ in played]
        return sum(r.env_steps() for r in rollouts), sum(r.agent_steps() for r in rollouts)

    def own_evaluation(self) -> contextlib.AbstractContextManager[None]:
        return self._evaluators.without_episodes()

    def adopt_copies(self, saved: Copies) -> None:
        """Play as many envs as a saved run chose, if the number is left to be chosen here too."""
        own, was_chosen = self._plan.copies, saved.reason or saved.count == USUAL_COPIES
        if self._chose_copies and was_chosen and saved.count != own.count and not own.is_exclusive:
            self.config.settle(num_envs_per_env_runner=saved.count)
            self._runners.reconfigure(self.config)

    def adopt_resolution(self, stored: Resolution) -> None:
        """Use a checkpoint's values of the automatic options, where this build chose others."""
        built_values = self.config.resolve_options(self._plan)["values"]
        for config in (self.config, self.evaluation_config):
            config.settle(**{STORED_RESOLUTION: stored})
        if self.config.resolve_options(self._plan)["values"] != built_values:
            self.is_reopened = True
            self._rebuild_components()

    def get_resolved_options(self) -> dict[str, Any]:
        """Return every option with the value in force now, and no "auto".

        A constant or a schedule is returned as such, and a controller as its current value. An
        automatic value that differs between teams or agents is a dict by team name or agent id.
        """
        resolution = self.config.resolve_options(self._plan)
        options = vars(self.config.settings) | resolution["values"]
        by_team = self._get_controller_values()
        for name in next(iter(by_team.values())):
            options[name] = merge_equal_values({team: by_team[team][name] for team in by_team})
        return options

    def finish_iteration(self) -> None:
        if (unseen := self.experience.statistics()).moments:
            # A checkpoint holds the updates that are still due, but not these.
            updates.learn(self, [unseen])
        self._runners.merge_connectors()
        self._runners.local.set_state(self._runner_state())
        self._refresh_policies()

    def _get_controller_values(self) -> dict[str, dict[str, float]]:
        return self.on_learners(methodcaller("get_controller_values", self.experience.progress))[0]

    def _rebuild_components(self) -> None:
        """Reinitialize the runners, the learners and replay from `config`, in the same actors."""
        config = self.config
        if self.eval_env_runner_group and not self._evaluators.is_remote:
            self.eval_env_runner_group.stop()
            self.eval_env_runner_group = None
        self._runners.reconfigure(config)
        if self.eval_env_runner_group:
            self._evaluators.reconfigure(self.evaluation_config)
        self.spaces = self._runners.local.get_spaces()
        spec = config.get_multi_rl_module_spec(spaces=self.spaces)
        self.on_learners(
            lambda learner: (learner.__init__(config=config, module_spec=spec), learner.build())[1]
        )
        self._start()

    def _start(self) -> None:
        config, plan = self.config, self._runners.local.plan
        if config.log_level not in ("ERROR", "CRITICAL"):
            automatic = format_resolution(config.resolve_options(plan))
            logger.info("%s\n%s\n%s", plan.describe(), plan.copies, automatic)
        self._chose_copies = config.num_envs_per_env_runner == "auto"
        for side in (config, self.evaluation_config):
            if side.num_envs_per_env_runner == "auto":
                side.settle(num_envs_per_env_runner=plan.copies.count)
            if config.has_only_logs:
                # An env may list the agents in another order than the logs gave.
                side.settle(teams={name: list(team.agents) for name, team in plan.teams.items()})
        self._runners.check(plan)
        settings = self._runners.local.settings
        self.experience = Experience(settings, plan)
        self._topology = config.topology
        self._report = Report(config, settings, plan)
        self._policies = {}
        self._iteration_end = self._evaluations_this_iteration = 0
        if self.eval_env_runner_group or config.evaluation_interval:
            self._start_evaluators()
        self._judge = Judge()
        if config.initial_weights is not None and not self.is_reopened:
            path = as_given(config.initial_weights)
            self.set_weights(initial_weights(path, self.blueprint, self.get_weights()))
        self._share_weights()
        models = {team: self.get_module(team).model for team in plan.teams}
        self._logs = LogFeed(self.experience, plan, settings, models)
        if config.logs and not self.is_reopened:
            steps = min(self._logs.load(), WARM_START_STEPS)
            self.experience.learn_at_once(0 if config.has_only_logs else steps)
        self.is_reopened = False

    def _start_evaluators(self) -> None:
        if self.eval_env_runner_group is None:
            self.eval_env_runner_group = group = make_evaluation_group(
                self.evaluation_config,
                self._runners.local,
                logdir=self.logdir,
                tune_trial_id=self.trial_id,
            )
            self.config.settle(evaluation_num_env_runners=group.num_remote_env_runners())
            self._topology = self.config.topology
        self._evaluators = Runners(self.eval_env_runner_group, self.evaluation_config)
        self._evaluators.check(self._plan)
