"""The tuned examples are valid, and the quick ones reach what they say."""

import importlib
from pathlib import Path

import pytest
import yaml
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from toys import assert_same_weights, greedy_return, quick

from rllib_vdn_qmix import QMIXConfig, compare
from rllib_vdn_qmix.cli import experiments

EXAMPLES = Path(__file__).parents[1] / "tuned_examples"


@pytest.fixture
def example(with_ray, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.yaml")), ids=lambda file: file.stem)
def test_every_experiment_is_one_that_tune_takes(file):
    for name, spec in yaml.safe_load(file.read_text()).items():
        assert tune.Experiment.from_json(name, spec).run_identifier == spec["run"]
    for experiment in experiments.read(file):
        experiment.variants()[0].validate()


@pytest.mark.slow
def test_rerun_passes_the_quick_ones_and_fails_one_that_falls_short(example, tmp_path, capsys):
    quick, short = EXAMPLES / "quick.yaml", tmp_path / "short.yaml"
    vdn = yaml.safe_load(quick.read_text().replace("10_000", "1"))["two-step-qmix"] | {"run": "VDN"}
    short.write_text(yaml.safe_dump({"two-step-vdn": vdn}))
    with pytest.raises(SystemExit, match=r"fell short: two-step-vdn$"):
        example("rerun").main([*map(str, [quick, short, "--out", tmp_path]), "--seeds=1"])
    assert capsys.readouterr().out.count("| 8: 1 of 1 | 8 (8) |") == 2


@pytest.mark.slow
def test_the_scripts_learn(example):
    assert example("own_env").main() >= 0.95
    assert example("own_mixer").main() == 8
    assert (
        example("games").greedy_return("WQMIX, central", "Non-monotonic (8)", seed=0, steps=4000)
        == 8
    )
    assert example("two_teams").main(2000)[-1].keys() == {"hunters", "runners"}


@pytest.mark.slow
def test_scouts_find_a_distant_reward_and_their_episodes_are_not_reported(example, build, tmp_path):
    config = quick(QMIXConfig, example("corridor").Corridor, {"length": 15}, epsilon=[[0, 0.1]])
    config.training(
        store_buffer_in_checkpoints=True, env_steps_per_update=100, train_batch_size=256
    )
    algorithm = build(config.evaluation(evaluation_duration=1))
    while not (
        scout := algorithm.env_runner.sampler.players["default_policy"][0].scout
    ).leads.any():
        algorithm.train()
    assert greedy_return(algorithm) < 1
    reported = algorithm.train()["env_runners"]
    assert reported["num_episodes"] < 0.8 * 1000 / 25

    resumed = Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path))
    for each in (algorithm, resumed):
        each.train()
    assert_same_weights(algorithm.get_weights(), resumed.get_weights())
    while greedy_return(algorithm) < 10:
        assert algorithm.train()["num_env_steps_sampled_lifetime"] < 80_000
    assert scout.prizes > 0


@pytest.mark.slow
def test_the_tutorials_shops_match_their_rule_after_one_iteration(example, build):
    stock = example("stock")
    config = experiments.read(EXAMPLES / "stock.yaml")[0].variants()[0]
    algorithm = build(config.debugging(seed=0))
    algorithm.train()
    found = compare({"rule": stock.order_up_to, "team": algorithm}, stock.Stock)
    assert round(found["rule"].mean) == 514
    assert found["team"].difference > -5
