import contextlib
import os
import subprocess
import sys
import time

import numpy as np
import pandas
import pettingzoo
import psutil
import pytest
import torch
from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search.optuna import OptunaSearch
from toys import CONFIGS, Cue, Toy, assert_same_weights, quick, train

from rllib_vdn_qmix import QMIX, QMIXConfig, TeamPolicy, VDNConfig, search_space

TEAM = "default_policy"
GREEDY = "evaluation/env_runners/episode_return_mean"
LR = f"learners/{TEAM}/default_optimizer_learning_rate"


def test_asha_stops_bad_trials_and_a_reused_actor_equals_a_fresh_one(with_ray, build, tmp_path):
    # An id that only this process has registered must reach the trials too.
    pettingzoo.register(
        "parallel",
        "tests/safe-v0",
        "rllib_vdn_qmix.envs.games.matrix:MatrixGame",
        kwargs={"payoff": np.add.outer(range(6), range(5)).tolist()},
    )
    config = quick(
        QMIXConfig, "tests/safe-v0", evaluation_interval=2, min_sample_timesteps_per_iteration=400
    )
    analysis = tune.run(
        "QMIX",
        config=config.to_dict() | {"lr": tune.grid_search([5e-3, 0, 4e-3])},
        scheduler=ASHAScheduler(max_t=3, reduction_factor=2),
        metric=GREEDY,
        mode="max",
        reuse_actors=True,
        max_concurrent_trials=1,
        checkpoint_at_end=True,
        storage_path=str(tmp_path),
        verbose=0,
    )
    results = [trial.last_result for trial in analysis.trials]
    assert [result["num_env_steps_sampled_lifetime"] for result in results] == [1200, 400, 1200]
    assert (
        len({result["pid"] for result in results}),
        analysis.best_result["evaluation"]["episode_reward_mean"],
    ) == (1, 9)
    assert all(np.isfinite(frame[GREEDY]).all() for frame in analysis.trial_dataframes.values())
    fresh = build(config.training(lr=4e-3))
    train(fresh, 1200)
    reused = TeamPolicy.from_checkpoint(analysis.trials[2].checkpoint)
    assert_same_weights(fresh.get_weights(), {TEAM: reused.get_weights()})


@pytest.mark.slow
def test_a_reset_keeps_remote_runners_and_equals_a_fresh_start(build):
    config = quick(VDNConfig, Cue, num_env_runners=1)
    algorithm, found = build(config), []
    for other in (None, quick(VDNConfig, Toy, num_env_runners=1, seed=7), config):
        assert other is None or algorithm.reset(other.to_dict())
        algorithm.train()
        found.append(
            (
                algorithm.get_weights(),
                algorithm.env_runner_group.foreach_env_runner(lambda _: os.getpid()),
            )
        )
    assert_same_weights(found[0][0], found[2][0])
    assert found[0][1] == found[2][1]
    assert algorithm.reset(quick(VDNConfig, Toy).to_dict())
    assert algorithm.train()["fault_tolerance"]["num_healthy_workers"] == 0


@pytest.mark.slow
def test_pbt_clones_a_better_trial_and_its_mutations_take_effect(with_ray, tmp_path):
    config = quick(
        VDNConfig, Cue, gamma=0.5, store_buffer_in_checkpoints=True, evaluation_interval=1
    )
    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=1,
        burn_in_period=1,
        hyperparam_mutations={"lr": [1e-3]},
        custom_explore_fn=lambda config: (
            config | {"lr": 1.25e-3, "epsilon": 0.125, "env_steps_per_update": 100}
        ),
        quantile_fraction=0.5,
        synch=True,
    )
    rows = []

    class Listener(tune.Callback):
        """Tune's own log can lose a row of a trial that is paused and restored at once."""

        def on_trial_result(self, *, trial, result, **_):
            if trial.trial_id.endswith("1"):
                rows.append(tune.utils.flatten_dict(result))

    tune.Tuner(
        "VDN",
        param_space=config.training(lr=tune.grid_search([5e-3, 0])),
        tune_config=tune.TuneConfig(
            metric=GREEDY, mode="max", scheduler=scheduler, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            stop={"training_iteration": 2},
            storage_path=str(tmp_path),
            verbose=0,
            callbacks=[Listener()],
        ),
    ).fit()
    cloned = pandas.DataFrame(rows)
    assert cloned[LR].tolist() == pytest.approx([0, 1.25e-3])
    assert cloned["env_runners/epsilon"].iloc[-1] == 0.125
    assert cloned["learners/__all_modules__/num_grad_updates"].iloc[-1] == 10
    assert cloned[GREEDY].iloc[0] < cloned[GREEDY].iloc[-1] == 4


@pytest.mark.slow
def test_optuna_searches_the_shipped_space(with_ray, tmp_path):
    space = search_space("WQMIX")
    results = tune.Tuner(
        "WQMIX",
        param_space={"env": Toy, "evaluation_interval": 5, "train_batch_size": 32, "seed": 0}
        | space,
        tune_config=tune.TuneConfig(
            metric=GREEDY,
            mode="max",
            search_alg=OptunaSearch(seed=0),
            num_samples=2,
            reuse_actors=True,
            max_concurrent_trials=1,
        ),
        run_config=tune.RunConfig(
            stop={"training_iteration": 1}, storage_path=str(tmp_path), verbose=0
        ),
    ).fit()
    for result in results:
        assert result.metrics_dataframe[LR].item() == pytest.approx(result.config["lr"])
        steps = result.config["epsilon"][1][0]
        assert result.metrics["env_runners"]["epsilon"] == pytest.approx(1 - 0.95 * 1000 / steps)
    assert results.get_best_result().metrics_dataframe[GREEDY].item() == 1


@pytest.mark.parametrize("config_class", CONFIGS)
def test_every_draw_of_a_search_space_is_valid(config_class):
    space = search_space(config_class().algo_class.__name__)
    for _ in range(5):
        ((_, drawn),) = tune.search.variant_generator.generate_variants(space)
        config = config_class().update_from_dict(drawn)
        config.validate()
        assert config.lr == drawn["lr"]


def test_trials_ask_for_what_they_use_and_keep_to_their_threads(build):
    config = quick(
        QMIXConfig, Toy, num_env_runners=2, evaluation_interval=1, evaluation_num_env_runners=1
    )
    assert QMIX.default_resource_request(config.to_dict()).required_resources == {"CPU": 4}
    assert QMIX.default_resource_request({"env": Toy}).required_resources == {"CPU": 1}

    threads = set()
    algorithm = build(quick(QMIXConfig, Toy, encoder=lambda _: torch.nn.Identity()))
    torch.set_num_threads(2)
    with torch.nn.modules.module.register_module_forward_hook(
        lambda *_: threads.add(torch.get_num_threads())
    ):
        algorithm.train()
    assert (threads, torch.get_num_threads()) == ({1}, 2)
    torch.set_num_threads(1)


DRIVER = """
import sys, ray
from ray import tune
from rllib_vdn_qmix import VDNConfig
from toys import Cue, quick

ray.init(num_cpus=1, include_dashboard=False)
stop = {"training_iteration": 6}
saving = tune.CheckpointConfig(checkpoint_frequency=1)
run = tune.RunConfig("run", sys.argv[1], stop=stop, checkpoint_config=saving)
config = quick(VDNConfig, Cue, gamma=0.5, evaluation_interval=1, min_time_s_per_iteration=0.5)
tune.Tuner("VDN", param_space=config, run_config=run).fit()
"""


def records_are_whole(folder):
    files = [*folder.glob("*.json"), *folder.glob("*/*.json"), *folder.glob("*/progress.csv")]
    (state,) = folder.glob("experiment_state-*.json")
    return all(file.stat().st_size for file in files) and state.read_bytes().endswith(b"}}")


@pytest.mark.slow
def test_tuner_restore_goes_on_after_the_driver_was_killed(with_ray, tmp_path):
    env = os.environ | {"TUNE_GLOBAL_CHECKPOINT_S": "0"}
    driver = subprocess.Popen(
        [sys.executable, "-c", DRIVER, tmp_path], env=env, stdout=subprocess.DEVNULL
    )
    try:
        while not list(tmp_path.glob("run/*/checkpoint_000002")):
            assert driver.poll() is None
            time.sleep(0.05)
        # Tune overwrites its own records in place, and cannot restore from a half-written one.
        while True:
            psutil.Process(driver.pid).suspend()
            time.sleep(0.05)
            if records_are_whole(tmp_path / "run"):
                break
            psutil.Process(driver.pid).resume()
            time.sleep(0.02)
    finally:
        for process in [
            psutil.Process(driver.pid),
            *psutil.Process(driver.pid).children(recursive=True),
        ]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        driver.wait()
    (result,) = tune.Tuner.restore(str(tmp_path / "run"), "VDN").fit()
    assert result.metrics["training_iteration"] == 6 > result.metrics["iterations_since_restore"]
    assert result.metrics["evaluation"]["env_runners"]["episode_return_mean"] == 4
