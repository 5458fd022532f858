"""Options: what is refused, and what the removed QMIX's spellings become."""

import inspect
import json

import pytest
import yaml
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from toys import CONFIGS, Toy

from rllib_vdn_qmix import (
    AgentNetwork,
    IndependentQConfig,
    QMIXConfig,
    QTRANConfig,
    VDNConfig,
    WQMIXConfig,
)
from rllib_vdn_qmix.training import spellings
from rllib_vdn_qmix.training.settings import OPTIONS
from rllib_vdn_qmix.training.spellings import suggest_option


@pytest.mark.parametrize(
    ("config_class", "options", "message"),
    [
        (QMIXConfig, {"td_lamda": 0.5}, "Did you mean 'td_lambda'"),
        (QMIXConfig, {"num_env_runner": 1}, "Did you mean 'num_env_runners'"),
        (QMIXConfig, {"evaluation_config": {"explor": False}}, "Did you mean 'explore'"),
        (QMIXConfig, {"model": {"lstm_cel_size": 3}}, "Did you mean 'model.lstm_cell_size'"),
        (QMIXConfig, {"mixer": "qmx"}, "Did you mean 'qmix'"),
        (WQMIXConfig, {"weighting": "optimist"}, "Did you mean 'optimistic'"),
        (QMIXConfig, {"td_lambda": 1.5}, r"td_lambda must be a number in \[0, 1\], not 1.5"),
        (QMIXConfig, {"gamma": -1}, r"gamma must be a number in \[0, 1\]"),
        (QMIXConfig, {"lr": -1}, r"lr must be a number in \[0, inf\)"),
        (QMIXConfig, {"lr": float("nan")}, "lr must be"),
        (WQMIXConfig, {"alpha": 0}, r"alpha must be a number in \(0, 1\]"),
        (QMIXConfig, {"epsilon": [[0, 1], [10, 2]]}, "epsilon must be"),
        (QMIXConfig, {"epsilon": [[5, 1], [10, 0]]}, "steps that rise from 0"),
        (QMIXConfig, {"memory_size": 2.5}, "a whole number of at least 1"),
        (QMIXConfig, {"double_q": "no"}, "True or False"),
        (QMIXConfig, {"alpha": 0.5}, "alpha has no effect in QMIX"),
        (QMIXConfig, {"weighting": "central"}, "use WQMIX"),
        (VDNConfig, {"mixing_embed_dim": 8}, "no effect with mixer='vdn'"),
        (VDNConfig, {"team_reward": "own"}, "is for IndependentQ"),
        (IndependentQConfig, {"mixer": "vdn"}, "has no mixer"),
        (WQMIXConfig, {"mixer": None}, "needs a mixer"),
        (QMIXConfig, {"rmsprop_alpha": 0.9}, "unless optimizer='rmsprop'"),
        (QMIXConfig, {"overlap_sampling": True, "num_learners": 1}, "set num_env_runners"),
        (QMIXConfig, {"num_epochs": 3}, "num_epochs=3 cannot be honoured"),
        (QMIXConfig, {"framework": "tf2"}, "'torch'"),
        (
            QMIXConfig,
            {"replay_buffer_config": {"type": "MixInBuffer"}},
            "replay_buffer_config.type",
        ),
        (QMIXConfig, {"replay_buffer_config": {"alpha": 0.5}}, "with replay_sampler='uniform'"),
        (QMIXConfig, {"temperature": 2}, "no effect with explorer='auto'"),
        (QMIXConfig, {"explorer": "boltzmann", "epsilon": 1}, "epsilon has no effect"),
        (QMIXConfig, {"explorer": "boltzman"}, "Did you mean 'boltzmann'"),
        (QMIXConfig, {"attention_heads": 2}, "no effect with mixer='qmix'"),
        (QMIXConfig, {"objective": "qtran"}, "The objective of QMIX is 'td'"),
        (QTRANConfig, {"alpha": 0.5}, "alpha has no effect in QTRAN"),
        (QTRANConfig, {"mixer": None}, "QTRAN needs a mixer"),
        (VDNConfig, {"agent_network": AgentNetwork, "dueling": True}, "dueling.*`reads`"),
        (VDNConfig, {"agent_network": AgentNetwork, "encoder": print}, "encoder has no effect"),
        (QMIXConfig, {"learning_rate": 1}, "Did you mean 'lr'"),
        (QMIXConfig, {"batch_size": 1}, "Did you mean 'train_batch_size'"),
        (QMIXConfig, {"replay_buffer_size": 1}, "Did you mean 'replay_capacity_steps'"),
        (QMIXConfig, {"target_update_interval": 1}, "Did you mean 'target_network_update_freq'"),
        (QMIXConfig, {"t_max": 1}, "Tune's stop="),
        (QMIXConfig, {"exploration_config": {"type": "SoftQ"}}, "exploration_config.type"),
    ],
)
def test_bad_options_are_refused_at_build(build, config_class, options, message):
    with pytest.raises(ValueError, match=message):
        build(config_class().environment(Toy).update_from_dict(options))


def test_other_ways_of_setting_are_checked_too():
    with pytest.raises(ValueError, match="Did you mean 'double_q'"):
        QMIXConfig().training(doubleq=False)
    config = QMIXConfig().environment(Toy)
    config.epsilonn = 0
    with pytest.raises(ValueError, match="Did you mean 'epsilon'"):
        config.build_algo()
    with pytest.raises(ValueError, match="module_to_env_connector"):
        QMIXConfig().env_runners(module_to_env_connector=lambda *_: []).validate()


@pytest.mark.parametrize("config_class", CONFIGS)
def test_a_config_survives_being_a_dict(config_class):
    config = config_class().training(memory_size=7, max_seq_len=9, optimizer="rmsprop", epsilon=0.2)
    config.multi_agent(policies={"p"}).learners(num_learners=2).training(
        train_batch_size_per_learner=5
    )
    for plain in (config.to_dict(), config.to_lasting_dict()):
        again = config_class().update_from_dict(plain)
        again.validate()
        assert again.to_lasting_dict() == config.to_lasting_dict()


def test_numbers_are_read_as_people_write_them_in_yaml():
    written = yaml.safe_load(
        "{lr: 5e-4, replay_capacity_steps: 1e5, epsilon: [[0, 1], [5e4, 5e-2]]}"
    )
    config = QMIXConfig().update_from_dict(written)
    config.validate()
    assert (config.lr, config.replay_capacity_steps, config.epsilon[1]) == (
        5e-4,
        100_000,
        [50_000, 0.05],
    )


def test_rllibs_model_config_takes_effect():
    config = QMIXConfig().rl_module(
        model_config=DefaultModelConfig(fcnet_hiddens=[32, 32], lstm_cell_size=9)
    )
    assert (config.fcnet_hiddens, config.memory_size) == ([32, 32], 9)


def test_each_key_of_the_removed_qmix_keeps_its_meaning():
    old = {
        "mixer": "vdn",
        "optim_alpha": 0.9,
        "optim_eps": 1e-4,
        "train_batch_size": 32,
        "replay_buffer_config": {
            "type": "ReplayBuffer",
            "capacity": 1000,
            "storage_unit": "fragments",
        },
        "target_network_update_freq": 500,
        "exploration_config": {
            "type": "EpsilonGreedy",
            "initial_epsilon": 0.9,
            "final_epsilon": 0.01,
            "epsilon_timesteps": 40000,
        },
        "model": {"lstm_cell_size": 48, "max_seq_len": 999999},
        "num_workers": 2,
        "num_envs_per_worker": 3,
        "num_gpus": 1,
        "rollout_fragment_length": 4,
        "batch_mode": "complete_episodes",
        "framework": "torch",
    }
    config = QMIXConfig().update_from_dict(old)
    config.validate()
    expected = {
        "optimizer": "rmsprop",
        "rmsprop_alpha": 0.9,
        "rmsprop_epsilon": 1e-4,
        "replay_capacity_steps": 1000,
        "epsilon": [[0, 0.9], [40000, 0.01]],
        "memory_size": 48,
        "max_seq_len": 999999,
        "num_env_runners": 2,
        "num_envs_per_env_runner": 3,
        "num_gpus_per_learner": 1,
    }
    assert {name: getattr(config, name) for name in expected} == expected


def test_an_old_key_that_is_left_out_takes_this_packages_default():
    config = QMIXConfig().rollouts(num_rollout_workers=1).resources(num_gpus=0)
    config.exploration(exploration_config={"final_epsilon": 0.0})
    assert config.epsilon == [[0, 1], [20_000, 0]]
    assert (config.num_env_runners, config.optimizer) == (1, "soap")


OLD_EXPERIMENT = """
two-step:
    env: ray.rllib.examples.env.two_step_game.TwoStepGameWithGroupedAgents
    run: QMIX
    stop:
        sampler_results/episode_reward_mean: 7.0
        timesteps_total: 20000
    config:
        framework: torch
        env_config: {separate_state_space: true, one_hot_state_encoding: true}
        exploration_config: {final_epsilon: 0.0, epsilon_timesteps: 2000}
        optim_eps: 1e-5
        model: {max_seq_len: 999999}
        rollout_fragment_length: 4
        train_batch_size: 32
        batch_mode: complete_episodes
        num_workers: 0
        mixer: null
        seed: 0
"""


def test_defaults_that_tune_has_turned_into_lists_still_count_as_left_alone():
    as_json = json.loads(json.dumps({"temperature": QMIXConfig().temperature}))
    QMIXConfig().update_from_dict(as_json).validate()
    with pytest.raises(ValueError, match="temperature has no effect"):
        QMIXConfig().training(temperature=[[0, 2.0]]).validate()


@pytest.mark.slow
def test_an_old_yaml_experiment_runs_to_its_stop(with_ray, tmp_path):
    experiments = yaml.safe_load(OLD_EXPERIMENT)
    experiments["two-step"]["storage_path"] = str(tmp_path)
    (trial,) = tune.run_experiments(experiments, verbose=0)
    assert trial.last_result["episode_reward_mean"] >= 7
    assert trial.last_result["timesteps_total"] < 20_000


@pytest.mark.parametrize(
    ("total", "agrees"), [(None, True), (128, True), (64, False), (512, False)]
)
def test_two_batch_sizes_must_agree(total, agrees):
    given = {"train_batch_size_per_learner": 64, "num_learners": 2}
    config = QMIXConfig().update_from_dict(given | ({"train_batch_size": total} if total else {}))
    for same in (config, QMIXConfig().update_from_dict(config.to_dict())):
        if agrees:
            same.validate()
        else:
            with pytest.raises(ValueError, match=f"train_batch_size is {total}, but.*of 128"):
                same.validate()


def test_the_replay_config_of_rllibs_dqn_carries_over():
    theirs = DQNConfig().replay_buffer_config | {"alpha": 0.7, "beta": 0.5}
    (config := QMIXConfig().training(replay_buffer_config=theirs)).validate()
    found = config.replay_sampler, config.priority_alpha, config.priority_beta
    assert (*found, config.replay_capacity_steps) == ("prioritized", 0.7, 0.5, theirs["capacity"])


def test_every_suggestion_for_another_librarys_spelling_is_an_option():
    for spelling in spellings._OPTION_FOR:
        assert suggest_option(spelling, ()).split("'")[1] in vars(QMIXConfig()), spelling


def test_training_shows_each_option_as_a_typed_keyword_with_its_meaning():
    parameters = inspect.signature(QMIXConfig().training).parameters
    assert [*parameters] == [*OPTIONS, "options"]
    assert parameters["memory_size"].annotation is int
    assert "memory_size=64\n    The width of the GRU" in QMIXConfig.training.__doc__


def test_a_dict_takes_connectors_and_a_learner_by_their_dotted_paths():
    connector = "ray.rllib.connectors.env_to_module.FlattenObservations"
    learner = "rllib_vdn_qmix.rllib.learner.TeamLearner"
    config = QMIXConfig.from_dict({"env_to_module_connector": connector, "learner_class": learner})
    assert type(config.own_connectors()).__name__ == "FlattenObservations"
    assert config.to_dict()["_learner_class"].__name__ == "TeamLearner"
