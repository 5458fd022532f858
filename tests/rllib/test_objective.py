"""With default settings, the team aims at the return that is reported."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.connectors.env_to_module import MeanStdFilter
from toys import Cue, Recall, Toy, box, greedy_return, make_default_config, quick, recorded, train

from rllib_vdn_qmix import IndependentQConfig, QMIXConfig, VDNConfig

TEAM = "default_policy"


class Patience(Toy):
    """The first action takes 1 now, or 3 twenty steps later. Episodes are cut after 25 to 30."""

    seen, moves, truncates = box(2), spaces.Discrete(2), True

    def begin(self):
        self.length, self.waits = self.rng.integers(25, 31), False

    def observe(self, agent):
        return np.float32([self.t == 0, self.waits])

    def pay(self, actions):
        if self.t == 0:
            self.waits = actions["a"] == 1
            return {"a": float(not self.waits)}
        return {"a": 3.0 * (self.waits and self.t == 20)}


def test_a_larger_reward_is_waited_for(build):
    algorithm = build(make_default_config(QMIXConfig, Patience))
    assert train(algorithm, 5000)["gamma"] == 0.99
    assert greedy_return(algorithm) == 3


class Steady(Toy):
    """Pays 1 a step."""

    truncates, moves = True, spaces.Discrete(1)

    def pay(self, actions):
        return {"a": 1}


class OnceShort(Steady):
    def begin(self):
        self.length = 1 if next(self.resets) == 0 else 300


def test_one_short_episode_changes_no_discount(build):
    OnceShort.resets = itertools.count(1)
    algorithm = build(make_default_config(VDNConfig, OnceShort))
    OnceShort.resets = itertools.count()
    result = algorithm.train()
    assert (result["env_runners"]["episode_len_max"], result["gamma"]) == (1, 0.99)


@pytest.mark.parametrize(
    ("options", "first_value"),
    [
        ({}, 100),
        ({"truncation": "bootstrap"}, 100),
        ({"truncation": "terminal"}, 4.9),
        ({"gamma": 0.5}, 2),
        ({"gamma": 1, "truncation": "terminal"}, 5),
    ],
)
def test_what_follows_a_time_limit(build, options, first_value):
    algorithm = build(quick(VDNConfig, Steady, {"length": 5}, env_steps_per_update=10, **options))
    train(algorithm, 2000)
    value = algorithm.get_policy().joint_q(Steady().reset()[0]).item()
    assert value == pytest.approx(first_value, rel=0.05)


class CashOut(Toy):
    """Pays 1 a step until it is cut after 5. The last step may end it for 3 instead."""

    seen, moves, length = box(1), spaces.Discrete(2), 5

    def observe(self, agent):
        return np.float32([self.t == 4])

    def pay(self, actions):
        self.truncates = not (self.t == 4 and actions["a"])
        return {"a": 1 if self.truncates else 3}


def test_the_team_does_not_stall_for_what_would_follow_a_time_limit(build):
    algorithm = build(make_default_config(VDNConfig, CashOut))
    train(algorithm, 3000)
    assert greedy_return(algorithm) == 7


class Stock(Toy):
    """Two shops meet a seasonal demand for 52 weeks, and see the week. Orders take one."""

    seen, moves, length = box(3), spaces.Discrete(5), 52

    def begin(self):
        self.stock, self.ordered = np.full(2, 8.0), np.zeros(2)

    def observe(self, agent):
        shop = self.ids.index(agent)
        return np.float32([self.stock[shop] / 10, self.ordered[shop] / 10, self.t / 52])

    def pay(self, actions):
        self.stock += self.ordered
        self.ordered = 2.0 * np.array([actions[agent] for agent in self.ids])
        demand = self.rng.poisson(4 + 3 * np.sin(2 * np.pi * self.t / 52), 2)
        sold = np.minimum(demand, self.stock)
        self.stock -= sold
        profit = 5 * sold - demand - 1.5 * self.ordered - 0.15 * self.stock
        return dict(zip(self.ids, profit, strict=True))


@pytest.mark.slow
def test_a_year_is_planned_as_well_whichever_way_its_end_is_reported(build):
    found = []
    for truncates in (False, True):
        algorithm = build(make_default_config(VDNConfig, Stock, truncates=truncates))
        train(algorithm, 18_000)
        found.append(greedy_return(algorithm))
    assert found[0] > 850
    assert found[1] == pytest.approx(found[0], rel=0.05)


@pytest.mark.slow
def test_a_cue_is_recalled_after_fifty_steps(build):
    algorithm = build(make_default_config(VDNConfig, Recall, length=50))
    assert any(
        train(algorithm, n) and greedy_return(algorithm) == 1 for n in range(10**4, 40_001, 5000)
    )


class CutAlone(Toy):
    """Agent a earns 1 a step until it is truncated after 3; b goes on to 6."""

    length, moves, shows_last = 6, spaces.Discrete(1), True

    def acting(self):
        return self.ids if self.t < 3 else ["b"]

    def pay(self, actions):
        return dict.fromkeys(actions, 1.0)

    def step(self, actions):
        observations, rewards, terminated, truncated, infos = super().step(actions)
        if self.t == 3:
            truncated["a"] = True
            observations |= {"a": self.observe("a")} if self.shows_last else {}
        return observations, rewards, terminated, truncated, infos


@pytest.mark.parametrize(
    ("env_config", "options", "last_value"),
    [
        ({}, {}, 2),
        ({"shows_last": False}, {"max_seq_len": 3}, 2),
        ({}, {"_env_to_module_connector": lambda *_: MeanStdFilter(multi_agent=True)}, 2),
        ({}, {"truncation": "terminal"}, 1),
    ],
)
def test_an_agent_that_is_truncated_alone_bootstraps(build, env_config, options, last_value):
    config = quick(IndependentQConfig, CutAlone, env_config, gamma=0.5, team_reward="own")
    algorithm = build(config.training(env_steps_per_update=10, share_parameters=False, **options))
    train(algorithm, 2000)
    policy, state = algorithm.get_policy(), None
    for _ in range(3):
        _, state, extra = policy.compute_single_action(CutAlone().reset()[0], state)
    assert extra["q_values"][0, 0] == pytest.approx(last_value, abs=0.2)


def test_a_truncation_at_a_cut_is_recorded_once_as_something_to_bootstrap_from():
    config = quick(IndependentQConfig, CutAlone, {"shows_last": False}, max_seq_len=3)
    stored = recorded(config, num_episodes=1)
    assert stored.acting[:, 0].tolist() == [True] * 3 + [False] * 5
    assert stored.truncated[:, 0].tolist() == [False] * 3 + [True] * 2 + [False] * 3
    assert (stored.observations[3, 0], stored.tail_steps.any()) == (1, False)


def test_a_mixed_team_goes_on_without_a_member_that_is_truncated():
    stored = recorded(quick(VDNConfig, CutAlone), num_episodes=1)
    assert stored.present[:, 0].tolist() == [True] * 3 + [False] * 4
    assert not stored.observations[3:, 0].any()


class ZeroSum(Cue):
    def pay(self, actions):
        hits = super().pay(actions)
        lead = (hits["a"] - hits["b"]) * 0.7
        return {"a": lead, "b": -lead + 1e-8}


def test_rewards_of_their_own_do_not_cancel_in_a_zero_sum_game(build):
    algorithm = build(quick(IndependentQConfig, ZeroSum, team_reward="own"))
    train(algorithm, 3000)
    assert 0.1 < algorithm.get_weights()[TEAM]["value_scaler.scale"] < 0.35
    cues = np.eye(3, dtype=np.float32)
    for first, second in itertools.product(range(3), repeat=2):
        actions, _ = algorithm.get_policy().act({"a": cues[first], "b": cues[second]})
        assert actions == {"a": first, "b": second}


class Glitch(Cue):
    length = 25

    def pay(self, actions):
        rewards = super().pay(actions)
        return rewards | {"b": self.value} if next(self.steps) == 25 * 25 + 25 * 6 + 2 else rewards


@pytest.mark.parametrize("value", [pytest.param(1e6, marks=pytest.mark.slow), -1e30])
def test_one_stray_reward_is_named_and_spoils_nothing(build, value):
    Glitch.steps = itertools.count()
    algorithm = build(make_default_config(QMIXConfig, Glitch, value=value))
    Glitch.steps = itertools.count()
    notices = [algorithm.train()["notices"] for _ in range(7)]
    assert notices[0].startswith(f"Agent 'b' got a reward of {value:g} in episode 28 (reset with")
    assert "at step 7," in notices[0]
    assert not any(notices[1:])
    assert greedy_return(algorithm) > 23


class Lottery(Toy):
    def pay(self, actions):
        return {"a": 1 if actions["a"] else 500 * (self.rng.random() < 0.02)}


@pytest.mark.slow
def test_a_rare_large_reward_that_recurs_counts_in_full(build):
    algorithm = build(make_default_config(VDNConfig, Lottery).training(epsilon=1))
    train(algorithm, 6000)
    assert algorithm.get_policy().act(Lottery().reset()[0])[0]["a"] == 0
