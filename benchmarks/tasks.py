"""The tasks that are raced on."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Task(NamedTuple):
    """A run is won at the first evaluation that reaches `goal`, and given up at `most_steps`."""

    algorithm: str
    env: str
    goal: float
    episode_steps: int
    steps_between_evaluations: int
    most_steps: int
    tuned_example: str | None = None
    env_config: Mapping[str, Any] = {}
    score: str = "episode_return_mean"


_JAX_SPREAD = Task("VDN", "jaxmarl/MPE_simple_spread_v3", -35, 25, 20_000, 3_000_000)
TASKS = {
    "spread": Task("QMIX", "mpe/simple_spread-v4", -35, 25, 20_000, 5_000_000),
    "foraging": Task("QMIX", "Foraging-2s-8x8-2p-2f-coop-v3", 0.8, 50, 10_000, 2_000_000),
    "line": Task("QMIX", "mpe/simple_line-v2", -40, 25, 10_000, 2_000_000),
    "predator-prey": Task("WQMIX", "vdn_qmix/predator_prey-v0", 30, 200, 10_000, 500_000),
    "jax-spread": _JAX_SPREAD,
    "jax-spread-tuned": _JAX_SPREAD._replace(tuned_example="jax-spread-vdn.yaml"),
    "smax": Task(
        *("QMIX", "jaxmarl/HeuristicEnemySMAX", 0.7, 100, 20_000, 10_000_000),
        env_config={"map_name": "smacv2_5_units"},
        score="battle_won_mean",
    ),
}
