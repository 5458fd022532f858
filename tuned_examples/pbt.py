"""Population-based training: weaker trials go on from a better one, with changed settings."""

import argparse
from typing import Any

from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

from rllib_vdn_qmix import search_space

METRIC = "evaluation/env_runners/episode_return_mean"


def evolve(env: str, *, trials: int, steps: int, **run: Any) -> tune.ResultGrid:
    space = {name: search_space("VDN")[name] for name in ("lr", "td_lambda")}
    config = {
        "env": env,
        "seed": 0,
        "min_sample_timesteps_per_iteration": steps // 4,
        "evaluation_interval": 1,
        "evaluation_duration": 50,
        # Without its replay, each restored trial would have to refill it.
        "store_buffer_in_checkpoints": True,
    }
    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=1,
        hyperparam_mutations=space,
        custom_explore_fn=lambda new: new | {"td_lambda": min(new["td_lambda"], 1)},
    )
    return tune.Tuner(
        "VDN",
        param_space=config | space,
        tune_config=tune.TuneConfig(
            metric=METRIC, mode="max", num_samples=trials, scheduler=scheduler, reuse_actors=True
        ),
        run_config=tune.RunConfig(stop={"training_iteration": 4}, **run),
    ).fit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="mpe/simple_speaker_listener-v4")
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--steps", type=int, default=20_000, help="of each trial")
    best = evolve(**vars(parser.parse_args())).get_best_result()
    print("Greedy return:", best.metrics_dataframe[METRIC].iloc[-1])
    print({name: best.config[name] for name in ("lr", "td_lambda")})
