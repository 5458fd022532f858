import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import rllib_vdn_qmix  # noqa: F401
from rllib_vdn_qmix.envs.games.predator_prey import CATCH, STAY


def make(game, **options):
    return pettingzoo.make("parallel", f"vdn_qmix/{game}-v0", **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("game", ["two_step", "matrix", "predator_prey"])
def test_pettingzoos_api_test(game):
    env = make(game)
    parallel_api_test(env, num_cycles=300)
    parallel_seed_test(lambda: make(game))
    observations, _ = env.reset()
    assert env.state_space.contains(env.state())
    assert all(env.observation_space(a).contains(seen) for a, seen in observations.items())


@pytest.mark.parametrize(
    ("options", "cell", "expected"),
    [
        ({"payoff": "climbing"}, (0, 1), -30),
        ({"payoff": "penalty", "penalty": -25}, (2, 2), -25),
        ({"payoff": np.arange(24).reshape(2, 3, 4).tolist()}, (1, 2, 0), 20),
    ],
)
def test_matrix_payoffs(options, cell, expected):
    env = make("matrix", **options)
    env.reset()
    rewards = env.step(dict(zip(env.agents, cell, strict=True)))[1]
    assert sum(rewards.values()) == pytest.approx(expected)


def cornered(*predators):
    """One prey in the corner, and predators that have looked at it."""
    env = make("predator_prey", num_predators=len(predators), num_prey=2)
    env.reset(seed=0)
    env.predators, env.prey = dict(zip(env.agents, predators, strict=True)), [(0, 0), (9, 9)]
    return env, env._observe(env.agents)


def test_two_catchers_earn_ten_and_leave_with_the_prey():
    env, seen = cornered((0, 1), (1, 0), (5, 5))
    assert seen["predator_0"]["action_mask"].tolist() == [1, 1, 1, 0, 1, 1]
    assert seen["predator_2"]["action_mask"].tolist() == [1, 1, 1, 1, 1, 0]
    assert np.argwhere(seen["predator_0"]["observation"]).tolist() == [
        [2, 1, 1],
        [2, 2, 0],
        [3, 1, 0],
    ]
    _, rewards, terminated, *_ = env.step(dict(zip(env.agents, [CATCH, CATCH, STAY], strict=True)))
    assert sum(rewards.values()) == pytest.approx(10)
    assert list(terminated.values()) == [True, True, False]
    assert env.state().sum((0, 1)).tolist() == [1, 1]


def test_a_lone_catcher_is_punished_and_a_blocked_move_does_nothing():
    env, _ = cornered((0, 1), (1, 0))
    rewards = env.step({"predator_0": CATCH, "predator_1": 3})[1]
    assert sum(rewards.values()) == -2
    assert (list(env.predators.values()), (0, 0) in env.prey) == ([(0, 1), (1, 0)], True)


def test_never_catching_gives_zero_and_a_truncation_at_200():
    env, steps = make("predator_prey"), 0
    env.reset(seed=1)
    while env.agents:
        _, rewards, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, steps % 5))
        assert (sum(rewards.values()), env.state().sum(2).max(), env.state().sum()) == (0, 1, 16)
        steps += 1
    assert (steps, any(terminated.values()), all(truncated.values())) == (200, False, True)
