"""Search QMIX's options with ASHA, which stops the weaker half of the trials at each rung."""

import argparse
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator

from rllib_vdn_qmix import search_space

# Rank by greedy evaluation: the return in training rewards whichever trial explores least.
METRIC = "evaluation/env_runners/episode_return_mean"


def search(
    env: str, *, trials: int, steps: int, seed: int = 0, asha: bool = True, **run: Any
) -> tune.ResultGrid:
    config = {
        "env": env,
        "seed": seed,
        "min_sample_timesteps_per_iteration": steps // 8,
        "evaluation_interval": 1,
        "evaluation_duration": 48,
    }
    return tune.Tuner(
        "QMIX",
        param_space=config | search_space("QMIX"),
        tune_config=tune.TuneConfig(
            metric=METRIC,
            mode="max",
            num_samples=trials,
            search_alg=BasicVariantGenerator(random_state=seed),
            scheduler=ASHAScheduler(max_t=8, reduction_factor=2) if asha else None,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(stop={"training_iteration": 8}, **run),
    ).fit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="mpe/simple_spread-v4")
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--steps", type=int, default=32_000, help="of a trial that runs to the end")
    best = search(**vars(parser.parse_args())).get_best_result()
    print("Greedy return:", best.metrics_dataframe[METRIC].iloc[-1])
    print({name: best.config[name] for name in search_space("QMIX")})
