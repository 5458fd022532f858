"""Inference: TeamPolicy, and the exported ONNX model."""

import json
import pickle
from pathlib import Path

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from toys import Recall, Toy, assert_same_weights, box, play, quick, run_python, train

from rllib_vdn_qmix import IndependentQConfig, QMIXConfig, TeamPolicy, VDNConfig

TEAM = "default_policy"


@pytest.fixture
def trained(build):
    algorithm = build(quick(QMIXConfig, Recall, {"length": 2}))
    algorithm.get_policy()
    train(algorithm, 2000)
    return algorithm


def test_act_takes_any_subset_and_rllibs_methods_agree_with_it(trained):
    policy, env = trained.get_policy(), Recall({"length": 2})
    first, blank = env.reset(seed=3)[0], dict.fromkeys("ab", np.zeros(3, np.float32))
    memory = policy.act(first)[1]
    expected = policy.act(blank, memory)[0]
    assert expected == env.targets == policy.act(blank, memory)[0]

    only_b = policy.act({"b": blank["b"]}, memory)
    assert only_b[0] == {"b": expected["b"]}
    assert policy.act({"a": blank["a"]}, only_b[1])[0] == {"a": expected["a"]}

    state = policy.compute_single_action(tuple(first.values()), policy.get_initial_state())[1]
    assert trained.compute_single_action(tuple(blank.values()), state)[0] == tuple(
        expected.values()
    )
    actions, states, _ = policy.compute_actions(
        [tuple(blank.values())] * 3, [np.stack([s] * 3) for s in state]
    )
    assert (np.array(actions).T.tolist(), states[0].shape) == (
        [list(expected.values())] * 3,
        (3, 2, 16),
    )
    explored = {
        policy.compute_single_action(first, explore=True, timestep=0)[0]["a"] for _ in range(99)
    }
    assert explored == {0, 1, 2}

    rows = np.stack(list(first.values()))[None]
    output = trained.get_module().forward_inference({"obs": rows})
    assert output["actions"].tolist() == [list(policy.act(first)[0].values())]


def test_a_policy_can_be_copied_exported_and_given_weights(trained, build, tmp_path):
    trained.export_policy_checkpoint(tmp_path)
    for copy in (
        pickle.loads(pickle.dumps(trained.get_policy())),
        TeamPolicy.from_checkpoint(tmp_path),
    ):
        assert play(copy, Recall({"length": 2}))[0] == 1
    fresh = build(quick(QMIXConfig, Recall, {"length": 2}, seed=5))
    fresh.get_policy().set_weights(copy.get_weights())
    assert_same_weights(fresh.get_weights(), trained.get_weights())


def test_bad_input_is_named(build):
    policy = build(
        quick(VDNConfig, Toy, {"ids": range(13), "info": lambda _: {"action_mask": [1, 1, 0]}})
    ).get_policy()
    seen = dict.fromkeys(range(13), np.ones(1))
    for call, message in [
        (lambda: policy.joint_q(seen), "1,594,323 joint actions"),
        (lambda: policy.act(seen), "masks in its infos"),
        (lambda: policy.act({"0": np.ones(1)}, infos={}), r"\['0'\], but the agents are \[0, 1"),
        (lambda: policy.act({3: np.ones(2)}, infos={}), "agent 3 does not fit"),
        (lambda: policy.act({3: [np.nan]}, infos={}), "agent 3 is NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


class Mixed(Toy):
    length, moves = 6, {"a": spaces.MultiDiscrete([2, 3]), "b": spaces.Discrete(3, start=4)}
    seen = {
        "a": spaces.Dict(x=spaces.Discrete(4), y=box(2, high=9)),
        "b": spaces.Dict(x=box(16, 16, 1, dtype=np.uint8, high=255)),
    }

    def observe(self, agent):
        self.observation_spaces[agent].seed(int(self.rng.integers(2**31)))
        return self.observation_spaces[agent].sample()

    def pay(self, actions):
        return {"a": self.rng.normal()}


@pytest.mark.slow
def test_onnx_gives_the_same_actions_without_ray_or_this_package(build, tmp_path):
    prey = {"size": 4, "num_predators": 4, "num_prey": 3, "max_cycles": 30}
    cases = [
        (
            quick(QMIXConfig, "vdn_qmix/predator_prey-v0", prey),
            pettingzoo.make("parallel", "vdn_qmix/predator_prey-v0", **prey),
        ),
        (
            quick(
                IndependentQConfig, Mixed, recurrent=False, dueling=True, lr=1e-4, fingerprints=True
            ),
            Mixed(),
        ),
    ]
    expected = []
    for index, (config, env) in enumerate(cases):
        algorithm = build(config)
        algorithm.train()
        folder = tmp_path / str(index) / "onnx"
        if index:
            algorithm.export_policy_model(folder)
        else:
            algorithm.export_model("onnx", folder.parent)
        assert not any(b".py" in file.read_bytes() for file in folder.iterdir())
        with pytest.raises(ValueError, match="opset 17 cannot be written: torch exports 18"):
            algorithm.export_policy_model(folder, onnx=17)
        episodes, chosen = [], []
        for seed in range(4):
            observations, memory, steps = env.reset(seed=seed)[0], None, []
            while env.agents and len(steps) < getattr(env, "length", 99):
                steps.append({agent: observations[agent] for agent in env.agents})
                actions, memory = algorithm.get_policy().act(steps[-1], memory)
                chosen.append(
                    {agent: np.asarray(action).tolist() for agent, action in actions.items()}
                )
                observations = env.step(actions)[0]
            episodes.append(steps)
        assert len({str(actions) for actions in chosen}) > 1
        (folder / "episodes.pkl").write_bytes(pickle.dumps(episodes))
        expected.append(chosen)
    printed = run_python(
        (Path(__file__).parent / "onnx_player.py").read_text(),
        tmp_path / "0/onnx",
        tmp_path / "1/onnx",
    )
    assert list(map(json.loads, printed.splitlines())) == expected
