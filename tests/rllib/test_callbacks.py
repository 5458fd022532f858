"""RLlib's callbacks, and the episodes and envs that they are handed."""

import gymnasium
import numpy as np
import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from toys import (
    Cue,
    Toy,
    make_runner,
    quick,
)

from rllib_vdn_qmix import (
    IndependentQConfig,
    VDNConfig,
)


class Watcher(RLlibCallback):
    def on_algorithm_init(self, *, algorithm, **_):
        algorithm.first_policy = algorithm.get_policy()

    def on_environment_created(self, *, env, **_):
        for each in env.envs:
            each.length = 5

    def on_episode_start(self, *, episode, **_):
        episode.custom_data["zeros"] = 0

    def on_episode_step(self, *, episode, **_):
        episode.custom_data["zeros"] += episode.get_actions(-1)["a"] == 0

    def on_episode_end(self, *, episode, env, env_index, metrics_logger, **_):
        assert isinstance(episode, MultiAgentEpisode)
        assert (episode.is_done, len(episode)) == (True, env.envs[env_index].t)
        metrics_logger.log_value("my_return", episode.get_return(), reduce="mean")
        metrics_logger.log_value("zeros", episode.custom_data["zeros"], reduce="sum")

    def on_sample_end(self, *, samples, metrics_logger, **_):
        metrics_logger.log_value("sampled", len(samples), reduce="sum")

    def on_train_result(self, *, result, **_):
        result["seen_by_callback"] = result["env_runners"]["episode_return_mean"]


def test_callbacks_get_real_episodes_and_log_custom_metrics(build):
    config = quick(VDNConfig, Toy, metrics_num_episodes_for_smoothing=200).callbacks(Watcher)
    algorithm = build(config)
    result = algorithm.train()
    found = result["env_runners"]
    assert found["my_return"] == pytest.approx(result["seen_by_callback"])
    assert found["zeros"] == pytest.approx(found["agent_episode_returns_mean"]["a"] * 2 * 200)
    assert (found["sampled"], algorithm.first_policy) == (200, algorithm.get_policy())
    assert algorithm.evaluate()["env_runners"]["my_return"] == 5


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (
            "vdn_qmix/predator_prey-v0",
            {"size": 4, "num_predators": 4, "num_prey": 3, "max_cycles": 30},
        ),
        ("classic/tictactoe-v3", {}),
        ("mpe/simple_spread-v4", {"max_cycles": 1005, "N": 2}),
    ],
)
def test_episode_objects_follow_deaths_turns_and_cuts(env, options):
    returns = []

    def note(*, episode, prev_episode_chunks, **_):
        returns.append(
            sum(e.get_return(include_hanging_rewards=True) for e in [episode, *prev_episode_chunks])
        )

    config = quick(IndependentQConfig, env, options, num_envs_per_env_runner=1).callbacks(
        on_episode_end=note
    )
    config.env_runners(env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True))
    rollout = make_runner(config).play(num_episodes=1 if "mpe" in env else 10, random_actions=True)
    np.testing.assert_allclose(
        returns, [outcome.returns.sum() for outcome in rollout.outcomes], atol=1e-6
    )


def test_without_hooks_no_episode_object_is_made(monkeypatch):
    runner = make_runner(quick(VDNConfig, Toy).callbacks(on_train_result=print))
    monkeypatch.setattr(MultiAgentEpisode, "__init__", None)
    assert runner.play(num_episodes=9).steps == 9


@pytest.mark.parametrize(
    ("env", "options", "copies"),
    [
        (
            "vdn_qmix/predator_prey-v0",
            {"size": 4, "num_predators": 4, "num_prey": 3, "max_cycles": 30},
            3,
        ),
        ("classic/tictactoe-v3", {}, 3),
        (Cue, {"length": 1003}, 1),
        ("vmas/navigation", {"max_steps": 9, "n_agents": 2}, 3),
    ],
)
def test_on_sample_end_gets_every_sampled_step_once(env, options, copies):
    chunks = []
    config = quick(IndependentQConfig, env, options, num_envs_per_env_runner=copies)
    runner = make_runner(
        config.callbacks(on_sample_end=lambda *, samples, **_: chunks.extend(samples))
    )
    rollouts = []
    for steps in [1, 7, 20, 1000 if env is Cue else 90, 2]:
        before = len(chunks)
        rollouts.append(runner.collect(steps=steps, runners=1)[0])
        assert sum(map(len, chunks[before:])) == rollouts[-1].steps
    ended = [outcome for rollout in rollouts for outcome in rollout.outcomes]
    assert sum(chunk.is_done for chunk in chunks) == len(ended) > 0
    assert sum(chunk.get_return() for chunk in chunks) == pytest.approx(
        sum(outcome.returns.sum() for outcome in ended + rollouts[-1].unfinished), abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("remote", [0, 1])
def test_a_custom_evaluation_gets_episodes_and_rllibs_own_makes_none(build, remote, monkeypatch):
    lengths = []

    def custom(algorithm, group):
        (episodes,) = group.foreach_env_runner(
            lambda runner: runner.sample(num_episodes=3), local_env_runner=not remote
        )
        assert all(type(e) is MultiAgentEpisode and e.is_done for e in episodes)
        lengths.extend(map(len, episodes))
        return {"episodes": 3}, sum(lengths), 2 * sum(lengths)

    config = quick(VDNConfig, Cue, {"length": 1002}, evaluation_num_env_runners=remote)
    algorithm = build(config.evaluation(custom_evaluation_function=custom))
    algorithm.evaluate()
    assert lengths == [1002] * 3

    algorithm = build(quick(VDNConfig, Cue))
    first, second = (algorithm.env_runner.sample(num_timesteps=75) for _ in range(2))
    assert [len(e) for e in first + second] == [3] * 25 + [1] * 25 + [2] * 25
    monkeypatch.setattr(MultiAgentEpisode, "__init__", None)
    algorithm.train()
    assert algorithm.evaluate()["env_runners"]["episode_len_mean"] == 4


def test_the_envs_take_calls_as_a_gymnasium_vector_env_does():
    class Tasks(Toy):
        def set_task(self, length, *, truncates):
            self.length, self.truncates = length, truncates
            return length

    class Wrapper(gymnasium.Wrapper):
        pass

    runner = make_runner(quick(VDNConfig, lambda _: Wrapper(Tasks()), num_envs_per_env_runner=2))
    assert runner.env.call("set_task", 2, truncates=True) == (2, 2)
    runner.env.set_attr("length", [3, 5])
    assert runner.env.get_attr("length") == (3, 5)
    assert [outcome.length for outcome in runner.play(num_episodes=2).outcomes] == [3, 5]
    with pytest.raises(ValueError, match="3 values for 2 envs"):
        runner.env.set_attr("length", [1, 2, 3])
    with pytest.raises(AttributeError, match="set_tusk"):
        runner.env.call("set_tusk")
