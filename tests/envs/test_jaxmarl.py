"""JaxMARL's games and wrappers. Each one that is stepped takes seconds to compile."""

import pytest
from toys import make_runner, quick

from rllib_vdn_qmix import EnvError, VDNConfig, check_env


def played(env, env_config=None, episodes=16, **options):
    config = quick(VDNConfig, env, env_config, num_envs_per_env_runner=16, **options)
    runner = make_runner(config)
    return runner, runner.play(num_episodes=episodes, random_actions=True)


@pytest.mark.slow
def test_hanabi_has_its_masks_and_counts_each_point_once():
    small = {"num_colors": 1, "hand_size": 2, "max_life_tokens": 5}
    _, rollout = played("jaxmarl/hanabi", small)
    stored = rollout.sequences["default_policy"]
    may_only_wait = stored.action_mask[stored.is_step].sum(2) == 1
    assert (may_only_wait & stored.action_mask[stored.is_step][..., -1]).sum(1).tolist() == [
        1
    ] * rollout.steps
    assert stored.rewards.sum(1).max() == 1
    assert all(outcome.terminated for outcome in rollout.outcomes)


@pytest.mark.slow
def test_overcookeds_shaped_reward_fades_and_is_never_reported():
    runner, rollout = played(
        "jaxmarl/overcooked",
        {"layout": "coord_ring", "max_steps": 40, "random_reset": True},
        shaped_reward_weight=[[0, 0.5], [1000, 0]],
    )
    assert runner.plan.info.observation_spaces["agent_0"].shape == (5, 5, 26)
    assert not any(outcome.terminated for outcome in rollout.outcomes)
    # A soup pays the team 20, and the hints pay an agent 3 or 5.
    rewards = rollout.sequences["default_policy"].rewards
    assert {1.5} <= set((rewards % 10).ravel()) <= {0, 1.5, 2.5}
    assert {o.returns.sum() for o in rollout.outcomes} <= {0, 20, 40}
    runner.progress = runner.progress._replace(env_steps=1000)
    later = runner.play(num_episodes=16, random_actions=True).sequences["default_policy"]
    assert set(later.rewards.sum(1)) <= {0, 20, 40}


def test_a_weight_for_shaped_rewards_that_do_not_exist_is_refused():
    with pytest.raises(EnvError, match="gives no shaped rewards"):
        check_env(quick(VDNConfig, "vdn_qmix/two_step-v0", shaped_reward_weight=1))


def test_wrappers_and_subclasses_are_stepped_and_keep_the_last_observation():
    import jax
    from jaxmarl.environments import SwitchRiddle
    from jaxmarl.wrappers.baselines import LogWrapper

    class Timed(SwitchRiddle):
        def get_obs(self, state):
            return {agent: jax.numpy.array([state.step]) for agent in self.agents}

        def get_avail_actions(self, state):  # Nobody may speak before the last step.
            return dict.fromkeys(self.agents, jax.numpy.array([1, 1, state.step == 5]))

        def step(self, key, state, actions):
            seen, state, rewards, *rest = super().step(key, state, actions)
            return seen, state, {agent: 2 * r for agent, r in rewards.items()}, *rest

    class Tripled:
        def __init__(self, env):
            self.env, self.reset = env, env.reset
            self.agents, self.action_space = env.agents, env.action_space

        def step(self, key, state, actions):
            seen, state, rewards, *rest = self.env.step(key, state, actions)
            return seen, state, {agent: 3 * r for agent, r in rewards.items()}, *rest

    _, rollout = played(lambda _: Tripled(LogWrapper(Timed())))
    endings = {(o.length, abs(o.returns.sum()), o.terminated) for o in rollout.outcomes}
    assert endings == {(6, 6, True), (6, 0, False)}
    stored = rollout.sequences["default_policy"]
    assert set(stored.observations[stored.last_rows].ravel()) == {0, 6}


def test_coin_game_and_storm_end_only_when_time_is_up():
    import jaxmarl

    from rllib_vdn_qmix.envs.simulators.jaxmarl_rules import ending

    for name in ("coin_game", "storm_2p"):
        assert ending(jaxmarl.make(name), None, None, None) == (True, {})


def test_an_env_that_lists_its_agents_values_gets_its_actions_listed():
    from jaxmarl.environments import MultiAgentEnv, State, spaces

    class Listed(MultiAgentEnv):
        """As storm_2p: Dict observations and rewards in tuples, and no flags but one."""

        def __init__(self):
            self.agents, self.action_spaces = [0, 1], dict.fromkeys([0, 1], spaces.Discrete(3))

        def reset(self, key):
            return ({"grid": 1.0, "bag": 2.0}, {"grid": 3.0, "bag": 4.0}), State(False, 0)

        def step_env(self, key, state, actions):
            first, second = actions
            return *self.reset(key), (first, 10 * second), {"__all__": state.step == 0}, {}

    stored = played(lambda _: Listed())[1].sequences["default_policy"]
    assert (stored.observations[stored.is_step] == [[2, 1], [4, 3]]).all()
    assert (stored.rewards == stored.actions * [1, 10])[stored.is_step].all()
