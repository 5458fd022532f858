"""Completes each iteration's result, so that a scheduler finds its metric in every one."""

import copy
import math
from collections import deque
from typing import Any

import numpy as np
from ray.rllib.utils import metrics as keys

from rllib_vdn_qmix.core.explorers import make_explorer
from rllib_vdn_qmix.core.progress import value_at
from rllib_vdn_qmix.rllib.config import TeamQConfig
from rllib_vdn_qmix.rllib.metrics import summarise
from rllib_vdn_qmix.rllib.translation import old_result_keys
from rllib_vdn_qmix.training.experience import Experience
from rllib_vdn_qmix.training.notices import NOTICES, Notices
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.rollout import Outcome, Rollout
from rllib_vdn_qmix.training.settings import Settings


class Report:
    """Keeps the latest episodes and the latest `evaluation` across iterations."""

    def __init__(self, config: TeamQConfig, settings: Settings, plan: Plan) -> None:
        self._config = config
        self._settings = settings
        self._plan = plan
        self._outcomes: deque[Outcome] = deque(maxlen=config.metrics_num_episodes_for_smoothing)
        self._unfinished: list[Outcome] = []
        self._notices = Notices(f"{plan.copies}." if plan.copies.reason else "")
        self.evaluation: dict[str, Any] = {}

    @property
    def has_episodes(self) -> bool:
        return bool(self._outcomes or self._unfinished)

    def add(self, rollouts: list[Rollout]) -> None:
        self._notices.add(rollouts)
        self._outcomes.extend(outcome for rollout in rollouts for outcome in rollout.outcomes)
        self._unfinished = [outcome for rollout in rollouts for outcome in rollout.unfinished]

    def complete(self, results: dict[str, Any], experience: Experience) -> dict[str, Any]:
        config, steps, sampled = (
            self._config,
            experience.progress.env_steps,
            results[keys.ENV_RUNNER_RESULTS],
        )
        outcomes = self._outcomes or self._unfinished
        summary = (
            summarise(outcomes, self._plan) if outcomes else {(keys.EPISODE_RETURN_MEAN,): math.nan}
        )
        for (*parents, name), value in summary.items():
            (sampled.setdefault(parents[0], {}) if parents else sampled)[name] = value
        explorer = make_explorer(self._settings, explore=config.explore)
        sampled[explorer.reads[0]] = explorer.amount(experience.progress)
        if self._settings.is_advised:
            results["conservatism"] = value_at(self._settings.conservatism, experience.progress)
        results["gamma"] = self._settings.gamma
        horizon = 1 / max(1 - self._settings.gamma, 1 / max(steps, experience.stored_steps, 1))
        for learnt in results.get(keys.LEARNER_RESULTS, {}).values():
            self._notices.check_values(
                learnt.get("q_taken_mean", 0),
                largest_reward=experience.largest_reward,
                horizon=horizon,
            )
        results[NOTICES] = self._notices.take()
        results["replay"] = {
            team: {"num_env_steps_stored": replay.steps, "num_bytes_stored": replay.nbytes}
            for team, replay in experience.replays.items()
        }
        if config.evaluation_interval:
            old = old_result_keys(self.evaluation.get(keys.ENV_RUNNER_RESULTS, {}))
            results[keys.EVALUATION_RESULTS] = old | self.evaluation
        results[keys.NUM_ENV_STEPS_SAMPLED_LIFETIME] = results["timesteps_total"] = steps
        return results | old_result_keys(sampled)

    def get_state(self) -> dict[str, Any]:
        outcomes = [[outcome.returns.tolist(), *outcome[1:4]] for outcome in self._outcomes]
        return copy.deepcopy({"outcomes": outcomes, "evaluation": self.evaluation})

    def set_state(self, state: dict[str, Any]) -> None:
        self._outcomes.clear()
        self._outcomes.extend(Outcome(np.array(own), *rest) for own, *rest in state["outcomes"])
        self.evaluation = copy.deepcopy(state["evaluation"])
