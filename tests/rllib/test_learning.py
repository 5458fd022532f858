"""What is learnt, on toys whose answer is known."""

import numpy as np
import pytest
from gymnasium import spaces
from toys import (
    CONFIGS,
    Cue,
    Recall,
    Toy,
    assert_same_weights,
    box,
    greedy_return,
    play,
    quick,
    train,
)

from rllib_vdn_qmix import EnvError, IndependentQConfig, QMIXConfig, VDNConfig, WQMIXConfig
from rllib_vdn_qmix.core.progress import START

TEAM = "default_policy"


@pytest.mark.parametrize("config_class", CONFIGS)
def test_each_agent_finds_its_paying_action(build, config_class):
    algorithm = build(quick(config_class, Toy, {"length": 3}))
    train(algorithm, 2000)
    assert greedy_return(algorithm) == 3


class Differ(Toy):
    def pay(self, actions):
        return {"a": float(actions["a"] != actions["b"])}


@pytest.mark.parametrize("options", [{}, {"share_parameters": False, "observe_agent_id": False}])
def test_agents_that_see_the_same_learn_to_differ(build, options):
    algorithm = build(quick(QMIXConfig, Differ, **options))
    train(algorithm, 2000)
    assert greedy_return(algorithm) == 1


class Constant(Toy):
    length, moves = 5, spaces.Discrete(1)

    def pay(self, actions):
        return {"a": 0.25, "b": 0.75}


@pytest.mark.parametrize("truncates", [True, False])
def test_a_time_limit_bootstraps_and_a_termination_does_not(build, truncates):
    config = quick(VDNConfig, Constant, {"truncates": truncates}, gamma=0.9, tau=0.5)
    algorithm = build(config.training(env_steps_per_update=10))
    train(algorithm, 3000)
    policy, seen, memory, values = algorithm.get_policy(), Constant().reset()[0], None, []
    for _ in range(5):
        values.append(policy.joint_q(seen, memory).item())
        memory = policy.act(seen, memory)[1]
    np.testing.assert_allclose(values, 10 if truncates else [4.095, 3.439, 2.71, 1.9, 1], rtol=0.05)


@pytest.mark.parametrize(
    ("config_class", "team_reward", "expected"),
    [
        (VDNConfig, "sum", 1),
        (VDNConfig, "mean", 0.5),
        (IndependentQConfig, "sum", [1, 1]),
        (IndependentQConfig, "own", [0.25, 0.75]),
    ],
)
def test_team_reward(build, config_class, team_reward, expected):
    algorithm = build(quick(config_class, Constant, gamma=0, team_reward=team_reward))
    train(algorithm, 2000)
    values = algorithm.get_policy().compute_single_action(Constant().reset()[0])[2]["q_values"][
        :, 0
    ]
    np.testing.assert_allclose(
        values.sum() if config_class is VDNConfig else values, expected, atol=0.05
    )


@pytest.mark.parametrize(("recurrent", "low", "high"), [(True, 1, 1), (False, 0, 0.6)])
def test_only_recurrent_agents_recall_a_cue(build, recurrent, low, high):
    algorithm = build(quick(VDNConfig, Recall, recurrent=recurrent, observe_last_action=False))
    train(algorithm, 4000)
    assert (
        low
        <= np.mean([play(algorithm.get_policy(), Recall(), seed)[0] for seed in range(30)])
        <= high
    )


@pytest.mark.parametrize(
    "options",
    [
        {"dueling": True, "layer_norm": False, "double_q": False, "td_lambda": 0},
        {
            "optimizer": "rmsprop",
            "target_network_update_freq": 200,
            "train_batch_sequences": 16,
            "train_batch_size": WQMIXConfig().train_batch_size,
        },
        {
            "hypernet_layers": 1,
            "mixer_positivity": "softplus",
            "grad_clip": 0.5,
            "grad_clip_by": "norm",
        },
        {
            "mixer_positivity": "relu",
            "scale_inputs": False,
            "scale_rewards": False,
            "mixer": "qmix",
        },
        {
            "mixer": "vdn",
            "weighting": "central",
            "recurrent": False,
            "batch_mode": "complete_episodes",
        },
        {
            "explorer": "boltzmann",
            "epsilon": WQMIXConfig().epsilon,
            "temperature": 0.5,
            "grad_clip_by": "value",
            "grad_clip": 0.01,
        },
    ],
)
def test_other_options_learn_too(build, options):
    algorithm = build(quick(WQMIXConfig, Cue, gamma=0.5, **{"alpha": 0.1} | options))
    train(algorithm, 2000)
    assert greedy_return(algorithm) == 4


class Large(Cue):
    seen, length = box(3, high=255), 2

    def observe(self, agent):
        return 155 + 100 * super().observe(agent)

    def state(self):
        return self.rng.uniform(0, 255, 20)

    def pay(self, actions):
        return {agent: 200 * reward for agent, reward in super().pay(actions).items()}


@pytest.mark.parametrize("config_class", [QMIXConfig, WQMIXConfig])
def test_large_states_and_rewards_need_no_settings(build, config_class):
    algorithm = build(config_class().environment(Large).debugging(seed=0))
    train(algorithm, 3000)
    assert greedy_return(algorithm) == 400


def one_update_each_iteration(**options):
    return quick(
        WQMIXConfig,
        Cue,
        alpha=0.1,
        num_steps_sampled_before_learning_starts=0,
        env_steps_per_update=200,
        optimizer="adam",
        average_over_updates=1,
        min_sample_timesteps_per_iteration=200,
        **options,
    )


def test_an_update_moves_all_that_learns_and_hard_targets_wait_for_their_copy(build):
    algorithm = build(one_update_each_iteration(target_network_update_freq=400))
    before = algorithm.get_weights()[TEAM]
    assert algorithm.train()["learners"]["__all_modules__"]["num_grad_updates_lifetime"] == 1
    after = algorithm.get_weights()[TEAM]
    for name in before:
        if name.startswith(("online.", "central", "target")):
            assert np.array_equal(before[name], after[name]) == name.startswith("target"), name
    algorithm.train()
    copied = algorithm.get_weights()[TEAM]
    for name in (name for name in copied if name.startswith("target")):
        np.testing.assert_array_equal(copied[name], copied[name.replace("target", "central")])


def test_soft_targets_go_tau_of_the_way_and_lr_follows_its_schedule(build):
    config = one_update_each_iteration(tau=0.25, lr=[[0, 0.01], [400, 0]], weight_decay=0)
    config.training(adam_epsilon=1e-12)
    algorithm = build(config)
    name = "agents.0.output.weight"
    before = algorithm.get_weights()[TEAM]
    assert algorithm.train()["learners"][TEAM]["default_optimizer_learning_rate"] == 0.005
    after = algorithm.get_weights()[TEAM]
    moved = after[f"central.{name}"] - before[f"central.{name}"]
    # Adam's first step has the size of the learning rate.
    np.testing.assert_allclose(abs(moved), 0.005, rtol=0.01)
    np.testing.assert_allclose(
        after[f"target.{name}"] - before[f"target.{name}"], moved / 4, atol=1e-6
    )


def test_weight_decay_follows_its_schedule_and_shrinks_only_the_matrices_that_learn(build):
    found = []
    for decay in (0, [[0, 1], [400, 0]]):
        algorithm = build(one_update_each_iteration(lr=0.1, weight_decay=decay))
        before = algorithm.get_weights()[TEAM]
        algorithm.train()
        found.append(algorithm.get_weights()[TEAM])
    for name in (name for name in before if name.startswith(("online.", "central"))):
        lost = before[name] * (1 - np.exp(-0.1 * 0.5)) * (before[name].ndim > 1)
        np.testing.assert_allclose(found[0][name] - found[1][name], lost, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("envs", [1, 25])
def test_the_pace_of_updates_follows_its_schedule(build, envs):
    config = quick(VDNConfig, Toy, num_envs_per_env_runner=envs)
    config.training(env_steps_per_update=[[0, 10], [495, 10], [496, 100]])
    counts = build(config).train()["learners"]["__all_modules__"]
    assert counts["num_grad_updates_lifetime"] == (500 - 100) // 10 + (1000 - 500) // 100


@pytest.mark.parametrize(("time_limit", "tau"), [(5, 0.25), (100, 0.25), (200, 0.05)])
def test_targets_are_slower_where_the_horizon_is_long(build, time_limit, tau):
    config = quick(VDNConfig, Toy, {"length": time_limit, "truncates": True})
    config.env_runners(num_envs_per_env_runner=1, rollout_fragment_length=200)
    config.training(env_steps_per_update=200, num_steps_sampled_before_learning_starts=0)
    algorithm = build(config.reporting(min_sample_timesteps_per_iteration=200))
    algorithm.train()
    weights = algorithm.get_weights()[TEAM]
    online, target = (weights[f"{side}.agents.0.output.bias"] for side in ("online", "target"))
    np.testing.assert_allclose(target / online, tau, rtol=1e-4)


class Stingy(Toy):
    length = 10

    def pay(self, actions):
        return {"a": float(self.t in self.paid_steps)}


@pytest.mark.parametrize(("paid_steps", "floor"), [((), 0.3), ((3,), 0.2), (range(10), 0.05)])
def test_epsilon_stays_higher_while_rewards_are_few(build, tmp_path, paid_steps, floor):
    config = quick(VDNConfig, Stingy, {"paid_steps": paid_steps}, epsilon="auto")
    config.training(num_steps_sampled_before_learning_starts=10**6)
    config.env_runners(num_envs_per_env_runner=10).reporting(min_sample_timesteps_per_iteration=300)
    first, second = build(config), build(config)
    first.train()
    second.restore_from_path(first.save_to_path(tmp_path))
    assert second.train()["env_runners"]["epsilon"] == pytest.approx(1 - 0.03 * (1 - floor))


class Poisoned(Toy):
    length, bad = 9, None

    def observe(self, agent):
        return np.float32([np.nan if (self.bad, agent, self.t) == ("observation", "b", 3) else 0])

    def pay(self, actions):
        return {"a": 1, "b": np.inf if (self.bad, self.t) == ("reward", 2) else 0}


@pytest.mark.parametrize("bad", ["observation", "reward"])
def test_a_nan_is_named_before_any_weight_changes(build, bad):
    algorithm = build(quick(QMIXConfig, Poisoned, {"bad": bad}))
    before = algorithm.get_weights()
    with pytest.raises(EnvError, match=f"{bad} of agent 'b' at step 3"):
        algorithm.train()
    assert_same_weights(before, algorithm.get_weights())


def test_clip_rewards_changes_what_is_learnt_but_not_what_is_reported(build):
    algorithm = build(quick(VDNConfig, Constant, gamma=0, clip_rewards=0.5))
    assert train(algorithm, 2000)["env_runners"]["episode_return_mean"] == 5
    assert algorithm.get_policy().joint_q(Constant().reset()[0]).item() == pytest.approx(
        0.75, abs=0.03
    )


def test_a_batch_in_pieces_gives_the_gradient_of_the_whole(build):
    algorithm = build(quick(WQMIXConfig, Cue))
    algorithm.train()
    learner, batch = algorithm.learner_group._learner, algorithm.experience.batches(START)[TEAM]
    found = []
    rows = len(batch.sequences.present)
    for piece_rows in (rows, rows // 5):
        learner.trainer.teams[TEAM].gradient.piece_rows = piece_rows
        results = learner.trainer.teams[TEAM].gradient.compute(batch).values
        gradients = [p.grad.flatten() for p in learner.module[TEAM].parameters() if p.requires_grad]
        found.append(np.concatenate([results, *gradients]))
    assert len(list(batch.pieces(piece_rows))) >= 5
    np.testing.assert_allclose(*found, atol=1e-5)


class Rare(Toy):
    """One episode in twenty shows a cue, and then pays for naming it."""

    seen = box(4)

    def begin(self):
        self.cue = self.rng.integers(3) if self.rng.random() < 0.05 else 3

    def observe(self, agent):
        return np.eye(4, dtype=np.float32)[self.cue]

    def pay(self, actions):
        return {agent: float(action == self.cue) for agent, action in actions.items()}


def test_prioritised_replay_dwells_on_what_is_not_yet_learnt(build):
    replay = {"type": "PrioritizedEpisodeReplayBuffer", "alpha": 1}
    algorithm = build(
        quick(VDNConfig, Rare, replay_buffer_config=replay, epsilon=1, env_steps_per_update=10)
    )
    train(algorithm, 3000)
    for cue in range(3):
        assert algorithm.get_policy().act(dict.fromkeys("ab", np.eye(4)[cue]))[0]["a"] == cue
    errors = algorithm.experience.samplers[TEAM].get_state()["errors"]
    stored = algorithm.experience.replays[TEAM].take(np.arange(len(errors)))
    is_cued, is_drawn = stored.observations[::2, 0, 3] == 0, errors < errors.max()
    assert errors[is_cued & is_drawn].mean() > 3 * np.median(errors[~is_cued & is_drawn])


def test_log_gradients_and_disable_env_checking_take_effect(build):
    for logs in (True, False):
        results = build(quick(VDNConfig, Toy, log_gradients=logs)).train()["learners"][TEAM]
        assert ("gradients_default_optimizer_global_norm" in results) == logs
    algorithm = build(quick(QMIXConfig, Poisoned, {"bad": "reward"}, disable_env_checking=True))
    before = algorithm.get_weights()
    with pytest.raises(EnvError, match=r"rewards hold a number that is NaN.*disable_env_checking"):
        algorithm.train()
    assert_same_weights(before, algorithm.get_weights())
