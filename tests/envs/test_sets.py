"""Observations that are sets, and teams of any size."""

import functools
import json

import numpy as np
import onnxruntime
import pettingzoo
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from jobs import Jobs, JobsInState, Rows, jobs_config
from ray.rllib.algorithms.algorithm import Algorithm
from toys import (
    CONFIGS,
    Toy,
    assert_same_weights,
    greedy_return,
    make_runner,
    play,
    quick,
    recorded,
    train,
)

from rllib_vdn_qmix import (
    CheckpointError,
    EnvError,
    QMIXConfig,
    QPLEXConfig,
    Team,
    VDNConfig,
    WQMIXConfig,
    check_env,
    evaluate,
    explain,
)
from rllib_vdn_qmix.core.data.ragged import RaggedReplay
from rllib_vdn_qmix.envs.spaces.observations import Flattener

TEAM = "default_policy"
SPREAD = {
    "observation": [
        {"start": 4, "size": 2, "count": "agents"},
        {"size": 2, "count": "agents - 1"},
        {"ignore": True},
    ]
}


@pytest.mark.parametrize("config_class", CONFIGS)
def test_every_algorithm_learns_to_pick_a_member(build, config_class):
    env = [Jobs, Rows, JobsInState][CONFIGS.index(config_class) % 3]
    algorithm = build(jobs_config(config_class, env, lr=1e-2, env_steps_per_update=10))
    train(algorithm, 1000)
    assert greedy_return(algorithm) > 5.5


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder, and the weights that its run had an iteration later."""
    return tmp_path_factory.mktemp("jobs"), {}


@pytest.fixture
def path(with_ray, trained):
    folder, later = trained
    if not later:
        config = jobs_config(
            WQMIXConfig, JobsInState, store_buffer_in_checkpoints=True, max_seq_len=2
        )
        algorithm = config.build_algo()
        train(algorithm, 3000)
        algorithm.save_to_path(folder)
        algorithm.train()
        later |= algorithm.get_weights()
        algorithm.stop()
    return folder


def test_a_run_with_sets_resumes_exactly(path, trained):
    resumed = Algorithm.from_checkpoint(path)
    resumed.train()
    assert_same_weights(resumed.get_weights(), trained[1])


def test_a_checkpoint_serves_and_trains_on_with_other_agents_and_more_members(path):
    other = {"ids": ("x", "y", "z"), "most": 6}
    assert play(Team.from_checkpoint(path), Jobs(other))[0] == 9
    assert evaluate(path, env_config=other, episodes=20).mean > 8.8
    assert (explain(path, env_config=other).credit >= 0).all()
    larger = Algorithm.from_checkpoint(path, env_config=other)
    assert train(larger, 5000)["training_iteration"] == 5
    assert greedy_return(larger) > 8.8


def test_an_agent_may_join_under_a_new_name(path):
    team, (seen, infos) = Team.from_checkpoint(path), Jobs({"ids": "abc"}).reset(seed=1)
    first = {"a": seen["a"]}
    memory = team.act(first, None, infos)[1]
    actions, joined = team.act(seen, memory, infos)
    assert list(actions) == list("abc")
    np.testing.assert_allclose(
        joined.hidden[0], team.act(first, memory, infos)[1].hidden[0], atol=1e-5
    )


def test_onnx_takes_any_number_of_members(path, tmp_path):
    policy = Algorithm.from_checkpoint(path).get_policy()
    policy.export_model(tmp_path)
    (layout,) = json.loads((tmp_path / "model.json").read_text())["agents"][0]["sequences"]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for count in (1, 2, 6):
        row = np.zeros(layout["offset"] + layout["stride"] * count, np.float32)
        slots = row[layout["offset"] :].reshape(count, -1)
        slots[:], slots[-1] = [1, 0.5, 1, 0], [1, 0.5, 0, 1]
        inputs = {
            "observation": row[None],
            "action_mask": (np.arange(7) <= count)[None],
            "last_action": np.array([-1]),
            "agent_index": np.array([0]),
            "memory": np.zeros((1, 16), np.float32),
        }
        assert session.run(["action"], inputs)[0] == [count]


@given(st.permutations(range(4)), st.integers(0, 3))
def test_the_order_of_members_and_spare_slots_change_nothing_but_the_order_of_picks(order, spare):
    model = _model()
    rows = np.random.default_rng(spare).normal(size=(1, 2, 1 + 4 * 4)).astype(np.float32)
    moved = np.zeros((1, 2, 1 + 4 * (4 + spare)), np.float32)
    moved[..., 0], moved[..., 1:17] = (
        rows[..., 0],
        rows[..., 1:].reshape(2, 4, 4)[:, order].reshape(2, -1),
    )
    first, second = (
        model.step(
            seen, np.int16([[last, 0]]), np.zeros((1, 2, 16), np.float32), np.ones((1, 2), bool)
        )
        for seen, last in [(rows, 1 + order[2]), (moved, 1 + 2)]
    )
    np.testing.assert_allclose(first[..., [0, *np.add(order, 1)]], second[..., :5], atol=1e-5)
    assert np.ptp(first[0, 0, 1:5]) > 1e-3


@functools.cache
def _model():
    return make_runner(jobs_config(QMIXConfig)).module[TEAM].model


def test_replay_stores_only_the_members_that_were_there():
    class OnceCrowded(Jobs):
        def observe(self, agent):
            seen = super().observe(agent)
            crowd = ({"size": np.ones(1), "urgent": 0},) * 300 * (self.rng.random() < 0.01)
            return seen | {"jobs": seen["jobs"] + crowd}

    played = recorded(jobs_config(VDNConfig, OnceCrowded), num_episodes=100)
    replay = RaggedReplay({"observations": 5}, capacity_steps=1000, capacity_bytes=10**6)
    replay.add(played)
    back = replay.take(np.arange(100)).observations
    np.testing.assert_array_equal(back, played.observations[..., : back.shape[-1]])
    assert not played.observations[..., back.shape[-1] :].any()
    assert replay.nbytes < played.nbytes / 20
    replay.capacity_bytes = replay.nbytes // 2
    replay.add(played)
    assert 0.7 < replay.nbytes / replay.capacity_bytes <= 1
    np.testing.assert_array_equal(
        replay.take(np.array([len(replay) - 1])).actions, played.actions[-4:]
    )


def test_flat_sets_follow_the_number_of_agents(build, tmp_path):
    config = quick(QMIXConfig, "mpe/simple_spread-v4", entities=SPREAD, observe_agent_id=False)
    assert "a set of 2 members of 2" in str(check_env(config, steps=5))
    path = build(config).save_to_path(tmp_path)
    env = pettingzoo.make("parallel", "mpe/simple_spread-v4", N=5)
    sized = Team.from_checkpoint(path, env=env)
    seen, _ = env.reset(seed=0)
    actions = Team.from_checkpoint(path).act(seen)[0]
    assert actions == sized.act(seen)[0]
    assert (list(actions), sized.joint_q(seen).shape) == (env.agents, (5,) * 5)


@pytest.mark.parametrize(
    ("config", "acts", "reason"),
    [
        (quick(VDNConfig, Jobs), False, "observe_agent_id=False"),
        (jobs_config(VDNConfig, share_parameters=False), False, "share_parameters"),
        (jobs_config(QPLEXConfig), True, "mixer='qplex' has weights for each agent"),
        (quick(QMIXConfig, Toy, observe_agent_id=False), True, "Declare entities"),
    ],
)
def test_the_setting_that_ties_a_team_to_its_size_is_named(build, tmp_path, config, acts, reason):
    path, three = build(config).save_to_path(tmp_path), {"ids": ("x", "y", "z")}
    with pytest.raises(CheckpointError, match=reason):
        Algorithm.from_checkpoint(path, env_config=three)
    if acts:
        assert evaluate(path, env_config=three, episodes=1).length_mean == config.env.length
        return
    with pytest.raises(CheckpointError, match=reason):
        evaluate(path, env_config=three)
    with pytest.raises((CheckpointError, ValueError), match=reason):
        play(Team.from_checkpoint(path), Jobs(three))


@pytest.mark.parametrize(
    ("env", "entry", "message"),
    [
        (Rows, {"sizes": 2}, "not 'sizes'. Did you mean 'size'"),
        (Rows, {"count": "agents * 2"}, "a text such as 'agents - 1'"),
        (Rows, {"key": "job"}, r"key must be one of \['jobs'\]"),
        (Rows, {"size": 5}, "do not fit the 12"),
        (Rows, {"first_action": 2}, "takes 8 actions, and there are 7"),
        (Rows, {"agents": ["c"]}, r"lists \['c'\], but the agents are"),
        (Toy, {}, "needs the size of one member"),
        (Jobs, {"key": "jobs", "size": 2}, "a set already"),
    ],
)
def test_entities_that_do_not_fit_are_refused(env, entry, message):
    with pytest.raises((ValueError, EnvError), match=message):
        check_env(quick(VDNConfig, env, entities={"observation": [entry]}))


def test_a_state_that_is_not_there_and_agents_that_have_swapped_are_refused(build, tmp_path):
    with pytest.raises(EnvError, match="describes a state, but the env has none"):
        check_env(quick(QMIXConfig, Rows, entities={"state": [{"size": 2}]}))
    path = build(quick(VDNConfig, Jobs)).save_to_path(tmp_path)
    with pytest.raises(CheckpointError, match="the teams is"):
        Algorithm.from_checkpoint(path, env_config={"ids": ("b", "a")})


@given(count=st.integers(0, 5), seed=st.integers(0, 100))
def test_a_stacked_sequence_gives_the_row_of_a_plain_one(count, seed):
    member = spaces.Dict(at=spaces.Box(0, 1, (2,)), kind=spaces.Discrete(3))
    members, rows = spaces.Sequence(member, seed=seed).sample(mask=(count, None)), []
    arrays = {key: np.array([one[key] for one in members]) for key in member}
    for value, stack in ((members, False), (arrays, True)):
        flattener = Flattener(spaces.Sequence(member, stack=stack))
        rows.append(np.full(flattener.width(value), 9, np.float32))
        flattener.write(value, rows[-1])
    assert rows[0].tolist() == rows[1].tolist()
    assert rows[0][::6].sum() == count
