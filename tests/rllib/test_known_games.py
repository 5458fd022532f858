"""The tables that theory gives for uniform exploration, learnt with otherwise default settings."""

import numpy as np
import pettingzoo
import pytest
from toys import greedy_return, train

from rllib_vdn_qmix import (
    IndependentQConfig,
    QMIXConfig,
    QPLEXConfig,
    QTRANConfig,
    VDNConfig,
    WQMIXConfig,
    papers_preset,
)


def learn(build, config, game, steps=10_000):
    config.environment(f"vdn_qmix/{game}-v0").training(epsilon=1, td_lambda=0).debugging(seed=0)
    algorithm = build(config)
    assert train(algorithm, steps)["num_env_steps_sampled_lifetime"] == steps
    return algorithm.get_policy(), pettingzoo.make("parallel", config.env), greedy_return(algorithm)


def two_step_states(policy, env):
    """The observations and memory in the first state, in 2A and in 2B."""
    first, _ = env.reset()
    states = [(first, None)]
    for choice in (0, 1):
        env.reset()
        memory = policy.act(first)[1]
        memory.last_actions[:] = choice, 0
        states.append((env.step({"agent_0": choice, "agent_1": 0})[0], memory))
    return states


@pytest.mark.parametrize(
    ("config_class", "first", "risky", "expected"),
    [
        pytest.param(
            VDNConfig, [6.93, 6.435], [[-1.5, 2.5], [2.5, 6.5]], 7, marks=pytest.mark.slow
        ),
        (QMIXConfig, [6.93, 7.92], [[0, 1], [1, 8]], 8),
        pytest.param(QPLEXConfig, [6.93, 7.92], [[0, 1], [1, 8]], 8, marks=pytest.mark.slow),
    ],
)
def test_two_step_game(build, config_class, first, risky, expected):
    policy, env, achieved = learn(build, config_class(), "two_step")
    tables = [policy.joint_q(*state) for state in two_step_states(policy, env)]
    np.testing.assert_allclose(tables, [np.transpose([first] * 2), [[7, 7]] * 2, risky], atol=0.35)
    assert achieved == expected


def test_two_step_game_for_independent_learners(build):
    policy, env, achieved = learn(build, IndependentQConfig(), "two_step")
    values = [
        policy.compute_single_action(seen, memory)[2]["q_values"][0]
        for seen, memory in two_step_states(policy, env)
    ]
    np.testing.assert_allclose(values, [[6.93, 4.455], [7, 7], [0.5, 4.5]], atol=0.35)
    assert achieved == 7
    with pytest.raises(ValueError, match="no Q_tot"):
        policy.joint_q(env.reset()[0])


@pytest.mark.parametrize(
    ("config", "best", "cross", "rest", "expected"),
    [
        pytest.param(VDNConfig(), -6.22, -4.89, -3.56, 0, marks=pytest.mark.slow),
        pytest.param(QMIXConfig(), -8, -8, 0, 0, marks=pytest.mark.slow),
        (WQMIXConfig().training(alpha=0.1), 8, -1.09, -1.09, 8),
        pytest.param(
            WQMIXConfig().training(weighting="central"), 8, -6, -6, 8, marks=pytest.mark.slow
        ),
    ],
    ids=["vdn", "qmix", "optimistic", "central"],
)
def test_non_monotonic_game(build, config, best, cross, rest, expected):
    policy, env, achieved = learn(build, config, "matrix")
    table = [[best, cross, cross], [cross, rest, rest], [cross, rest, rest]]
    np.testing.assert_allclose(policy.joint_q(env.reset()[0]), table, atol=0.75)
    assert achieved == expected


def test_qtran_finds_the_best_cell_and_stays_above_the_others(build):
    policy, env, achieved = learn(build, QTRANConfig(), "matrix", steps=4000)
    table = policy.joint_q(env.reset()[0])
    assert (achieved, table[0, 0]) == (8, pytest.approx(8, abs=0.5))
    assert (table > env.payoff - 0.75).all()


@pytest.mark.slow
def test_qplex_learns_its_papers_table_with_its_papers_settings(build):
    config = QPLEXConfig().training(**papers_preset("QPLEX", episode_steps=1))
    config.training(lr=[[0, 2e-3], [5000, 2e-3], [10_000, 0]], env_steps_per_update=10)
    config.training(num_envs_per_env_runner=25, num_steps_sampled_before_learning_starts=500)
    policy, env, achieved = learn(build, config, "matrix")
    np.testing.assert_allclose(policy.joint_q(env.reset()[0]), env.payoff, atol=0.5)
    assert achieved == 8


@pytest.mark.slow
def test_alpha_sinks_until_wqmix_finds_the_best_cell_of_the_penalty_game(build):
    config = WQMIXConfig().environment("vdn_qmix/matrix-v0", env_config={"payoff": "penalty"})
    algorithm = build(config.debugging(seed=0).training(train_batch_size=128))
    train(algorithm, 12_000)
    assert algorithm.get_weights()["default_policy"]["alpha_share"] < 1
    assert greedy_return(algorithm) == 10
