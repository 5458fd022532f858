"""The option `keep_best`: greedy episodes while a team trains, and the checkpoint of the best."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ray.rllib.utils import metrics as keys

from rllib_vdn_qmix.checkpoint.errors import CheckpointError
from rllib_vdn_qmix.checkpoint.results import BEST
from rllib_vdn_qmix.checkpoint.storage import Folder
from rllib_vdn_qmix.training.rollout import Outcome

JUDGE = "judge"
GREEDY_RETURN, RANDOM_RETURN, BEST_RETURN = "greedy_return", "random_return", "best_return"
# The steps decide when to evaluate, so that a seed repeats. The time only ever holds that back.
_SHARE_OF_STEPS, _SHARE_OF_TIME = 0.08, 0.1
# As many episodes as take about these steps, within these limits.
_STEPS, _LEAST_EPISODES, _MOST_EPISODES = 625, 5, 25


@dataclass
class Judge:
    """With the user's own `evaluation_interval`, it goes by those evaluations.

    Attributes:
        returns: What it adds to each result. They are NaN until they are known.
        steps: The env steps that it has played.
    """

    returns: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys((GREEDY_RETURN, RANDOM_RETURN, BEST_RETURN), math.nan)
    )
    episodes: int = 0
    steps: int = 0

    def __post_init__(self) -> None:
        self._began, self._seconds, self._latest_seconds = time.monotonic(), 0.0, 0.0

    def after_iteration(self, algorithm: Any, results: dict[str, Any]) -> dict[str, float]:
        began, config = time.monotonic(), algorithm.config
        self._latest_seconds = self._latest_seconds or algorithm.env_runner.seconds_to_start
        if not config.evaluation_interval:
            if config.has_only_logs or not self._can_afford(results):
                return self.returns
            greedy = self._mean(algorithm.play_greedily(self.episodes))
        elif algorithm.iteration and (algorithm.iteration + 1) % config.evaluation_interval:
            return self.returns
        else:
            played = results[keys.EVALUATION_RESULTS].get(keys.ENV_RUNNER_RESULTS, {})
            greedy = float(played.get(keys.EPISODE_RETURN_MEAN, math.nan))
            self.episodes = self.episodes or _episodes(played)
        if math.isnan(self.returns[RANDOM_RETURN]):
            at_random = algorithm.play_greedily(self.episodes, at_random=True)
            self.returns[RANDOM_RETURN] = self._mean(at_random)
        self.returns[GREEDY_RETURN] = greedy
        self._keep_if_best(algorithm, greedy)
        self._latest_seconds = time.monotonic() - began
        self._seconds += self._latest_seconds
        return self.returns

    def get_state(self) -> dict[str, Any]:
        return {"returns": dict(self.returns), "episodes": self.episodes, "steps": self.steps}

    def set_state(self, state: dict[str, Any]) -> None:
        self.returns, self.episodes, self.steps = (
            dict(state["returns"]),
            state["episodes"],
            state["steps"],
        )

    def _can_afford(self, results: dict[str, Any]) -> bool:
        sampled, elapsed = results[keys.ENV_RUNNER_RESULTS], time.monotonic() - self._began
        episodes = self.episodes or _episodes(sampled)
        cost = episodes * sampled[keys.EPISODE_LEN_MEAN] * (1 if self.steps else 2)
        has_steps = (
            self.steps + cost <= _SHARE_OF_STEPS * results[keys.NUM_ENV_STEPS_SAMPLED_LIFETIME]
        )
        seconds = self._seconds + self._latest_seconds
        if has_steps and seconds <= _SHARE_OF_TIME * elapsed:
            self.episodes = episodes
            return True
        return False

    def _mean(self, outcomes: list[Outcome]) -> float:
        self.steps += sum(outcome.length for outcome in outcomes)
        return float(np.mean([outcome.returns.sum() for outcome in outcomes] or math.nan))

    def _keep_if_best(self, algorithm: Any, greedy: float) -> None:
        """A resumed run may have saved a better one after the checkpoint that it goes on from."""
        path, filesystem = algorithm.own_folder
        folder = Folder(f"{path}/{BEST}", filesystem)
        try:
            best = folder.load("state", JUDGE, "returns", BEST_RETURN)
        except CheckpointError:
            best = -math.inf
        self.returns[BEST_RETURN] = best if greedy < best or math.isnan(greedy) else greedy
        if self.returns[BEST_RETURN] == greedy:
            algorithm.save_to_path(folder.path, filesystem=folder.filesystem)


def _episodes(played: dict[str, Any]) -> int:
    count = _STEPS // max(played.get(keys.EPISODE_LEN_MEAN, 1), 1)
    return int(np.clip(count, _LEAST_EPISODES, _MOST_EPISODES))
