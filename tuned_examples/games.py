"""Every algorithm on the small games: a table of greedy returns."""

import argparse
from collections import Counter

from rllib_vdn_qmix import (
    IndependentQConfig,
    QMIXConfig,
    QPLEXConfig,
    QTRANConfig,
    VDNConfig,
    WQMIXConfig,
    papers_preset,
)
from rllib_vdn_qmix.cli import cluster

ALGORITHMS = {
    "IndependentQ": IndependentQConfig(),
    "VDN": VDNConfig(),
    "QMIX": QMIXConfig(),
    "WQMIX, optimistic": WQMIXConfig(),
    "WQMIX, central": WQMIXConfig().training(weighting="central"),
    "QPLEX": QPLEXConfig(),
    "QTRAN": QTRANConfig(),
}
# The paper's networks and optimizer, with a learning rate that fades so that the table settles.
AS_ITS_AUTHORS = "QPLEX, as its authors train it"
ALGORITHMS[AS_ITS_AUTHORS] = (
    QPLEXConfig()
    .training(**papers_preset("QPLEX", episode_steps=1))
    .training(lr=[[0, 2e-3], [5000, 2e-3], [10_000, 0]], env_steps_per_update=10)
    .training(num_envs_per_env_runner=25, num_steps_sampled_before_learning_starts=500)
)
GAMES = {
    "Two-step (8)": ("two_step", {}),
    "Non-monotonic (8)": ("matrix", {"payoff": "non_monotonic"}),
    "Climbing (11)": ("matrix", {"payoff": "climbing"}),
    "Penalty, k = -100 (10)": ("matrix", {"payoff": "penalty"}),
}


def greedy_return(
    algorithm: str, game: str, *, seed: int, steps: int, defaults: bool = False
) -> float:
    env, env_config = GAMES[game]
    config = ALGORITHMS[algorithm].copy().environment(f"vdn_qmix/{env}-v0", env_config=env_config)
    config.debugging(seed=seed, log_level="ERROR")
    if not defaults:
        config.training(epsilon=1, td_lambda=0)
    trained = config.reporting(min_sample_timesteps_per_iteration=steps).build_algo()
    trained.train()
    return trained.evaluate()["env_runners"]["episode_return_mean"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", default=list(ALGORITHMS), metavar="ALGORITHM")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--games", nargs="+", choices=GAMES, default=list(GAMES))
    parser.add_argument(
        "--defaults", action="store_true", help="keep the default epsilon and td_lambda"
    )
    options = parser.parse_args()
    print(f"| Algorithm | {' | '.join(options.games)} |\n|{'---|' * (1 + len(options.games))}")
    with cluster.connected():
        for algorithm in options.algorithms:
            cells, steps = [], 10_000 if algorithm == AS_ITS_AUTHORS else options.steps
            for game in options.games:
                counts = Counter(
                    greedy_return(
                        algorithm, game, seed=seed, steps=steps, defaults=options.defaults
                    )
                    for seed in range(options.seeds)
                )
                cells.append(
                    "; ".join(
                        f"{value:g} on {n} seed{'s' * (n > 1)}" for value, n in counts.most_common()
                    )
                )
            print(f"| {algorithm} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
