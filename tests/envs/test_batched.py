"""Natively batched simulators."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from ray.rllib.connectors.env_to_module import MeanStdFilter
from toys import box, greedy_return, make_runner, quick, train

from rllib_vdn_qmix import BatchedEnv, BatchedStep, EnvError, QMIXConfig

TEAM = "default_policy"


class Cues(BatchedEnv):
    """Name the cue, for 2 to 4 steps. The second agent is there for the first two only."""

    possible_agents = ("a", "b")
    observation_spaces = dict.fromkeys("ab", box(3))
    action_spaces = dict.fromkeys("ab", spaces.Discrete(4))

    def __init__(self, config):
        self.num_envs = config.get("fixed", config.num_envs)
        self.seeds, self.t = np.zeros((2, self.num_envs), int)

    def reset(self, envs, seeds):
        self.seeds[envs], self.t[envs] = seeds, 0
        return self.shown()

    def step(self, actions):
        assert all((chosen != 3).all() for chosen in actions.values())
        cue, length = (self.seeds // 3 + self.t) % 3, 2 + self.seeds % 3
        rewards = {
            "a": (actions["a"] == cue) / length,
            "b": (actions["b"] == cue) * (self.t < 2) / 2,
        }
        self.t += 1
        return self.shown(rewards=rewards, terminated=self.t >= length, metrics={"steps": self.t})

    def shown(self, **more):
        cues = np.eye(3, dtype=np.float32)[(self.seeds // 3 + self.t) % 3]
        masks = dict.fromkeys("ab", np.tile([1, 1, 1, 0], (self.num_envs, 1)))
        return BatchedStep(
            observations={"a": cues, "b": cues},
            present={"b": self.t < 2},
            action_masks=masks,
            state=self.t[:, None],
            **more,
        )


@pytest.mark.parametrize("connector", [None, lambda *_: MeanStdFilter(multi_agent=True)])
def test_a_batched_env_is_learnt(build, connector):
    algorithm = build(
        quick(QMIXConfig, Cues, gamma=0.5).env_runners(env_to_module_connector=connector)
    )
    results = train(algorithm, 2000)["env_runners"]
    assert results["steps_mean"] == results["episode_len_mean"]
    assert greedy_return(algorithm) == pytest.approx(2)


def test_a_simulator_brings_its_own_size_unless_another_is_asked_for():
    assert make_runner(quick(QMIXConfig, Cues, {"fixed": 5})).num_envs == 5
    with pytest.raises(EnvError, match="is 6, but the simulator has 5"):
        make_runner(quick(QMIXConfig, Cues, {"fixed": 5}, num_envs_per_env_runner=6))


def first_episodes(env_id, options):
    runner = make_runner(
        quick(QMIXConfig, env_id, options, num_envs_per_env_runner=2, max_seq_len=999)
    )
    rollout = runner.play(num_episodes=2, random_actions=True)
    return rollout, runner.sampler._seeds, runner.env.envs[0]


def test_vmas_is_stored_as_it_plays():
    import vmas

    rollout, seeds, _ = first_episodes("vmas/simple_spread", {"max_steps": 6})
    stored = rollout.sequences[TEAM]
    env = vmas.make_env("simple_spread", 2, continuous_actions=False, max_steps=6)
    observations = env.reset(seed=int(seeds[0]))
    for t in range(7):
        np.testing.assert_array_equal(stored.observations[[t, 7 + t]], torch.stack(observations, 1))
        if t < 6:
            observations, rewards, *_ = env.step(
                list(torch.tensor(stored.actions[[t, 7 + t]]).long().T)
            )
            np.testing.assert_allclose(stored.rewards[[t, 7 + t]], torch.stack(rewards, 1))
    assert stored.present.all()
    assert make_runner(quick(QMIXConfig, lambda _: env)).play(num_episodes=3).steps == 18


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MPE_simple_spread_v3", {}),
        pytest.param("HeuristicEnemySMAX", {"map_name": "3m"}, marks=pytest.mark.slow),
    ],
)
def test_jaxmarl_is_stored_as_it_plays(name, options):
    import jax

    rollout, seeds, adapter = first_episodes(f"jaxmarl/{name}", options)
    stored, env, is_smax = rollout.sequences[TEAM].take(np.arange(1)), adapter.env, bool(options)
    starts = [jax.random.split(jax.random.PRNGKey(seed)) for seed in seeds]
    resets = [(key, *env.reset(use)) for key, use in starts]
    key, seen, state = min(
        resets, key=lambda r: abs(r[1][env.agents[0]] - stored.observations[0, 0]).sum()
    )
    for t in range(stored.env_steps()):
        for index in np.flatnonzero(stored.present[t]):
            np.testing.assert_allclose(
                stored.observations[t, index], seen[env.agents[index]], atol=1e-4
            )
        if is_smax:
            np.testing.assert_allclose(stored.state[t], seen["world_state"], atol=1e-4)
            np.testing.assert_array_equal(stored.present[t], state.state.unit_alive[:3])
            np.testing.assert_array_equal(
                stored.action_mask[t], list(env.get_avail_actions(state).values())
            )
        key, use = jax.random.split(key)
        actions = np.where(stored.present[t], stored.actions[t], stored.action_mask[t].argmax(1))
        seen, state, rewards, dones, _ = env.step_env(
            use, state, dict(zip(env.agents, actions, strict=True))
        )
        paid = np.array([rewards[agent] for agent in env.agents]) / (3 if is_smax else 1)
        np.testing.assert_allclose(stored.rewards[t], paid, atol=1e-4)
    assert dones["__all__"]
    if is_smax:
        allies, enemies = adapter.entities["observation"]
        # Nobody can attack an enemy whose slot is empty.
        slots = stored.observations[..., :-10].reshape(*stored.present.shape, -1, enemies["size"])
        attacks = stored.action_mask[..., enemies["first_action"] :] & stored.present[..., None]
        assert attacks.any()
        assert slots[:, :, allies["count"] :][attacks].any(1).all()
    assert stored.present[-1].any() != is_smax
    assert rollout.outcomes[0].infos == ({"battle_won": 0} if is_smax else {})


def test_a_mask_that_is_left_out_allows_every_action():
    class Forgetful(Cues):
        def shown(self, **more):
            step = super().shown(**more)
            return BatchedStep(**vars(step) | {"action_masks": {}}) if more else step

    envs = make_runner(quick(QMIXConfig, Forgetful, num_envs_per_env_runner=2)).env
    envs.reset(np.arange(2), np.arange(2))
    assert not envs.action_mask[..., 3].any()
    envs.step(np.arange(2), np.zeros((2, 2), int), {})
    assert envs.action_mask.all()
