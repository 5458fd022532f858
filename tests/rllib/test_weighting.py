"""With its defaults, WQMIX trains as QMIX until Q_tot misranks joint actions."""

import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.algorithms.algorithm import Algorithm
from test_second_core import until_the_second_core_works
from toys import Cue, Toy, assert_same_weights, greedy_return, make_default_config, quick, train

from rllib_vdn_qmix import QMIXConfig, WQMIXConfig

TEAM = "default_policy"
MATRIX = "vdn_qmix/matrix-v0"


class NoisyCue(Cue):
    length = 12
    truncates = True

    def pay(self, actions):
        return {agent: self.rng.normal(reward) for agent, reward in super().pay(actions).items()}


def get_alpha(algorithm):
    return algorithm.get_resolved_options()["alpha"]


def test_on_a_monotonic_task_with_noisy_rewards_the_weights_are_those_of_qmix(build):
    qmix, wqmix = (build(make_default_config(cls, NoisyCue)) for cls in (QMIXConfig, WQMIXConfig))
    train(qmix, 3000)
    result = train(wqmix, 3000)
    assert result["controllers"][TEAM]["alpha"] == result["learners"][TEAM]["weight_mean"] == 1
    weights = wqmix.get_weights()[TEAM]
    for name, expected in qmix.get_weights()[TEAM].items():
        own_name = name.replace("target.", "online_target.")
        np.testing.assert_array_equal(weights[own_name], expected, err_msg=name)


@pytest.mark.parametrize(
    ("payoff", "optimum"),
    [
        ("non_monotonic", 8),
        pytest.param("climbing", 11, marks=pytest.mark.slow),
        pytest.param("penalty", 10, marks=pytest.mark.slow),
        # The optimum's actions rank second of four, so above a uniformly random action.
        pytest.param(
            [[9, -9, -50, -50], [-9, 5, -40, -40], [-50, -40, -50, -50], [-50, -40, -50, -50]],
            9,
            marks=pytest.mark.slow,
        ),
    ],
    ids=str,
)
def test_the_weighting_starts_and_finds_the_optimum_of_a_game(build, payoff, optimum):
    algorithm = build(make_default_config(WQMIXConfig, MATRIX, payoff=payoff))
    assert get_alpha(algorithm) == 1
    train(algorithm, 4000 if payoff == "non_monotonic" else 12_000)
    assert get_alpha(algorithm) < 0.02
    assert greedy_return(algorithm) == optimum
    learner = algorithm.on_learners(lambda learner: learner)[0]
    assert learner.get_optimizer(TEAM) is learner.trainer.teams[TEAM].optimizer


class RiskyAction(Toy):
    """Action 0 pays 0.5. Action 1 pays 3 or -3 with equal probability."""

    moves = spaces.Discrete(2)

    def pay(self, actions):
        return {
            agent: self.rng.choice([-3.0, 3.0]) if action else 0.5
            for agent, action in actions.items()
        }


def test_a_risky_action_with_a_lower_mean_does_not_start_the_weighting(build):
    algorithm = build(make_default_config(WQMIXConfig, RiskyAction))
    train(algorithm, 4000)
    assert get_alpha(algorithm) == 1
    assert algorithm.get_policy().act(RiskyAction().reset()[0])[0] == {"a": 0, "b": 0}


def test_a_constant_alpha_is_used_from_the_first_update(build):
    result = build(quick(WQMIXConfig, Cue, alpha=0.3)).train()
    assert "alpha" not in result["controllers"][TEAM]
    assert 0.3 < result["learners"][TEAM]["weight_mean"] < 0.9
    assert result["learners"][TEAM]["central_loss"] > 0


@pytest.mark.parametrize("optimizer", ["soap", "adam"])
def test_a_restore_is_exact_in_both_directions_across_the_start_of_the_weighting(
    build, tmp_path, optimizer
):
    options = {"store_buffer_in_checkpoints": True, "min_sample_timesteps_per_iteration": 250}
    algorithm = build(quick(WQMIXConfig, MATRIX, epsilon=1, optimizer=optimizer, **options))
    paths = []
    while get_alpha(algorithm) == 1 and len(paths) < 20:
        algorithm.train()
        paths.append(algorithm.save_to_path(tmp_path / str(len(paths))))
    assert 1 < len(paths) < 20
    steps = algorithm.train()["num_env_steps_sampled_lifetime"]
    expected = algorithm.get_weights()

    algorithm.restore(paths[0])
    assert get_alpha(algorithm) == 1
    for resumed in (algorithm, Algorithm.from_checkpoint(paths[-1])):
        train(resumed, steps)
        assert_same_weights(expected, resumed.get_weights())


@pytest.mark.slow
def test_two_cores_give_the_weights_of_one_across_the_start_of_the_weighting(build, monkeypatch):
    payoff = {"payoff": [[1.0, 1.0], [1.0, 1.0]]}
    config = quick(WQMIXConfig, MATRIX, payoff, overlap_sampling=True)
    config.training(min_sample_timesteps_per_iteration=500)
    two, one = (build(config.copy().resources(num_cpus_for_main_process=n)) for n in (2, 1))
    until_the_second_core_works(two, monkeypatch)
    switch_iteration = two.iteration

    def start_weighting(algorithm):
        weights = algorithm.get_weights()
        weights[TEAM]["detector.outlier_score"][...] = np.inf
        algorithm.set_weights(weights)

    start_weighting(two)
    until_the_second_core_works(two, monkeypatch)
    while one.iteration < two.iteration:
        if one.iteration == switch_iteration:
            start_weighting(one)
        one.train()
    assert get_alpha(two) < 1
    assert_same_weights(one.get_weights(), two.get_weights())


@pytest.mark.parametrize("observes_time", [False, True])
def test_a_warm_start_from_qmix_keeps_q_tot_and_its_targets(build, tmp_path, observes_time):
    qmix = build(quick(QMIXConfig, Cue, mixer_observes_time=observes_time))
    qmix.train()
    wqmix = build(quick(WQMIXConfig, Cue, initial_weights=qmix.save_to_path(tmp_path)))
    observations = Cue().reset(seed=0)[0]
    tables = [algorithm.get_policy().joint_q(observations) for algorithm in (qmix, wqmix)]
    np.testing.assert_allclose(*tables, rtol=1e-5)
    weights = wqmix.get_weights()[TEAM]
    np.testing.assert_array_equal(
        weights["online_target.mixer.hyper.weight"], weights["online.mixer.hyper.weight"]
    )


@pytest.mark.slow
def test_rare_captures_start_the_weighting_and_the_predators_learn_to_catch(build):
    config = make_default_config(WQMIXConfig, "vdn_qmix/predator_prey-v0")
    algorithm = build(config.evaluation(evaluation_duration=25))
    train(algorithm, 10_000)
    assert np.isinf(algorithm.get_weights()[TEAM]["detector.outlier_score"])
    assert any(
        train(algorithm, steps) and greedy_return(algorithm) > 10
        for steps in range(20_000, 70_001, 5000)
    )
