"""The user's own connectors and networks."""

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    MultiAgentObservationPreprocessor,
)
from ray.rllib.examples.envs.classes.multi_agent.two_step_game import TwoStepGameWithGroupedAgents
from toys import (
    Cue,
    Recall,
    greedy_return,
    play,
    quick,
    train,
)

from rllib_vdn_qmix import (
    AgentNetwork,
    Mixer,
    QMIXConfig,
    TeamPolicy,
)


class Faint(Cue):
    """Too faint for the networks' own scaling, which never magnifies."""

    def observe(self, agent):
        return 1e-4 * super().observe(agent)


class FirstSight(MultiAgentObservationPreprocessor):
    """Shows each agent its first observation all episode long, and so needs the episode."""

    def preprocess(self, observations, episode):
        return episode.custom_data.setdefault("first", observations)


@pytest.mark.parametrize(
    ("env", "connector", "options", "best"),
    [
        (
            Faint,
            lambda *_: [FlattenObservations(multi_agent=True), MeanStdFilter(multi_agent=True)],
            {"gamma": 0.5},
            4,
        ),
        (Recall, lambda *_: FirstSight(), {"recurrent": False, "observe_last_action": False}, 1),
        (
            TwoStepGameWithGroupedAgents,
            lambda *_: FlattenObservations(multi_agent=True),
            {"epsilon": 1, "td_lambda": 0},
            8,
        ),
    ],
    ids=["filter", "preprocessor", "grouped"],
)
def test_connectors_take_effect_in_training_and_from_a_checkpoint(
    build, tmp_path, env, connector, options, best
):
    algorithm = build(
        quick(QMIXConfig, env, **options).env_runners(env_to_module_connector=connector)
    )
    train(algorithm, 4000)
    policy = TeamPolicy.from_checkpoint(algorithm.save_to_path(tmp_path))
    assert (
        [play(policy, env({}), seed)[0] for seed in range(9)]
        == [greedy_return(algorithm)] * 9
        == [best] * 9
    )


def test_own_mixer_network_and_encoder_learn_and_survive_a_checkpoint(build, tmp_path):
    class Weighted(Mixer):
        def __init__(self, dims, options):
            super().__init__(dims, options)
            self.weights = torch.nn.Linear(dims.state_size, dims.num_agents)

        def forward(self, inputs):
            return (inputs.values * self.weights(inputs.state).exp()).sum(1)

    class Elman(AgentNetwork):
        def __init__(self, dims, options):
            super().__init__(dims, options)
            self.cell = torch.nn.RNNCell(dims.observation.size + dims.tag_size, options.memory_size)
            self.head = torch.nn.Linear(options.memory_size, dims.num_actions)

        def forward(self, observations, tags, memory):
            memory = self.cell(torch.cat([observations, tags], 1), memory)
            return self.head(memory), memory

    for own in [
        {"mixer": Weighted, "agent_network": Elman},
        {"encoder": lambda shape: torch.nn.Linear(shape[0], 9)},
    ]:
        algorithm = build(quick(QMIXConfig, Recall, {"length": 2}, **own))
        train(algorithm, 3000)
        path, seen = algorithm.save_to_path(tmp_path), Recall().reset(seed=0)[0]
        assert greedy_return(Algorithm.from_checkpoint(path)) == 1
        np.testing.assert_array_equal(
            TeamPolicy.from_checkpoint(path).joint_q(seen), algorithm.get_policy().joint_q(seen)
        )
