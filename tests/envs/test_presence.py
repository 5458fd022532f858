"""Agents that leave, join late or take turns, and episodes that are cut."""

import numpy as np
import pytest
from gymnasium import spaces
from toys import CONFIGS, Recall, Toy, box, greedy_return, make_runner, quick, recorded, train

from rllib_vdn_qmix import IndependentQConfig, QMIXConfig, QTRANConfig, VDNConfig
from rllib_vdn_qmix.core.objectives.prepared import for_networks
from rllib_vdn_qmix.core.objectives.tensors import Tensors

TEAM = "default_policy"


class Leaver(Toy):
    """`c` leaves at t=2. The team is paid at t=5 for what `c` did last."""

    ids, length, seen = ("a", "b", "c"), 6, box(6)

    def acting(self):
        return self.ids if self.t < 2 else self.ids[:2]

    def observe(self, agent):
        return np.float32(np.arange(6) == self.t)

    def pay(self, actions):
        self.last = actions.get("c", getattr(self, "last", None))
        return {"a": float(self.t == 5 and self.last == 2)}

    def state(self):
        return np.float32([self.t, self.t >= 2 and self.last == 2])


@pytest.mark.parametrize("config_class", [IndependentQConfig, QMIXConfig])
def test_a_leaver_learns_from_what_the_team_is_paid_later(build, config_class):
    algorithm = build(quick(config_class, Leaver))
    train(algorithm, 3000)
    assert greedy_return(algorithm) == 1


def test_a_dead_agents_stale_observation_is_not_stored():
    class Stale(Leaver):
        def step(self, actions):
            observations, rewards, terminated, *rest = super().step(actions)
            return (
                {"c": np.full(6, 77)} | observations,
                rewards,
                terminated | {"c": self.t == 2},
                *rest,
            )

    stale, clean = (recorded(quick(QMIXConfig, env), num_episodes=3) for env in (Stale, Leaver))
    for name, array in vars(clean).items():
        np.testing.assert_array_equal(getattr(stale, name), array, err_msg=name)


class Some(Toy):
    ids, length = (0, 1, 2, 3), 3

    def begin(self):
        self.here = self.rng.choice(4, self.rng.integers(2, 5), replace=False).tolist()

    def acting(self):
        return self.here

    def pay(self, actions):
        return {agent: (action == agent % 3) / len(actions) for agent, action in actions.items()}


class Turns(Toy):
    length = 6

    def acting(self):
        return self.ids if self.truncates and self.t == self.length else [self.ids[self.t % 2]]

    def pay(self, actions):
        return {agent: 0.5 * (action == self.ids.index(agent)) for agent, action in actions.items()}


@pytest.mark.parametrize("config_class", CONFIGS)
@pytest.mark.parametrize("env", [Some, Turns])
def test_varying_rosters_and_turns_are_learnt(build, config_class, env):
    algorithm = build(quick(config_class, env, gamma=0.5))
    train(algorithm, 2000)
    # QTRAN leaves the values of actions that are not greedy loose, and is slower to settle.
    assert greedy_return(algorithm) == pytest.approx(
        3, abs=0.3 * (config_class is QTRANConfig) + 1e-6
    )


@pytest.mark.parametrize("config_class", [IndependentQConfig, VDNConfig])
@pytest.mark.parametrize(
    "ending", [{"length": 4, "truncates": True}, {"length": np.inf}], ids=["limit", "endless"]
)
def test_turn_takers_bootstrap_across_time_limits_and_cuts(build, config_class, ending):
    options = {"moves": spaces.Discrete(1), "pay": lambda _: {"a": 1}, **ending}
    config = quick(config_class, Turns, options, gamma=0.8, tau=0.5, max_seq_len=5)
    algorithm = build(config.training(recurrent=False, observe_last_action=False))
    train(algorithm, 3000)
    policy, seen = algorithm.get_policy(), Turns(options).reset()[0]
    assert policy.compute_single_action(seen)[2]["q_values"][0, 0] == pytest.approx(5, abs=0.2)


def test_a_leavers_target_gathers_the_rewards_beyond_a_cut():
    config = quick(
        IndependentQConfig, Leaver, {"pay": lambda _: {"a": 1}}, max_seq_len=3, gamma=0.5
    )
    stored = recorded(config.env_runners(num_envs_per_env_runner=1), num_episodes=1)
    assert stored.tail_reward.tolist() == [[0, 0, 1.75], [0, 0, 0]]
    assert stored.lengths.tolist() == [3, 3]


def test_a_time_limit_without_final_observations_still_bootstraps():
    class Abrupt(Toy):
        length, truncates = 3, True

        def acting(self):
            return self.ids if self.t < 3 else ()

    stored = recorded(quick(VDNConfig, Abrupt), num_episodes=1)
    assert (stored.present.all(), stored.observations.all()) == (True, True)


def test_cut_sequences_go_on_with_the_agents_memory():
    found = []
    for max_seq_len in (4, 99):
        config = quick(QMIXConfig, Recall, {"length": 10}, max_seq_len=max_seq_len)
        runner = make_runner(config.env_runners(num_envs_per_env_runner=1))
        stored, model = runner.play(num_episodes=2).sequences[TEAM], runner.module[TEAM].model
        found.append(
            Tensors(model, for_networks(model, stored).to(model.device), None)
            .values(model.online.agents)[stored.is_step]
            .detach()
        )
        assert stored.lengths.tolist() == ([4, 4, 2] * 2 if max_seq_len == 4 else [10, 10])
    np.testing.assert_allclose(*found, atol=1e-6)


@pytest.mark.slow
def test_an_endless_episode_trains_in_bounded_memory_and_reports_a_number(build):
    config = quick(VDNConfig, Toy, {"length": np.inf}, gamma=0.5, replay_capacity_steps=1024)
    algorithm = build(
        config.evaluation(evaluation_duration=250, evaluation_duration_unit="timesteps")
    )
    assert algorithm.train()["env_runners"]["episode_return_mean"] > 0
    assert train(algorithm, 4000)["replay"][TEAM]["num_env_steps_stored"] == 1024
    assert greedy_return(algorithm) == 10
    assert algorithm.env_runner.sampler.players[TEAM][0].recorder._tape["present"].shape[1] == 129


@pytest.mark.parametrize(("length", "longest"), [(100, [100] * 4), (500, [128, 32, 32, 32])])
def test_episodes_are_kept_whole_if_they_fit_and_else_mostly_cut_short(length, longest):
    runner = make_runner(quick(VDNConfig, Toy, {"length": length}, num_envs_per_env_runner=4))
    runner.module[TEAM].model.value_scaler.episode_steps.fill_(length)
    lengths = runner.play(num_timesteps=4 * 128).sequences[TEAM].lengths
    assert sorted(lengths, reverse=True)[:4] == longest
