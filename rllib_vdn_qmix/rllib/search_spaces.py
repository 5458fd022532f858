"""Ranges worth searching, for Tune."""

from typing import Any

from ray import tune

from rllib_vdn_qmix.rllib.variants import config_of


def search_space(algorithm: str) -> dict[str, Any]:
    """The options that matter most for the algorithm of that Tune name, around their defaults."""
    shared = {
        "lr": tune.loguniform(8e-4, 8e-3),
        "weight_decay": tune.loguniform(0.01, 0.3),
        "td_lambda": tune.uniform(0.0, 0.8),
        "tau": tune.loguniform(0.03, 0.5),
        "epsilon": tune.choice([((0, 1.0), (steps, 0.05)) for steps in (10_000, 30_000, 100_000)]),
    }
    mixer = {"mixing_embed_dim": tune.choice([16, 32, 64])}
    spaces = {
        "IndependentQ": shared | {"replay_capacity_steps": tune.choice([20_000, 50_000, 200_000])},
        "VDN": shared,
        "QMIX": shared | mixer,
        "QPLEX": shared,
        "QTRAN": shared | {"nopt_loss_coeff": tune.loguniform(0.1, 10)},
        "WQMIX": shared | mixer,
    }
    return spaces[config_of(algorithm).algo_class.__name__]
