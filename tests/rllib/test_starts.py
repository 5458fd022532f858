"""Runs that start from demonstrations or from weights, and that are judged as they go."""

import math

import numpy as np
import pytest
import torch
from controls import Cues
from gymnasium import spaces
from ray.rllib.algorithms.algorithm import Algorithm
from toys import Cue, Toy, assert_same_weights, box, greedy_return, quick, train

from rllib_vdn_qmix import CheckpointError, QMIXConfig, VDNConfig, WQMIXConfig, evaluate
from rllib_vdn_qmix.core.objectives.conservative import conservative_penalty
from rllib_vdn_qmix.rllib import judge
from rllib_vdn_qmix.training.guidance import Guidance
from rllib_vdn_qmix.training.notices import Notices
from rllib_vdn_qmix.training.rollout import Outcome, Rollout


class Safe(Toy):
    """It pays only if both agents name the digit that they see, six times in a row."""

    seen, moves, length = box(5), spaces.Discrete(5), 6

    def begin(self):
        self.digits, self.is_right = self.rng.integers(5, size=7), True

    def observe(self, agent):
        return np.eye(5, dtype=np.float32)[self.digits[self.t]]

    def pay(self, actions):
        self.is_right &= all(action == self.digits[self.t] for action in actions.values())
        return {"a": float(self.is_right and self.t == 5)}


def follow(observations, infos):
    return {agent: seen.argmax() for agent, seen in observations.items()}


def test_the_penalty_is_cfcqls_on_the_sum_of_the_values():
    values = 0.05 * torch.randn(1, 2, 3, generator=torch.Generator().manual_seed(0))
    legal, advice = torch.tensor([[[True, True, False], [True] * 3]]), torch.tensor([[1, 2]])
    table = (values[0, 0, :2, None] + values[0, 1]) / 0.02
    expected = 0.02 * (torch.stack([table[:, 2].logsumexp(0), table[1].logsumexp(0)]) - table[1, 2])
    torch.testing.assert_close(
        conservative_penalty(values, action_mask=legal, advice=advice)[0], expected
    )
    assert not conservative_penalty(values, action_mask=legal, advice=advice * 0 - 1).any()


def test_a_rule_teaches_what_exploring_never_finds_and_a_checkpoint_hands_it_on(build, tmp_path):
    taught, untaught = (build(quick(QMIXConfig, Safe, demonstrations=d)) for d in (follow, None))
    assert train(taught, 1000)["env_runners"]["episode_return_mean"] < 0.1  # Its own, exploring.
    train(untaught, 1000)
    assert (greedy_return(taught), greedy_return(untaught)) == (1, 0)
    path = taught.save_to_path(tmp_path)
    pupil = build(quick(VDNConfig, Safe, demonstrations=path, memory_size=24, recurrent=False))
    pupil.train()
    assert greedy_return(pupil) == 1


@pytest.mark.slow
def test_a_poor_rule_is_outgrown(build):
    def contrary(observations, infos):
        return {agent: -seen for agent, seen in observations.items()}

    algorithm = build(quick(VDNConfig, Cues, {"moves": box(2, high=1)}, demonstrations=contrary))
    algorithm.train()
    assert greedy_return(algorithm) < 1.2
    assert train(algorithm, 30_000)["conservatism"] == 0
    assert greedy_return(algorithm) > 1.9


def test_another_algorithm_starts_from_the_weights_of_an_old_run(build, tmp_path):
    old = build(quick(VDNConfig, Cue))
    train(old, 2000)
    path = old.save_to_path(tmp_path / "old")
    new = build(quick(WQMIXConfig, Cue, initial_weights=path, lr=1e-3, seed=1))
    assert (greedy_return(new), new.train()["timesteps_total"], greedy_return(new)) == (4, 1000, 4)
    assert_same_weights(
        build(quick(VDNConfig, Cue, initial_weights=path)).get_weights(["default_policy"]),
        {"default_policy": with_fresh_targets(old)},
    )
    with pytest.raises(CheckpointError, match=r"does not fit.*as demonstrations"):
        build(quick(VDNConfig, Cue, initial_weights=path, memory_size=8))
    saved = new.save_to_path(tmp_path / "new")
    (tmp_path / "old").rename(tmp_path / "moved")
    assert greedy_return(Algorithm.from_checkpoint(saved)) == 4


def with_fresh_targets(algorithm):
    weights = algorithm.get_weights()["default_policy"]
    return {name: weights[name.replace("target.", "online.")] for name in weights}


class Fickle(Cue):
    """In training, the rewards turn round after a while. Evaluation's copies play too little."""

    steps = 0

    def pay(self, actions):
        self.steps += 1
        return {a: (-1 if self.steps > 160 else 1) * r for a, r in super().pay(actions).items()}


def test_the_best_checkpoint_is_kept_and_judging_changes_no_weight(build, monkeypatch):
    monkeypatch.setattr(judge, "_SHARE_OF_TIME", math.inf)
    judged, plain = (build(quick(VDNConfig, Fickle, keep_best=keep)) for keep in (True, False))
    results = [judged.train() for _ in range(12)]
    assert math.isnan(results[0]["greedy_return"])
    last = results[-1]
    assert max(last["greedy_return"], last["random_return"]) < last["best_return"] == 4
    assert evaluate(judged.logdir, episodes=5).mean == 4
    assert judged.get_state()["judge"]["steps"] < 1200
    train(plain, 12_000)
    assert_same_weights(judged.get_weights(), plain.get_weights())


def test_diverging_values_are_told_once(build):
    options = {"lr": 1, "scale_rewards": False, "optimizer": "adam", "gamma": 0.5}
    result = build(quick(QMIXConfig, Cue, **options)).train()
    assert "The values diverge" in result["notices"]
    notices = Notices()
    for value, is_told in [(-19, False), (-21, True), (99, False)]:
        notices.check_values(value, largest_reward=1, horizon=10)
        assert bool(notices.take()) == is_told


@pytest.mark.parametrize(
    ("own", "weights"), [(-1, [100] * 3), (0, [50, 25, 12.5]), (1, [10, 1, 0.1])]
)
def test_guidance_lasts_for_as_long_as_the_team_needs_it(own, weights):
    guidance, found = Guidance(), []
    for _ in weights:
        played, shown = (
            [Outcome(np.array([mean + n % 2]), 1, {}) for n in range(9)] for mean in (own, 0)
        )
        guidance.add([Rollout({}, played, [], [], 2000, np.zeros(1), demonstrated=shown)])
        found.append(guidance.weight)
    assert found == pytest.approx(weights)


def test_no_team_is_held_for_ever():
    guidance = Guidance()
    behind, ahead = ([Outcome(np.array([mean]), 1, {})] * 4 for mean in (0, 1))
    for _ in range(200):
        guidance.add([Rollout({}, behind, [], [], 2000, np.zeros(1), demonstrated=ahead)])
    assert guidance.weight == 0
