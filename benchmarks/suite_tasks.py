"""The tasks on which every change of a default is evaluated."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class SuiteTask(NamedTuple):
    """A run ends when the greedy `metric` reaches `threshold`, or after `max_steps` env steps."""

    env: str
    threshold: float
    max_steps: int
    evaluation_period_steps: int
    evaluation_episodes: int
    env_config: Mapping[str, Any] = {}
    metric: str = "episode_return_mean"


SUITE = {
    "spread": SuiteTask("jaxmarl/MPE_simple_spread_v3", -55, 200_000, 5000, 500),
    "speaker": SuiteTask("mpe/simple_speaker_listener-v4", -30, 120_000, 5000, 200),
    "foraging": SuiteTask("Foraging-2s-8x8-2p-2f-coop-v3", 0.8, 150_000, 5000, 100),
    "climbing": SuiteTask("vdn_qmix/matrix-v0", 11, 20_000, 2000, 1, {"payoff": "climbing"}),
    "predator-prey": SuiteTask("vdn_qmix/predator_prey-v0", 30, 90_000, 10_000, 50),
    "smax": SuiteTask(
        "jaxmarl/HeuristicEnemySMAX",
        0.5,
        120_000,
        5000,
        200,
        env_config={"map_name": "smacv2_5_units"},
        metric="battle_won_mean",
    ),
    "recall": SuiteTask("suite_envs.DelayedRecall", 0.95, 80_000, 2000, 25),
    "reacher": SuiteTask("mamujoco/Reacher-2x1", -6, 100_000, 5000, 100),
    "cheetah": SuiteTask("mamujoco/HalfCheetah-2x3", 2000, 120_000, 10_000, 5),
    "dispatch": SuiteTask("suite_envs.ChargerDispatch", 190, 80_000, 4000, 100),
}
