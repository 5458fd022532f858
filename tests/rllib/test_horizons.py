"""Values across the cuts of a sequence and across time limits."""

import numpy as np
import pytest
from gymnasium import spaces
from toys import Cue, Toy, box, greedy_return, make_runner, quick, train

from rllib_vdn_qmix import QMIXConfig, WQMIXConfig
from rllib_vdn_qmix.core.objectives import make_objective
from rllib_vdn_qmix.core.options import ModelOptions

TEAM = "default_policy"


def test_a_cut_bootstraps_from_the_inputs_that_the_next_sequence_is_trained_on():
    config = quick(QMIXConfig, Cue, {"length": 7, "truncates": True}, max_seq_len=3)
    runner = make_runner(config)
    sequences = runner.play(num_episodes=1, random_actions=True).sequences[TEAM]
    assert sequences.episode_step.tolist() == [0, 1, 2, 3, 3, 4, 5, 6, 6, 6]
    # Other weights than those that recorded the memory, so the stored memory is stale.
    model = make_objective(runner.plan.dims(TEAM), runner.settings.part(ModelOptions))
    values = model.tensors(sequences).values(model.online.agents).detach()
    cut_rows = sequences.last_rows[:-1]
    np.testing.assert_allclose(values[cut_rows], values[cut_rows + 1], atol=1e-6)


class ConstantReward(Toy):
    """Pays 1 in each of 10 steps, and shows nothing but a constant."""

    length = 10
    moves = spaces.Discrete(1)

    def pay(self, actions):
        return {"a": 1}


def test_the_mixer_learns_the_remaining_return_across_cuts_without_agent_memory(build):
    options = {"gamma": 1, "recurrent": False, "max_seq_len": 2, "env_steps_per_update": 5}
    algorithm = build(quick(QMIXConfig, ConstantReward, observe_last_action=False, **options))
    train(algorithm, 2000)
    policy = algorithm.get_policy()
    observations = ConstantReward().reset()[0]
    memory = None
    values = []
    for _ in range(ConstantReward.length):
        values.append(policy.joint_q(observations, memory).item())
        memory = policy.act(observations, memory)[1]
    np.testing.assert_allclose(values, np.arange(10, 0, -1), atol=0.5)


class Investment(Toy):
    """Agent a's action 1 costs 1 and pays 2 in the next step. Episodes are truncated after 3."""

    length = 3
    truncates = True
    moves = spaces.Discrete(2)
    seen = box(1)

    def begin(self):
        self.has_invested = False

    def observe(self, agent):
        return np.float32([self.has_invested])

    def pay(self, actions):
        reward = 2.0 * self.has_invested - actions["a"]
        self.has_invested = bool(actions["a"])
        return {"a": reward}


@pytest.mark.parametrize(("truncation", "episode_return"), [("bootstrap", 1), ("average", 2)])
def test_only_bootstrapping_invests_in_the_last_step(build, truncation, episode_return):
    config = WQMIXConfig().environment(Investment).training(truncation=truncation)
    algorithm = build(config.debugging(seed=0).evaluation(evaluation_duration=1))
    train(algorithm, 4000)
    assert greedy_return(algorithm) == episode_return


def test_bootstrapped_values_converge_to_those_of_the_continuing_task(build):
    options = {"gamma": 0.8, "truncation": "bootstrap", "epsilon": 1, "td_lambda": 0}
    options |= {"recurrent": False, "observe_last_action": False, "env_steps_per_update": 5}
    algorithm = build(quick(QMIXConfig, Investment, **options))
    train(algorithm, 3000)
    # Investing for ever is worth -1 + 0.8 / (1 - 0.8); random play, which sets the anchor, less.
    table = algorithm.get_policy().joint_q(Investment().reset()[0])
    np.testing.assert_allclose(table[:, 0], [0.8 * 3, 3], atol=0.15)
