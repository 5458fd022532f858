"""Drives an EnvRunnerGroup: hands out rounds of sampling, and copes with runners that die."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.util import log_once

from rllib_vdn_qmix.analysis import MAX_STEPS
from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.rllib.config import TeamQConfig
from rllib_vdn_qmix.rllib.env_ids import env_creator
from rllib_vdn_qmix.rllib.env_runner import CONNECTORS, CRASH, PLAN, TeamEnvRunner
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.rollout import Outcome, Rollout
from rllib_vdn_qmix.training.sampler import Behaviour
from rllib_vdn_qmix.training.threads import torch_threads

logger = logging.getLogger(__name__)

_TAG = "collect"
_PROBE_PERIOD_S = 2.0
_CRASH_REPORT_TIMEOUT_S = 1.0
_MOST_ROUNDS_LOST = 3


class Runners:
    """The runners of one group, training or evaluating."""

    def __init__(self, group: EnvRunnerGroup, config: TeamQConfig) -> None:
        self.group, self._config = group, config
        self.local: TeamEnvRunner = group.local_env_runner
        self.is_remote = group.num_remote_env_runners() > 0
        self._probed_at = -_PROBE_PERIOD_S
        self._rounds_lost = 0
        self._healthy = group.num_healthy_remote_workers()

    def reconfigure(self, config: TeamQConfig) -> None:
        """Make the running actors what new ones would be under `config`."""
        self._config, creator = config, env_creator(config.env)
        self.group.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=config.sample_timeout_s)
        spaces = self._remote(
            lambda runner: (runner.configure(config, creator), runner.get_spaces())[1]
        )
        self.raise_crashes()
        has_env = config.create_env_on_local_worker or not spaces
        self.local.configure(config, creator, spaces=None if has_env else spaces[0])

    def check(self, plan: Plan) -> None:
        """Every runner's env must fit the networks of `plan`. Evaluation has no state."""
        for spaces in self.group.foreach_env_runner(lambda runner: runner.get_spaces()):
            if CRASH in spaces:
                raise spaces[CRASH].as_error()
            ours, theirs = (one.shape(with_state=False) for one in (plan, spaces[PLAN]))
            if ours != theirs:
                raise EnvError(
                    "Every env must have the same agents, in the same order and with the same "
                    f"spaces, but one has\n{ours}\nand another\n{theirs}"
                )

    def set_state(self, state: dict[str, Any]) -> None:
        """Set it in every runner, and wait: RLlib's own sync may leave some stale."""
        self.local.set_state(state)
        if self.is_remote:
            reference = ray.put(state)
            self._remote(lambda runner: runner.set_state(reference))

    @contextlib.contextmanager
    def without_episodes(self) -> Iterator[None]:
        """Within, `sample` makes no episode objects. RLlib's evaluation only counts their steps."""
        self.group.foreach_env_runner(lambda runner: setattr(runner, "makes_episodes", False))
        try:
            yield
        finally:
            self.group.foreach_env_runner(lambda runner: setattr(runner, "makes_episodes", True))

    def reseed(self, *moment: int) -> None:
        self.group.foreach_env_runner(lambda runner: runner.reseed(*moment))

    def merge_connectors(self) -> None:
        """Gather the remote runners' filter statistics in the local runner."""
        if self.local.connectors and self.is_remote:
            states = self._remote(lambda runner: runner.get_state(CONNECTORS)[CONNECTORS])
            if states:
                self.local.connectors.merge(states)

    def start(self, state: dict[str, Any], *, most_steps: float) -> None:
        """Begin a round with the weights in `state`. `finish` returns what it gave."""
        num_envs, ids = self.local.plan.num_envs, self.group.healthy_worker_ids() or [0]
        rows = self.local.settings.rollout_fragment_length * len(ids)
        rows = math.ceil(min(rows, most_steps / num_envs))
        shares = {
            i: (rows + len(ids) - 1 - n) // len(ids) * num_envs for n, i in enumerate(ids[:rows])
        }
        sent = ray.put(state) if self.is_remote else state

        def collect(runner: TeamEnvRunner) -> tuple[Rollout, Any]:
            runner.set_state(sent)
            return runner.collect(steps=shares[runner.worker_index], runners=len(shares))

        self._collect = collect
        if self.is_remote and 0 not in shares:
            self.group.foreach_env_runner_async(collect, _TAG, remote_worker_ids=list(shares))

    def finish(self) -> list[tuple[Rollout, Any]]:
        if not self.is_remote:
            return [self._collect(self.local)]
        ready = self.group.fetch_ready_async_reqs(
            tags=_TAG, timeout_seconds=self._config.sample_timeout_s
        )
        self.raise_crashes()
        self._rounds_lost = 0 if ready else self._rounds_lost + 1
        if self._rounds_lost >= _MOST_ROUNDS_LOST:
            raise RuntimeError(
                f"No env runner returned anything in {_MOST_ROUNDS_LOST} rounds: their processes "
                "die, or take longer than sample_timeout_s. Run with num_env_runners=0 to see why."
            )
        return [result for _, result in sorted(ready, key=lambda pair: pair[0])]

    def sample(self, steps: int) -> list[tuple[Rollout, Any]]:
        """What each remote runner plays in `steps` steps, and its metrics."""
        return self._remote(
            lambda runner: (runner.play(num_timesteps=steps), runner.get_metrics()),
            timeout_seconds=self._config.evaluation_sample_timeout_s,
        )

    def play_fixed(self, episodes: int, explorer: Explorer) -> list[Outcome]:
        """In one runner. An episode that never ends is cut."""

        def play(runner: TeamEnvRunner) -> list[Outcome]:
            runner.reseed()
            with torch_threads(1):
                rollout = runner.sampler.play_episodes(
                    episodes, Behaviour(explorer), max_steps=MAX_STEPS
                )
            runner.metrics.reset()
            return rollout.outcomes + rollout.cut_short

        if not self.is_remote:
            return play(self.local)
        played = self._remote(play, remote_worker_ids=self.group.healthy_worker_ids()[:1])
        self.raise_crashes()
        return played[0] if played else []

    def raise_crashes(self) -> None:
        """If a runner has dropped out because of an error, raise that error here."""
        before, self._healthy = self._healthy, self.group.num_healthy_remote_workers()
        if self._healthy >= before:
            return
        everyone = range(1, self.group.num_remote_env_runners() + 1)
        for crash in self._remote(
            lambda runner: runner.crash,
            healthy_only=False,
            remote_worker_ids=[i for i in everyone if i not in self.group.healthy_worker_ids()],
            timeout_seconds=_CRASH_REPORT_TIMEOUT_S,
        ):
            if crash:
                raise crash.as_error()

    def restore(
        self, state: Callable[[], dict[str, Any]], *, timestep: int, wait: bool
    ) -> list[int]:
        """Take restarted runners back into service. With `wait`, do not return while none works."""
        group, config = self.group, self._config
        if group.num_healthy_remote_workers() == group.num_remote_env_runners():
            return []
        began, restored = time.monotonic(), []
        if began - self._probed_at >= _PROBE_PERIOD_S:
            restored = group.probe_unhealthy_env_runners()
        while wait and not group.num_healthy_remote_workers():
            revivable = config.restart_failed_env_runners
            if not revivable or time.monotonic() - began > config.env_runner_restore_timeout_s:
                raise RuntimeError(
                    "All env runners are lost, and none came back. See restart_failed_env_runners "
                    "and env_runner_restore_timeout_s."
                )
            if log_once("vdn_qmix_waiting_for_runners"):
                logger.warning("All env runners are lost. Waiting for Ray to restart one.")
            restored = group.probe_unhealthy_env_runners(timeout_seconds=_PROBE_PERIOD_S)
            time.sleep(config.env_runner_health_probe_timeout_s)
        if began - self._probed_at >= _PROBE_PERIOD_S:
            self._probed_at = time.monotonic()
        if restored:
            reference, creator = ray.put(state()), env_creator(config.env)

            def resume(runner: TeamEnvRunner) -> None:
                runner.configure(config, creator, timestep=timestep)
                runner.set_state(reference)

            self._healthy = group.num_healthy_remote_workers()
            self._remote(
                resume,
                remote_worker_ids=restored,
                timeout_seconds=config.env_runner_restore_timeout_s,
            )
            self.raise_crashes()
        return restored

    def _remote(self, func: Callable[[Any], Any], **options: Any) -> list[Any]:
        return self.group.foreach_env_runner(func, local_env_runner=False, **options)
