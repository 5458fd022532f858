"""Automatic options are resolved once, reported, stored, and valid when written out."""

import json
import logging

import pytest
from controls import MIXED, Cues
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jobs import Jobs
from ray.rllib.algorithms.algorithm import Algorithm
from toys import CONFIGS, Cue, assert_same_weights, box, make_default_config, make_runner, quick

from rllib_vdn_qmix import QMIXConfig, WQMIXConfig, papers_preset
from rllib_vdn_qmix.core.progress import Controller
from rllib_vdn_qmix.training import resolution
from rllib_vdn_qmix.training.settings import OPTIONS

TEAM = "default_policy"
TRUNCATED = {"length": 12, "truncates": True}
ENVS = {
    "discrete": (Cue, TRUNCATED),
    "mixed actions": (Cues, {"moves": MIXED, "length": 3}),
    "sets": (Jobs, {}),
}


def make_config(config_class, env=Cue, env_config=TRUNCATED):
    return make_default_config(config_class, env, **env_config)


def resolve_settings(config):
    runner = make_runner(config)
    runner.stop()
    return runner.settings


def get_static_options(config):
    """Return every option's resolved constant or schedule, or its default if it has none."""
    resolved = vars(resolve_settings(config))
    return {
        name: getattr(config, name) if isinstance(value, Controller) else value
        for name, value in resolved.items()
    }


@pytest.mark.parametrize("config_class", CONFIGS)
def test_writing_out_all_defaults_or_resolved_values_gives_identical_weights(build, config_class):
    implicit = build(make_config(config_class))
    result = implicit.train()
    assert result["learners"]["__all_modules__"]["num_grad_updates_lifetime"] > 10
    defaults = {name: getattr(config_class(), name) for name in OPTIONS} | {"seed": 0}
    resolved = implicit.get_resolved_options()
    # A controller has no constant equivalent, except where its inputs do not change.
    adaptive = result["controllers"][TEAM].keys() - {"tau", "max_seq_len"}
    static = {name: value for name, value in resolved.items() if name not in adaptive}
    for options in (defaults, static):
        explicit = build(make_config(config_class).update_from_dict(options))
        explicit.train()
        assert_same_weights(implicit.get_weights(), explicit.get_weights())


@pytest.mark.parametrize("config_class", CONFIGS)
@settings(max_examples=8)
@given(env=st.sampled_from(list(ENVS)), names=st.sets(st.sampled_from(list(OPTIONS)), min_size=20))
def test_writing_out_any_resolved_values_changes_no_other_option(config_class, env, names):
    config = make_config(config_class, *ENVS[env])
    static = get_static_options(config)
    explicit = config.copy().update_from_dict({name: static[name] for name in names})
    assert resolve_settings(explicit) == resolve_settings(config)


@pytest.mark.parametrize("config_class", CONFIGS)
@pytest.mark.parametrize("gamma", [0.5, 0.99, "auto"])
def test_gamma_changes_no_other_option(config_class, gamma):
    default = vars(resolve_settings(make_config(config_class)))
    changed = vars(resolve_settings(make_config(config_class).training(gamma=gamma)))
    assert changed == default | {"gamma": 0.99 if gamma == "auto" else gamma}


EXPLICIT_VALUES = {
    "advantage_scale": 2,
    "alpha": 0.1,
    "conservatism": 7,
    "entities": None,
    "env_steps_per_update": 33,
    "epsilon": [[0, 1.0], [30_000, 0.05]],
    "explorer": "epsilon_greedy",
    "fcnet_hiddens": [5],
    "max_seq_len": 6,
    "mixer_init": "random",
    "mixer_observes_time": False,
    "num_envs_per_env_runner": 3,
    "observe_last_action": False,
    "rollout_fragment_length": 2,
    "split_actions": True,
    "tau": 0.4,
}


def test_every_automatic_option_has_a_rule():
    defaults = vars(WQMIXConfig().settings)
    automatic = {name for name, value in defaults.items() if resolution.is_automatic(name, value)}
    assert automatic == resolution.RULES.keys() == EXPLICIT_VALUES.keys()


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(names=st.sets(st.sampled_from(list(EXPLICIT_VALUES)), min_size=4))
def test_an_explicit_value_is_never_replaced(build, names):
    explicit = {name: EXPLICIT_VALUES[name] for name in names}
    config = make_config(WQMIXConfig).training(**explicit)
    config.training(demonstrations=lambda observations, _: dict.fromkeys(observations, 0))
    options = build(config).get_resolved_options()
    assert {name: options[name] for name in names} == explicit


@pytest.mark.parametrize("options", [{}, {"explorer": "boltzmann"}, {"mixer": "vdn"}])
def test_resolved_options_are_complete_plain_and_valid_as_a_config(build, options):
    resolved = build(make_config(WQMIXConfig).training(**options)).get_resolved_options()
    assert resolved.keys() == OPTIONS.keys()
    assert '"auto"' not in json.dumps(resolved)
    rebuilt = build(make_config(WQMIXConfig).update_from_dict(resolved))
    assert rebuilt.get_resolved_options() == resolved


def test_controllers_report_their_current_values(build):
    algorithm = build(make_config(WQMIXConfig))
    assert algorithm.get_resolved_options()["tau"] == 0.05
    expected = {
        "advantage_scale": 1 + 2 * (12 - 10) / (25 - 10),
        "alpha": 1,
        "epsilon": 1 - 0.95 * 1000 / 20_000,
        "max_seq_len": 128,
        "tau": 0.25,
    }
    assert algorithm.train()["controllers"][TEAM] == pytest.approx(expected)
    options = algorithm.get_resolved_options()
    assert {name: options[name] for name in expected} == pytest.approx(expected)


def test_values_that_differ_between_agents_are_reported_by_agent(build):
    moves = {"a": spaces.Discrete(3), "b": box(1, high=1)}
    algorithm = build(make_config(QMIXConfig, Cues, {"moves": moves}))
    assert algorithm.get_resolved_options()["observe_last_action"] == {"a": True, "b": False}


@pytest.mark.parametrize(
    ("options", "name", "expected"),
    [
        ({"epsilon": 0.1}, "explorer", "epsilon_greedy"),
        ({"epsilon": [[0, 1], [10, 0.1]]}, "explorer", "count_based"),
        ({"target_network_update_freq": 500}, "tau", 1),
        ({"scale_rewards": False}, "advantage_scale", 1),
        ({"num_envs_per_env_runner": 2}, "rollout_fragment_length", 20),
    ],
)
def test_an_automatic_value_follows_its_inputs(options, name, expected):
    config = make_config(QMIXConfig).training(**options)
    assert getattr(resolve_settings(config), name) == expected


def test_the_build_logs_only_the_automatic_options(build, caplog):
    logger = logging.getLogger("ray.rllib.vdn_qmix")
    logger.addHandler(caplog.handler)
    try:
        build(QMIXConfig().environment(Cue).training(tau=0.5))
    finally:
        logger.removeHandler(caplog.handler)
    assert "rollout_fragment_length=10" in caplog.text
    assert "tau=" not in caplog.text


def test_a_restore_keeps_the_stored_values_after_the_rules_change(build, tmp_path, monkeypatch):
    config = quick(QMIXConfig, Cue, fcnet_hiddens="auto", store_buffer_in_checkpoints=True)
    original = build(config)
    original.train()
    path = original.save_to_path(tmp_path)
    options = original.get_resolved_options()
    original.train()

    monkeypatch.setitem(resolution.RULES, "tau", lambda: 0.9)
    monkeypatch.setitem(resolution.RULES, "fcnet_hiddens", lambda: (7,))
    restored = build(config)
    assert restored.get_resolved_options()["tau"] == 0.9
    restored.restore(path)
    for algorithm in (restored, Algorithm.from_checkpoint(path)):
        assert algorithm.get_resolved_options() == options
        algorithm.train()
        assert_same_weights(original.get_weights(), algorithm.get_weights())


def test_a_stored_value_is_resolved_again_if_the_user_changes_its_input(build, tmp_path):
    path = build(quick(QMIXConfig, Cue)).save_to_path(tmp_path)
    reopened = Algorithm.from_checkpoint(path, target_network_update_freq=500)
    assert reopened.get_resolved_options()["tau"] == 1


def test_epsilon_continues_after_a_warm_start_is_restored(build, tmp_path):
    weights = build(make_config(WQMIXConfig)).save_to_path(tmp_path / "weights")
    warm = build(make_config(WQMIXConfig).training(initial_weights=weights))
    assert warm.train()["env_runners"]["epsilon"] == 0.1
    path = warm.save_to_path(tmp_path / "warm")
    restored = build(make_config(WQMIXConfig))
    restored.restore(path)
    for algorithm in (restored, Algorithm.from_checkpoint(path)):
        assert algorithm.train()["env_runners"]["epsilon"] == 0.1


def test_the_papers_preset_leaves_no_controller_and_reads_flat_observations():
    preset = papers_preset("WQMIX", episode_steps=60)
    resolved = resolve_settings(make_config(WQMIXConfig).training(**preset))
    assert not any(isinstance(value, Controller) for value in vars(resolved).values())
    assert (resolved.truncation, resolved.advantage_scale, resolved.tau) == ("bootstrap", 1, 1)
    assert preset["entities"] is None
