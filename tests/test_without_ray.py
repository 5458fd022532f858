"""Training and serving need no Ray, and the import registers everything in either order."""

import numpy as np
import pytest
import torch
from ray.rllib.connectors.env_to_module import MeanStdFilter
from toys import CONFIGS, Recall, assert_same_weights, play, quick, run_python

from rllib_vdn_qmix import CheckpointError, Mixer, QMIXConfig, Team, VDNConfig
from rllib_vdn_qmix.core.explorers import make_explorer
from rllib_vdn_qmix.core.objectives import make_objective
from rllib_vdn_qmix.core.options import ModelOptions
from rllib_vdn_qmix.core.weights import get_weights, set_weights
from rllib_vdn_qmix.envs.failures import Failures
from rllib_vdn_qmix.envs.registry import find_creator, make_envs
from rllib_vdn_qmix.training.experience import Experience
from rllib_vdn_qmix.training.plan import DEFAULT_TEAM, make_plan
from rllib_vdn_qmix.training.sampler import Behaviour, Sampler
from rllib_vdn_qmix.training.trainer import Trainer

GAME = "vdn_qmix/two_step-v0"


@pytest.mark.parametrize("config_class", CONFIGS)
def test_the_training_layer_alone_gives_the_weights_of_the_algorithm(build, tmp_path, config_class):
    config = quick(config_class, GAME, min_sample_timesteps_per_iteration=500)
    algorithm = build(config)
    settings = config.resolve_settings(algorithm.blueprint.plan)
    create = find_creator(GAME)

    envs = make_envs(
        lambda _: create({}),
        num_envs=25,
        with_state=True,
        mask_key="action_mask",
        failures=Failures(),
    )
    plan = algorithm.blueprint.plan
    assert make_plan(settings, envs).teams == plan.teams
    envs.info = plan.info
    model = make_objective(plan.dims(DEFAULT_TEAM), settings.part(ModelOptions))
    set_weights(model, algorithm.get_weights()[DEFAULT_TEAM])
    models = {DEFAULT_TEAM: model}
    sampler = Sampler(envs, plan, models, settings, rng=np.random.default_rng(settings.seed))
    experience, trainer = Experience(settings, plan), Trainer(models, settings)
    while experience.progress.env_steps < 500:
        behaviour = Behaviour(make_explorer(settings), experience.progress, pace=1)
        experience.add([sampler.play_steps(250, behaviour)])
        for work in experience.rounds():
            experience.record_errors(work, trainer.learn(work))

    algorithm.train()
    assert_same_weights(algorithm.get_weights(), {DEFAULT_TEAM: get_weights(model)})
    served = Team.from_checkpoint(algorithm.save_to_path(tmp_path))
    assert_same_weights(algorithm.get_weights(), {DEFAULT_TEAM: get_weights(served.model)})


SERVE_THEN_TUNE = """
    import sys
    from rllib_vdn_qmix.cli.app import app

    assert not {"numpy", "ray", "torch"} & sys.modules.keys()
    from rllib_vdn_qmix import Team

    team = Team.from_checkpoint(sys.argv[1])
    memory = team.act({"a": [0, 0, 1], "b": [0, 1, 0]})[1]
    blank = dict.fromkeys("ab", [0, 0, 0])
    print(team.act(blank, memory)[0], round(team.joint_q(blank, memory)[2, 1]))
    assert not {"pettingzoo", "ray"} & sys.modules.keys()

    import pettingzoo
    from ray.tune.registry import get_trainable_cls

    print(get_trainable_cls("WQMIX").__name__, pettingzoo.make("parallel", "vdn_qmix/matrix-v0"))
"""


def test_a_team_with_a_scripts_mixer_is_served_without_ray_which_may_come_later(build, tmp_path):
    class Doubled(Mixer):
        def forward(self, inputs):
            return torch.sum(2 * inputs.values, 1)

    algorithm = build(quick(QMIXConfig, Recall, {"length": 2}, mixer=Doubled))
    for _ in range(2):
        algorithm.train()
    path = algorithm.save_to_path(tmp_path)
    assert play(Team.from_checkpoint(path, team=DEFAULT_TEAM), Recall({"length": 2}))[0] == 1
    assert run_python(SERVE_THEN_TUNE, path).splitlines() == [
        "{'a': 2, 'b': 1} 1",
        "WQMIX matrix_v0",
    ]


def test_a_team_behind_connectors_points_to_the_policy(build, tmp_path):
    config = quick(VDNConfig, Recall).env_runners(
        env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True)
    )
    with pytest.raises(CheckpointError, match=r"connectors.*TeamPolicy.from_checkpoint"):
        Team.from_checkpoint(build(config).save_to_path(tmp_path))
