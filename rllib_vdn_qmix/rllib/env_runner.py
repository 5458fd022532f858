"""RLlib's EnvRunner, on arrays."""

import contextlib
import dataclasses
import functools
import operator
import time
import traceback
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import ray
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.env.env_runner import NUM_ENV_STEP_FAILURES_LIFETIME, EnvRunner
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils import force_list
from ray.rllib.utils.checkpoints import Checkpointable

from rllib_vdn_qmix.core.explorers import RANDOM, make_explorer
from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.core.progress import START, Progress, value_at
from rllib_vdn_qmix.envs.failures import Failures
from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.envs.registry import Creator
from rllib_vdn_qmix.envs.team_envs import TeamEnvs, close_all
from rllib_vdn_qmix.rllib import env_ids, signals
from rllib_vdn_qmix.rllib.connectors import Connectors, env_spaces
from rllib_vdn_qmix.rllib.env_maker import EnvMaker
from rllib_vdn_qmix.rllib.hooks import EpisodeHooks, used_events
from rllib_vdn_qmix.rllib.metrics import log_counts, summarise
from rllib_vdn_qmix.rllib.players import teacher
from rllib_vdn_qmix.rllib.policies import plan_teams
from rllib_vdn_qmix.rllib.ray_internals import ConfigBase, is_wanted
from rllib_vdn_qmix.rllib.scripted import ScriptedPlayers
from rllib_vdn_qmix.training.advisers import Adviser
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.rollout import Rollout
from rllib_vdn_qmix.training.sampler import Behaviour, Sampler
from rllib_vdn_qmix.training.threads import torch_threads

# Keys in `get_spaces()`, and in the state.
PLAN, CRASH = "__plan__", "__crash__"
CONNECTORS, PROGRESS, SAMPLER = "connectors", "progress", "sampler"


class Crash(NamedTuple):
    """An error in a remote runner, in a form that always reaches the driver."""

    is_bad_input: bool
    text: str

    def as_error(self) -> Exception:
        return (EnvError if self.is_bad_input else RuntimeError)(f"In an env runner:\n{self.text}")


class TeamEnvRunner(EnvRunner, Checkpointable):
    """`env.envs` holds the user's own env objects. A local runner beside remote ones has no env."""

    config: ConfigBase
    env: TeamEnvs | None
    plan: Plan
    module: Any
    worker_index: int
    num_env_steps_sampled_lifetime: int
    sampler: Sampler
    makes_episodes = True
    # To make the envs and play their first round, in which a simulator compiles.
    seconds_to_start = 0.0

    def __init__(
        self,
        *,
        config: ConfigBase,
        env_creator: Creator | None = None,
        most_envs: int | None = None,
        reads_state: bool = False,
        **kwargs: Any,
    ) -> None:
        signals.shield_only_this_process()
        self._kwargs, self._most_envs, self._reads_state = kwargs, most_envs, reads_state
        self.crash: Crash | None = None
        try:
            creator = env_creator or env_ids.env_creator(config.env)
            self.configure(config, creator, spaces=kwargs.get("spaces"))
        except Exception as error:
            with contextlib.suppress(Exception):
                self.stop()
            if not kwargs.get("worker_index"):
                raise
            # RLlib would restart this actor for ever. The driver raises the error instead.
            self.crash = Crash(isinstance(error, ValueError), traceback.format_exc())

    def configure(
        self, config: ConfigBase, env_creator: Creator, *, spaces: Any = None, timestep: int = 0
    ) -> None:
        """Start afresh. `timestep` keeps a restarted runner from repeating its episodes."""
        self.stop()
        EnvRunner.__init__(self, config=config, **self._kwargs)
        self.worker_index = self.worker_index or 0
        self.exploring, self.crash, self.module = config.explore, None, None
        self.connectors: Connectors | None = None
        self._env_creator = env_creator
        self.progress = START
        self._callbacks = [cls() for cls in force_list(config.callbacks_class)]
        self._unreported: list[Rollout] = []
        self.reseed(timestep)
        forgiving = config.restart_failed_sub_environments or (
            self.worker_index and config.restart_failed_env_runners
        )
        self._failures = Failures(
            config.num_consecutive_env_runner_failures_tolerance if forgiving else 0,
            config.delay_between_env_runner_restarts_s,
        )
        if spaces is None:
            self.make_env()
        elif CRASH in spaces:
            raise spaces[CRASH].as_error()
        else:
            self._set_plan(spaces[PLAN])
            self._make_connectors(self.plan.info)
            self.make_module()

    def reseed(self, *moment: int) -> None:
        """Start new episodes, from random numbers that are this runner's own for that moment."""
        seed = self.config.seed
        where = [self.worker_index, int(self.config.in_evaluation), *moment]
        self._rng = np.random.default_rng(None if seed is None else [seed, *where])
        if self.env:
            self.sampler.reseed(self._rng)

    def make_env(self) -> None:
        """Build the envs from `config.env_config`. Episodes in progress are dropped."""
        config, began = self.config, time.monotonic()
        self.stop()
        first, asked = self.module is None, config.num_envs_per_env_runner
        if asked == "auto" and not first:
            asked = self.plan.copies.count
        maker = EnvMaker(config, self._env_creator, self.worker_index, asked, self._most_envs)
        self.env = envs = maker.make(
            config.settings, self._failures, probe=first, reads_state=self._reads_state
        )
        # Simulators are closed even if nobody stops this runner.
        self._close = weakref.finalize(self, close_all, envs.envs)
        self.num_envs = envs.num_envs
        if first:
            self._make_connectors(envs.info)
        plan = plan_teams(config, envs, self.connectors.spaces if self.connectors else {})
        if not first and plan.shape() != self.plan.shape():
            raise EnvError(
                "The new envs have other agents or spaces than the networks were built for."
            )
        self._set_plan(plan)
        if first:
            self.make_module()

        self._hooks = EpisodeHooks(self, used_events(self._callbacks, config))
        self.sampler = Sampler(
            envs,
            plan,
            {team: self.module[team].model for team in plan.teams},
            self.settings,
            rng=self._rng,
            records=not config.in_evaluation,
            hooks=self._hooks if self._hooks.are_needed else None,
            scripted=ScriptedPlayers(self, envs) if plan.scripted else None,
        )
        self._teacher: Adviser | None = None
        self.seconds_to_start = time.monotonic() - began
        self.call_back("on_environment_created", env=envs, env_context=maker.context(0))

    def make_module(self) -> None:
        spec = self.config.get_multi_rl_module_spec(spaces=self.get_spaces(), inference_only=True)
        self.module = spec.build()
        for policy in self.plan.scripted:
            self.module[policy].action_space.seed(int(self._rng.integers(2**31)))

    def collect(self, *, steps: int, runners: int) -> tuple[Rollout, Any]:
        """One round of training data, and the custom metrics. `runners` play side by side."""
        finish = self.config.batch_mode == "complete_episodes"
        began = time.monotonic()
        rollout, _ = self._play(steps=steps, finish=finish, pace=runners)
        if not self.progress.env_steps:
            self.seconds_to_start += time.monotonic() - began
        return rollout, self.metrics.reduce()

    def sample(self, **options: Any) -> list[Any]:
        """As `play`, but it gives MultiAgentEpisodes: whole ones, for `num_episodes`."""
        rollout, episodes = self._sample(**options, keep=self.makes_episodes)
        return episodes if self.makes_episodes else [rollout]

    def play(self, **options: Any) -> Rollout:
        """Play `num_timesteps` or `num_episodes` outside training; `get_metrics` reports it."""
        return self._sample(**options, keep=False)[0]

    def get_metrics(self) -> Any:
        rollouts, self._unreported = self._unreported, []
        if not rollouts:
            return self.metrics.reduce()
        log_counts(self.metrics, rollouts, self.plan)
        outcomes = [o for rollout in rollouts for o in rollout.outcomes + rollout.cut_short]
        outcomes = outcomes or rollouts[-1].unfinished
        summary = summarise(outcomes, self.plan) if outcomes else {}
        for key, value in summary.items():
            reduce = key[0].rpartition("_")[2]
            self.metrics.log_value(key, value, reduce=reduce)
        results = self.metrics.reduce()
        # RLlib averages what the runners report, so a mean must count once for each episode.
        for key in summary:
            functools.reduce(operator.getitem, key, results).values *= len(outcomes)
        return results

    def get_spaces(self) -> dict[str, Any]:
        return {CRASH: self.crash} if self.crash else env_spaces(self.plan.info) | {PLAN: self.plan}

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict:
        def wanted(name: str) -> bool:
            return is_wanted(self, name, components, not_components)

        state: dict[str, Any] = {}
        if wanted(COMPONENT_RL_MODULE):
            state[COMPONENT_RL_MODULE] = self.module.get_state(**kwargs)
        if wanted(CONNECTORS) and self.connectors:
            state[CONNECTORS] = self.connectors.get_state()
        if wanted(SAMPLER) and self.env:
            state[SAMPLER] = self.sampler.get_state() | {"layout": self._layout}
        return state

    def set_state(self, state: Any) -> None:
        state = _resolve(state)
        if self.crash:
            return
        self.module.set_state(_resolve(state.get(COMPONENT_RL_MODULE, {})))
        self.progress = Progress(*state.get(PROGRESS, self.progress))
        self.num_env_steps_sampled_lifetime = int(self.progress.env_steps)
        if SAMPLER in state and self.env and state[SAMPLER]["layout"] == self._layout:
            self.sampler.set_state(state[SAMPLER], compare_observations=self.connectors is None)
            # Playing the episodes again must not count in samples or in the callbacks' metrics.
            self._hooks.take_sample()
            self.metrics.reset()
        if CONNECTORS in state and self.connectors:
            self.connectors.set_state(state[CONNECTORS])

    def get_ctor_args_and_kwargs(self) -> tuple[tuple, dict[str, Any]]:
        return (), {"config": self.config, "env_creator": self._env_creator}

    def apply(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Keep an error for the driver to raise. RLlib's own would end the process."""
        try:
            return func(self, *args, **kwargs)
        except Exception as error:
            self.crash = self.crash or Crash(isinstance(error, ValueError), traceback.format_exc())
            raise

    def assert_healthy(self) -> None:
        """Faults surface through `get_spaces`, where RLlib cannot swallow them."""

    def foreach_env(self, func: Callable[[Any], Any]) -> list[Any]:
        return [func(env) for env in self.env.envs] if self.env else []

    def call_back(self, event: str, **arguments: Any) -> None:
        arguments |= {"env_runner": self, "metrics_logger": self.metrics}
        make_callback(
            event, self._callbacks, getattr(self.config, f"callbacks_{event}"), kwargs=arguments
        )

    def stop(self) -> None:
        if getattr(self, "env", None):
            self.env = None
            self._close()

    def _sample(
        self,
        *,
        keep: bool,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        explore: bool | None = None,
        random_actions: bool = False,
        force_reset: bool = False,
    ) -> tuple[Rollout, list[MultiAgentEpisode]]:
        if self.env is None:
            raise ValueError("This runner has no env. Set create_env_on_local_worker=True.")
        if force_reset:
            self.sampler.abandon_episodes()
        if num_timesteps is None and num_episodes is None:
            if self.config.batch_mode == "complete_episodes":
                num_episodes = self.num_envs
            else:
                num_timesteps = self.settings.rollout_fragment_length * self.num_envs
        rollout, episodes = self._play(
            steps=num_timesteps or 0,
            episodes=num_episodes,
            explore=explore,
            explorer=RANDOM if random_actions else None,
            keep=keep,
        )
        self._unreported.append(dataclasses.replace(rollout, sequences={}))
        return rollout, episodes

    def _play(
        self,
        *,
        steps: int,
        episodes: int | None = None,
        explore: bool | None = None,
        explorer: Explorer | None = None,
        finish: bool = False,
        pace: int = 0,
        keep: bool = False,
    ) -> tuple[Rollout, list[MultiAgentEpisode]]:
        """With `keep`, there are episode objects even if no callback needs them."""
        if self.crash:
            raise self.crash.as_error()
        envs, hooks = self.sampler.envs, self._hooks
        if hooks.begin_sample(keep=keep):
            self.sampler.abandon_episodes()
        envs.hooks = hooks if keep or hooks.are_needed else None
        config, failures = self.config, self._failures.total
        self.exploring = config.explore if explore is None else explore
        explorer = explorer or make_explorer(self.settings, explore=self.exploring)
        behaviour = Behaviour(
            explorer, self.progress, pace, teacher=self._teaching() if pace else None
        )
        main = 1 if config.overlap_sampling else config.num_cpus_for_main_process
        with torch_threads(config.num_cpus_per_env_runner if self.worker_index else main):
            if episodes is not None:
                rollout = self.sampler.play_episodes(episodes, behaviour)
            elif config.in_evaluation:
                rollout = self.sampler.play_whole_episodes(steps, behaviour)
            else:
                rollout = self.sampler.play_steps(steps, behaviour, finish=finish)
        if failures := self._failures.total - failures:
            rollout.failure, self._failures.notice = self._failures.notice, ""
            self.metrics.log_value(NUM_ENV_STEP_FAILURES_LIFETIME, failures, reduce="lifetime_sum")
        samples = hooks.take_sample()
        if envs.hooks:
            self.call_back("on_sample_end", samples=samples)
        return rollout, samples

    @property
    def _layout(self) -> list[Any]:
        """What must be the same for saved episodes to go on here."""
        trained = [team.trainable for team in self.plan.teams.values()]
        return [self.worker_index, self.num_envs, self.config.max_seq_len, trained]

    def _set_plan(self, plan: Plan) -> None:
        self.plan = plan
        self.settings = self.config.resolve_settings(plan)

    def _teaching(self) -> Adviser | None:
        """The demonstrations, for as long as they count."""
        given = self.settings.demonstrations
        if given is None or not value_at(self.settings.conservatism, self.progress):
            return None
        if self._teacher is None:
            self._teacher = Adviser(teacher(given), self.sampler.envs, self.plan)
        return self._teacher

    def _make_connectors(self, info: Any) -> None:
        if build := self.config.own_connectors:
            self.connectors = Connectors(build, info, self.env)


def _resolve(value: Any) -> Any:
    return ray.get(value) if isinstance(value, ray.ObjectRef) else value
