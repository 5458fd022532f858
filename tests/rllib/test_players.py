"""Scoring and comparing rules, policies and checkpoints."""

import csv

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from ray import tune
from toys import Cue, Toy, box, quick, train

from rllib_vdn_qmix import Comparison, Team, TeamPolicy, VDNConfig, compare, evaluate


class Lucky(Cue):
    """Luck decides most of the return. An episode ends early for an agent that chooses 2."""

    def pay(self, actions):
        if self.t == 0:
            self.length, self.luck = 1 if actions["a"] == 2 else 4, self.rng.normal(0, 100)
        return {"a": (self.t == 0) * (self.luck + (actions["a"] == 0))}


def always(action):
    return lambda observations, infos: dict.fromkeys(observations, action)


def follow(observations, infos):
    return {agent: seen.argmax() for agent, seen in observations.items()}


def test_every_kind_of_player_is_scored(build, tmp_path):
    algorithm = build(quick(VDNConfig, Cue, {"length": 3}))
    train(algorithm, 2000)
    path = algorithm.save_to_path(tmp_path / "run/trial/checkpoint_000000")
    algorithm.get_policy().export_checkpoint(tmp_path / "exported")
    assert evaluate(tune.Checkpoint(path)).mean == 3
    by_keyword = TeamPolicy.from_checkpoint(path, team="default_policy")
    assert evaluate(path).mean == evaluate(tmp_path / "run").mean == 3
    for player in [
        follow,
        "test_players.follow",
        algorithm,
        by_keyword,
        Team.from_checkpoint(path),
        tmp_path / "exported",
    ]:
        assert evaluate(player, Cue, {"length": 5}, episodes=5).returns == [5] * 5
    assert evaluate("random", Cue, episodes=300).mean == pytest.approx(4 / 3, abs=0.15)

    found = compare({"rule": follow, "team": path, "random": "random"}, episodes=20)
    assert [own.verdict for own in found.values()] == ["", "no clear difference", "worse"]
    assert found["rule"].mean == 3  # It plays in the checkpoint's env.


def test_players_meet_the_same_episodes_however_long_they_last(tmp_path):
    names = ["=1+1", "-2", "001", 'é,"x']
    players = dict(zip(names, [always(1), always(0), always(2), "random"], strict=True))
    found = compare(
        players, Lucky, episodes=60, table=tmp_path / "t.csv", picture=tmp_path / "p.svg"
    )
    assert found["-2"].difference_interval == pytest.approx((1, 1))
    assert found["001"].difference_interval == (0, 0)
    assert 0 < found[names[3]].difference < 1
    assert np.ptp(found["-2"].interval) > 30
    with open(tmp_path / "t.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["player"] for row in rows] == ["'=1+1", "'-2", "'001", names[3]]
    assert (float(rows[1]["difference"]), rows[1]["verdict"]) == (pytest.approx(1), "better")
    assert "Difference from =1+1" in (tmp_path / "p.svg").read_text()


def test_training_seeds_give_an_interquartile_mean():
    seeds = np.array([0, 4, 5, 6, 7, 8, 9, 1000.0])[:, None].repeat(10, 1)
    found = Comparison.of({"rule": np.zeros((1, 10)), "team": seeds})["team"]
    assert (found.iqm, found.runs, found.verdict) == (6.5, 8, "no clear difference")
    assert found.iqm_interval[0] < 6.5 < found.iqm_interval[1]
    assert compare({"both": [always(0), always(1)]}, Toy)["both"].iqm == 0.5


def test_intervals_cover_the_true_difference():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        luck = rng.normal(0, 10, (1, 20))
        returns = {"a": luck, "b": luck + 1 + rng.normal(0, 1, luck.shape)}
        low, high = Comparison.of(returns)["b"].difference_interval
        covered += low < 1 < high
    assert 370 < covered < 392


@given(st.floats(-1, 1))
def test_a_rule_keeps_its_exact_amounts(amount):
    toy = {"moves": box(1, dtype=np.float64, high=1), "pay": lambda actions: {"a": actions["a"][0]}}
    assert evaluate(always(np.array([amount])), Toy, toy, episodes=1).mean == amount


def test_a_rule_plays_a_simulator():
    still = evaluate(always(0), "vmas/simple_spread", {"max_steps": 5}, episodes=3)
    moving = evaluate(always(1), "vmas/simple_spread", {"max_steps": 5}, episodes=3)
    assert still.length_mean == 5
    assert still.returns != moving.returns


@pytest.mark.parametrize(
    ("player", "toy", "message"),
    [
        (always(3), {}, r"chose 3 for agent 'a', which is not in Discrete\(3\)"),
        (always(0.5), {}, "not in Discrete"),
        (always([0, 2]), {"moves": spaces.Box(0, 1, (2,))}, "not in Box"),
        (always(0), {"info": lambda _: {"action_mask": [0, 1, 1]}}, "action mask forbids"),
        (lambda *_: {"a": 0}, {}, r"an action for each of \['a', 'b'\]"),
        ("nowhere.rule", {}, "cannot be imported"),
    ],
)
def test_a_mistaken_rule_is_named(player, toy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(player, Toy, toy)


def test_a_rule_needs_an_env():
    with pytest.raises(ValueError, match="no env to play in"):
        evaluate(follow)
