"""Four traffic lights on sumo-rl's 2x2 grid, against the grid's own fixed-time programme.

The arguments are seeds. It needs the extra `sumo`. The return is minus the number of halted cars,
summed over the steps.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from rllib_vdn_qmix import QMIXConfig, check_env

EPISODE_STEPS, EPISODES = 100, 10


def grid(env_config: dict) -> Any:
    # libsumo runs SUMO in this process, which is much faster, but only one simulation at a time.
    os.environ["LIBSUMO_AS_TRACI"] = "quiet"
    import sumo  # noqa: F401  (It sets SUMO_HOME.)
    import sumo_rl

    folder = Path(sumo_rl.__file__).parent / "nets/2x2grid"
    return sumo_rl.SumoEnvironment(
        net_file=str(folder / "2x2.net.xml"),
        route_file=str(folder / "2x2.rou.xml"),
        reward_fn="queue",
        add_per_agent_info=False,
        sumo_warnings=False,
        **{"num_seconds": 5 * EPISODE_STEPS, **env_config},
    )


def baseline(**env_config: Any) -> float:
    """The return of random play. With `fixed_ts`, the lights ignore the actions."""
    config = QMIXConfig().environment(grid, env_config=env_config).debugging(seed=0)
    episodes = check_env(config, steps=EPISODES * EPISODE_STEPS).episodes
    return float(np.mean([episode.returns.sum() for episode in episodes]))


def main(seed: int = 0, steps: int = 10_000) -> float:
    config = QMIXConfig().environment(grid).debugging(seed=seed)
    config.evaluation(evaluation_duration=EPISODES)
    config.training(gamma=0.9, truncation="bootstrap", advantage_scale=1, tau=0.25)
    config.training(epsilon=[[0, 1.0], [4000, 0.05]], recurrent=False)
    algorithm = config.build_algo()
    while algorithm.train()["num_env_steps_sampled_lifetime"] < steps:
        pass
    greedy = algorithm.evaluate()["env_runners"]["episode_return_mean"]
    algorithm.stop()
    return greedy


if __name__ == "__main__":
    print(f"Fixed time: {baseline(fixed_ts=True):.0f}. Random: {baseline():.0f}.")
    for seed in map(int, sys.argv[1:] or ["0"]):
        print(f"QMIX, seed {seed}: {main(seed):.0f}.")
