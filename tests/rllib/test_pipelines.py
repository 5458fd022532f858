"""RLlib's teams and policies, as existing pipelines use them."""

import random

import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from ray.tune import register_env
from toys import (
    CONFIGS,
    Cue,
    Toy,
    assert_same_weights,
    box,
    greedy_return,
    make_runner,
    quick,
    train,
)

from rllib_vdn_qmix import (
    QMIXConfig,
    VDNConfig,
)


def by_agent(config, ids, **more):
    return config.multi_agent(
        policies=set(ids), policy_mapping_fn=lambda agent, *_, **__: agent, **more
    )


def pipeline(config):
    """In the style of RLlib's multi-agent examples, with a policy per agent."""
    register_env("cue", Cue)
    return (
        by_agent(config.environment("cue"), "ab")
        .env_runners(
            num_env_runners=0,
            env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True),
        )
        .training(lr=3e-3, gamma=0.5, train_batch_size_per_learner=250)
        .rl_module(
            model_config={"fcnet_hiddens": [32]},
            rl_module_spec=MultiRLModuleSpec(rl_module_specs={p: RLModuleSpec() for p in "ab"}),
        )
        .evaluation(evaluation_interval=100, evaluation_config={"explore": False})
        .debugging(seed=0)
    )


@pytest.mark.parametrize(
    "config",
    [
        pytest.param(
            PPOConfig().training(num_epochs=5, minibatch_size=64, vf_loss_coeff=0.5),
            marks=pytest.mark.slow,
        ),
        *(c() for c in CONFIGS),
    ],
    ids=lambda config: type(config).__name__,
)
def test_a_ppo_pipeline_trains_one_team_after_only_its_config_class_changes(build, config):
    algorithm = build(pipeline(config))
    assert train(algorithm, 2000)["env_runners"]["module_episode_returns_mean"].keys() >= {"a", "b"}
    assert greedy_return(algorithm) == 4
    if not isinstance(config, PPOConfig):
        assert algorithm.get_policy("a") is algorithm.get_policy("b")
        assert len(algorithm.get_policy().module.model.online.agents) == 2


def test_two_teams_train_side_by_side_on_simple_tag(build):
    teams = {"hunters": [f"adversary_{i}" for i in range(3)], "prey": ["agent_0", "agent_1"]}
    algorithm = build(quick(QMIXConfig, "mpe/simple_tag-v4", {"num_good": 2}, teams=teams))
    before, result = algorithm.get_weights(), algorithm.train()
    for team, agents in teams.items():
        assert result["replay"][team]["num_env_steps_stored"] == 25 * 25
        assert algorithm.get_policy(team).agents == tuple(agents)
        name = "online.mixer.hyper.weight"
        assert not np.array_equal(before[team][name], algorithm.get_weights([team])[team][name])
    with pytest.raises(ValueError, match=r"Name one of the teams: \['hunters', 'prey'\]"):
        algorithm.get_policy()


def test_each_team_learns_from_its_own_reward_even_when_they_take_turns(build):
    class Rivals(Toy):
        ids, length = tuple("abcd"), 4

        def acting(self):
            return "cd" if self.t % 2 else "ab"

        def pay(self, actions):
            hits = sum(action == 1 + self.t % 2 for action in actions.values())
            return {"c": hits, "a": -hits} if self.t % 2 else {"a": 2 * hits, "c": -hits}

    algorithm = build(quick(VDNConfig, Rivals, gamma=0.5, teams={"x": ["a", "b"], "y": ["c", "d"]}))
    train(algorithm, 2000)
    returns = algorithm.evaluate()["env_runners"]["module_episode_returns_mean"]
    assert (returns["x"], returns["y"]) == (4, 0)


@pytest.mark.parametrize("teams", [None, {"all": list("abc")}])
def test_frozen_policies_keep_their_weights(build, teams):
    config = quick(VDNConfig, Cue, {"ids": tuple("abc")}, gamma=0.5, teams=teams)
    algorithm = build(by_agent(config, "abc", policies_to_train=["a", "b"]))

    def behaviour():
        return algorithm.get_policy("c").compute_single_action({"c": np.float32([1, 0, 0])})[1][0]

    before = behaviour()
    train(algorithm, 2000)
    np.testing.assert_array_equal(before, behaviour())
    returns = algorithm.evaluate()["env_runners"]["agent_episode_returns_mean"]
    assert (returns["a"], returns["b"]) == (2, 2)


class Counter(RLModule):
    """Scripted, with memory and a continuous action: it plays the step's number."""

    def get_initial_state(self):
        return {"count": np.zeros(1, np.float32)}

    def _forward(self, batch, **kwargs):
        count = batch["state_in"]["count"]
        return {"actions": count[:, None], "state_out": {"count": count + 1}}


def test_a_frozen_policy_may_be_the_users_own_module(build, tmp_path):
    class Follow(Toy):
        ids, length = tuple("abc"), 3
        moves = {"a": spaces.Discrete(3), "b": spaces.Discrete(3), "c": box(1, high=9)}

        def pay(self, actions):
            return {agent: float(actions[agent] == actions["c"][0]) for agent in "ab"}

    config = by_agent(quick(QMIXConfig, Follow, gamma=0.5), "abc", policies_to_train=["a", "b"])
    spec = MultiRLModuleSpec(rl_module_specs={"c": RLModuleSpec(module_class=Counter)})
    algorithm = build(config.rl_module(rl_module_spec=spec).environment(normalize_actions=False))
    train(algorithm, 3000)
    restored = Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path))
    assert greedy_return(algorithm) == greedy_return(restored) == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda c: c.multi_agent(
                policies={"p", "q"}, policy_mapping_fn=lambda *_, **__: random.choice("pq")
            ),
            "in one episode and to",
        ),
        (
            lambda c: c.multi_agent(policies={"p"}, policy_mapping_fn=lambda agent, *_: agent),
            "not in policies",
        ),
        (lambda c: c.training(teams={"x": ["a"], "y": ["b"]}), "nothing to mix"),
        (lambda c: by_agent(c, "ab", policies_to_train=["a"]), "nothing to mix"),
        (lambda c: c.training(teams={"x": ["a", "z"]}), r"\['a', 'z'\].*\['a', 'b'\]"),
        (
            lambda c: c.rl_module(rl_module_spec=RLModuleSpec(module_class=Counter)),
            "only a frozen policy",
        ),
    ],
)
def test_teams_that_cannot_work_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        make_runner(change(quick(QMIXConfig, Toy)))


@pytest.mark.parametrize(
    ("mapping", "networks"),
    [
        (lambda group, *_: {"team": "p"}[group], 1),
        (lambda agent, *_: "p" if agent == "a" else "q", 2),
    ],
)
def test_a_group_is_mapped_as_one_agent_or_by_its_members(mapping, networks):
    config = quick(QMIXConfig, lambda _: Toy().with_agent_groups({"team": ["a", "b"]}))
    plan = make_runner(config.multi_agent(policies={"p", "q"}, policy_mapping_fn=mapping)).plan
    assert len(plan.teams["team"].networks) == networks


def test_a_curriculum_reaches_the_envs_and_weights_warm_start_another_run(build):
    algorithm = build(quick(QMIXConfig, Cue, gamma=0.5))
    algorithm.env_runner_group.foreach_env_runner(
        lambda runner: [setattr(env, "length", 2) for env in runner.env.unwrapped.envs]
    )
    assert train(algorithm, 2000)["env_runners"]["episode_len_mean"] == 2

    def lengthen(runner):
        runner.config.environment(env_config={"length": 5})
        runner.make_env()

    algorithm.env_runner_group.foreach_env_runner(lengthen)
    assert algorithm.train()["env_runners"]["episode_len_mean"] == 5

    longer = build(quick(QMIXConfig, Cue, {"length": 6}, seed=1))
    longer.set_weights(algorithm.get_weights())
    assert greedy_return(longer) == 6
    wider = build(quick(QMIXConfig, Cue, memory_size=4))
    before = wider.get_weights()
    with pytest.raises(ValueError, match="do not match"):
        wider.set_weights(algorithm.get_weights())
    assert_same_weights(before, wider.get_weights())
