import json

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import tree
from controls import MIXED, Cues
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.algorithm import Algorithm
from toys import (
    CONFIGS,
    Toy,
    assert_same_weights,
    box,
    greedy_return,
    make_runner,
    play,
    quick,
    recorded,
    train,
)

from rllib_vdn_qmix import (
    EnvError,
    IndependentQConfig,
    QMIXConfig,
    Team,
    VDNConfig,
    check_env,
    explain,
)
from rllib_vdn_qmix.envs.spaces.actions import ActionTable

SIX_OF_SEVEN = spaces.MultiDiscrete([7] * 6)
UNLIKE = {"a": MIXED, "b": spaces.Discrete(4), "c": spaces.Box(0, 1, (1,))}


@st.composite
def boxes(draw):
    dtype = np.dtype(draw(st.sampled_from(["f2", "f4", "f8", "i1", "u1", "i8", "u8"])))
    numbers = (
        st.floats(width=8 * dtype.itemsize, allow_nan=False, allow_infinity=False)
        if dtype.kind == "f"
        else st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    shape = draw(st.sampled_from([(), (1,), (2, 3)]))
    low, high = (np.full(shape, end, dtype) for end in sorted([draw(numbers), draw(numbers)]))
    return spaces.Box(low, high, dtype=dtype)


@given(boxes(), st.integers(0, 99))
def test_any_finite_box_is_covered_from_end_to_end_by_members(space, seed):
    table, rng = ActionTable(space), np.random.default_rng(seed)
    counts = np.reshape([head.count for head in table.heads], table.shape[:-1])
    np.testing.assert_array_equal(table.action(counts * 0), space.low)
    np.testing.assert_array_equal(table.action(counts - 1), space.high)
    for action in [table.idle, *table.each(rng.integers(counts, size=(5, *counts.shape)))]:
        assert isinstance(action, np.ndarray)
        assert space.contains(action)


@pytest.mark.parametrize(
    ("space", "options", "shape"),
    [
        (spaces.MultiBinary(8), {}, (256,)),
        (spaces.MultiBinary(9), {}, (9, 2)),
        (spaces.MultiBinary(9), {"split_actions": False}, (512,)),
        (spaces.MultiBinary(2), {"split_actions": True}, (2, 2)),
        (spaces.MultiBinary(200), {}, (200, 2)),
        (spaces.Discrete(3000), {}, (3000,)),
        (spaces.Box(0, 100, (2,), np.int64), {}, (2, 101)),
        (spaces.Box(0, 10**6, (2,), np.int64), {"action_levels": 5}, (2, 5)),
        (box(2, high=1), {"split_actions": False, "action_levels": 3}, (9,)),
    ],
)
def test_one_rule_says_when_heads_are_split(space, options, shape):
    config = quick(VDNConfig, Toy, {"moves": space, "pay": lambda _: {}}, **options)
    assert recorded(config, num_episodes=2).action_mask.shape[2:] == shape


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (box(2), {}, r"Agent 'a'.*no bounds.*finite low and high"),
        (spaces.Box(0, np.inf, (1,), np.int64), {}, "no bounds"),
        (spaces.MultiBinary(200), {"split_actions": False}, "joint head takes at most 10000"),
        (spaces.Discrete(10**12), {}, "the limit is 10000"),
        (box(200, 200, high=1), {}, "over 10000 entries"),
        (spaces.Text(3), {}, "cannot be acted in"),
        (spaces.Discrete(3), {"action_levels": 5}, "action_levels has no effect"),
    ],
)
def test_actions_that_cannot_be_learnt_are_refused(space, options, message):
    with pytest.raises(ValueError, match=message):
        check_env(quick(VDNConfig, Toy, {"moves": space}, **options))


@pytest.mark.slow
def test_a_number_is_matched_within_two_percent_of_its_range(build):
    config = QMIXConfig().environment(Cues, env_config={"moves": spaces.Box(-3, 5, (1,))})
    algorithm = build(config.debugging(seed=0).evaluation(evaluation_duration=200))
    train(algorithm, 5000)
    assert greedy_return(algorithm) > 2 * 0.98


@pytest.mark.parametrize(
    "config_class",
    [c if c is QMIXConfig else pytest.param(c, marks=pytest.mark.slow) for c in CONFIGS],
)
def test_every_algorithm_learns_unlike_mixed_actions(build, config_class):
    toy = {"ids": list(UNLIKE), "moves": UNLIKE}
    algorithm = build(quick(config_class, Cues, toy, epsilon=1, lr=0.01))
    train(algorithm, 4000)
    assert greedy_return(algorithm) > 2.6  # Random play earns 1.5.


@pytest.mark.slow
def test_six_choices_of_seven_are_learnt_with_the_defaults(build):
    toy = {"moves": SIX_OF_SEVEN, "length": 10, "truncates": True}
    algorithm = build(QMIXConfig().environment(Cues, env_config=toy).debugging(seed=0))
    train(algorithm, 50_000)
    assert greedy_return(algorithm) > 0.98 * 20


class Masked(Toy):
    """`legal` is every agent's mask, in its info."""

    length = 5

    def info(self, agent):
        return {"action_mask": self.legal}


def masked_play(space, legal):
    """The shape of the heads, and the actions that reach the env."""
    taken = []
    toy = {"moves": space, "legal": legal}
    toy["pay"] = lambda actions: taken.extend(actions.values()) or {}
    return recorded(quick(VDNConfig, Masked, toy), num_episodes=20).action_mask.shape[2:], taken


def test_a_mask_per_choice_holds_with_split_heads():
    even = np.arange(7) % 2 == 0
    for legal in [(even,) * 6, np.tile(even, 6)]:
        shape, taken = masked_play(SIX_OF_SEVEN, legal)
        assert (shape, set(np.ravel(taken))) == ((6, 7), {0, 2, 4, 6})
    _, taken = masked_play(MIXED, {"gear": [0, 1, 1], "push": (None, [1, 0, 1, 1])})
    assert {(a["gear"], *a["push"][1]) for a in taken} == {
        (g, 0, b) for g in (2, 3) for b in (0, 1)
    }
    with pytest.raises(EnvError, match="no legal action"):
        masked_play(SIX_OF_SEVEN, (even,) * 5 + (even * 0,))
    with pytest.raises(EnvError, match="have 42 discrete options"):
        masked_play(SIX_OF_SEVEN, even)


def test_a_mask_per_combination_keeps_the_joint_head():
    shape, taken = masked_play(spaces.MultiDiscrete([20, 20]), np.eye(20).ravel())
    assert shape == (400,)
    assert all(first == second for first, second in taken)


@pytest.mark.parametrize("explorer", [{"epsilon": 1}, {"explorer": "boltzmann", "temperature": 9}])
def test_exploration_is_held_in_time_and_covers_the_range(explorer):
    config = VDNConfig().environment(Cues, env_config={"moves": box(3, high=1), "length": 40})
    runner = make_runner(config.debugging(seed=0).update_from_dict(explorer))
    played = runner.play(num_episodes=25).sequences["default_policy"]
    assert (played.actions == played.last_actions)[played.is_step].mean() > 0.3
    assert np.bincount(played.actions[played.is_step].ravel()).min() > 6000 / 33 / 2


@pytest.mark.slow
def test_mixed_actions_go_through_every_interface(build, tmp_path):
    toy = {"ids": list(UNLIKE), "moves": UNLIKE, "length": 7, "truncates": True}
    options = {"store_buffer_in_checkpoints": True, "observe_last_action": True, "dueling": True}
    algorithm = build(quick(QMIXConfig, Cues, toy, **options))
    algorithm.train()
    path, policy, env = (
        algorithm.save_to_path(tmp_path / "saved"),
        algorithm.get_policy(),
        Cues(toy),
    )
    total, taken = play(Team.from_checkpoint(path), env)
    assert play(policy, env)[0] == total
    assert "split heads, 1 of 3 actions and 1 of 21 levels" in str(check_env(Cues, toy))

    seen = tuple(env.reset(seed=0)[0].values())
    actions, _, extra = policy.compute_single_action(seen, explore=True)
    assert policy.action_space.contains(actions)
    assert extra["q_values"].shape == (3, 6, 33)
    assert policy.compute_actions([seen, seen])[0][0]["push"][0].shape == (2, 2)
    with pytest.raises(ValueError, match="no table of joint actions"):
        policy.joint_q(seen)
    explanation = explain(path)
    assert (explanation.actions.shape, explanation.credit.shape) == ((7, 3, 6), (7, 3))

    policy.export_model(tmp_path)
    for agent in json.loads((tmp_path / "model.json").read_text())["agents"]:
        space, session = (
            UNLIKE[agent["id"]],
            onnxruntime.InferenceSession(tmp_path / agent["model"]),
        )
        options = agent.get("heads") or [agent["actions"]]
        mask = np.arange(max(map(len, options))) < np.array([[len(own)] for own in options])
        mask = mask[None] if "heads" in agent else mask
        feed = {"action_mask": mask, "last_action": np.full(mask.shape[:-1], -1)}
        feed |= {"agent_index": np.zeros(1, int), "memory": np.zeros((1, 16), "f4")}
        shown, _ = env.reset(seed=0)
        for actions in taken:
            feed["observation"] = np.float32([spaces.flatten(space, shown[agent["id"]])])
            feed["last_action"], _, feed["memory"] = session.run(None, feed)
            chosen = [own[n] for own, n in zip(options, feed["last_action"].ravel(), strict=True)]
            wanted = np.hstack(tree.flatten(actions[agent["id"]]))
            np.testing.assert_array_equal(np.ravel(chosen), wanted)
            shown = env.step(actions)[0]

    resumed = Algorithm.from_checkpoint(path)
    for one in (algorithm, resumed):
        one.train()
    assert_same_weights(algorithm.get_weights(), resumed.get_weights())


def test_a_discrete_team_plays_beside_a_continuous_one(build):
    moves = dict.fromkeys("ab", spaces.Discrete(3)) | dict.fromkeys("cd", box(2, high=1))
    options = {"teams": {"x": ["a", "b"], "y": ["c", "d"]}, "importance_weights": True}
    algorithm = build(quick(IndependentQConfig, Cues, {"ids": "abcd", "moves": moves}, **options))
    train(algorithm, 2000)
    assert greedy_return(algorithm) > 3.7


class Rows(gym.Env):
    """One row of the observations and of the actions for each agent."""

    observation_space = box(2, 1)

    def __init__(self, config):
        self.action_space = box(*config["shape"], high=1)

    def reset(self, seed=None, options=None):
        return np.zeros((2, 1), np.float32), {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        return self.reset()[0], float(actions[0].mean() - actions[1].mean()), True, False, {}


@pytest.mark.parametrize("shape", [(2,), (2, 3)])
def test_one_box_may_hold_all_agents_actions(build, shape):
    algorithm = build(quick(VDNConfig, Rows, {"shape": shape}))
    algorithm.train()
    assert greedy_return(algorithm) > 1.8


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("vmas/balance", {"continuous_actions": True, "max_steps": 9}),
        pytest.param(
            "jaxmarl/MPE_simple_spread_v3", {"action_type": "Continuous"}, marks=pytest.mark.slow
        ),
        ("mamujoco/Hopper-3x1", {}),
    ],
)
def test_simulators_take_continuous_actions(env, options):
    config = QMIXConfig().environment(env, env_config=options).debugging(seed=0)
    played = recorded(config.env_runners(num_envs_per_env_runner=2), num_episodes=4)
    assert played.actions.max() == 32
    assert played.rewards[played.is_step].std() > 0
