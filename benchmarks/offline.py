"""Learn from the logs of a half-trained and a trained team, with no env, and compare with them."""

import argparse
import tempfile
from typing import Any

from rllib_vdn_qmix import QMIXConfig, compare, record
from rllib_vdn_qmix.cli import cluster

# The env, its config, and the steps after which a team counts as half-trained and as trained.
TASKS: dict[str, tuple[str, dict[str, Any], int, int]] = {
    "spread": ("mpe/simple_spread-v4", {}, 20_000, 150_000),
    "smax": ("jaxmarl/HeuristicEnemySMAX", {"map_name": "3m"}, 6000, 30_000),
}


def train(algorithm: Any, steps: int) -> Any:
    while algorithm.train()["timesteps_total"] < steps:
        pass
    return algorithm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=100_000, help="of the run on the logs")
    options = parser.parse_args()
    env, env_config, *stages = TASKS[options.task]
    config = QMIXConfig().debugging(seed=options.seed)
    with cluster.connected(), tempfile.TemporaryDirectory() as folder:
        online = config.copy().environment(env, env_config=env_config).build_algo()
        spaces = online.get_policy().observation_space[0], online.get_policy().action_space[0]
        for steps in stages:
            team = train(online, steps).save_to_path(f"{folder}/{steps}")
            record(team, logs := f"{folder}/{steps}.parquet", episodes=2000, seed=1)
            offline = config.copy().environment(observation_space=spaces[0], action_space=spaces[1])
            pupil = train(offline.offline_data(input_=logs).build_algo(), options.steps)
            players = {"logged": team, "offline": pupil.save_to_path(f"{logs}.team")}
            print(f"After {steps:,} steps:", flush=True)
            print(compare(players | {"random": "random"}, episodes=500), flush=True)


if __name__ == "__main__":
    main()
