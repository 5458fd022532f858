import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pettingzoo
import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.env_to_module import MeanStdFilter
from toys import Cue, Recall, assert_same_weights, greedy_return, play, quick, run_python, train

from rllib_vdn_qmix import (
    QMIX,
    VDN,
    CheckpointError,
    IndependentQConfig,
    QMIXConfig,
    Team,
    TeamPolicy,
    VDNConfig,
    WQMIXConfig,
)
from rllib_vdn_qmix.checkpoint import storage
from rllib_vdn_qmix.checkpoint.migration_v5 import upgrade_config
from rllib_vdn_qmix.core.heads import Head
from rllib_vdn_qmix.core.progress import Progress, value_at

TEAM = "default_policy"
DATA = Path(__file__).parents[1] / "data"
PREY = {"size": 4, "num_predators": 4, "num_prey": 3, "max_cycles": 70}


def progress(result):
    learners, runners = result["learners"], result["env_runners"]
    return [
        result["training_iteration"],
        result["replay"],
        learners["__all_modules__"]["num_grad_updates_lifetime"],
        learners[TEAM]["total_loss"],
        learners[TEAM]["default_optimizer_learning_rate"],
        *(
            runners[key]
            for key in ("num_env_steps_sampled_lifetime", "episode_return_mean", "epsilon")
        ),
    ]


@pytest.mark.parametrize(
    "config",
    [
        quick(
            WQMIXConfig,
            "vdn_qmix/predator_prey-v0",
            PREY,
            max_seq_len=16,
            replay_capacity_steps=700,
            lr=[[0, 1e-3], [3000, 0]],
            target_network_update_freq=300,
            replay_sampler="prioritized",
        ),
        quick(
            IndependentQConfig,
            "vdn_qmix/predator_prey-v0",
            PREY,
            max_seq_len=8,
            optimizer="rmsprop",
            seed=None,
        ),
        quick(QMIXConfig, Cue, {"length": 7}).env_runners(
            env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True)
        ),
    ],
    ids=["weighted", "independent", "filtered"],
)
def test_with_its_replay_a_resumed_run_equals_the_one_that_went_on(build, tmp_path, config):
    original = build(
        config.training(store_buffer_in_checkpoints=True).evaluation(evaluation_interval=2)
    )
    original.train()
    resumed = Algorithm.from_checkpoint(original.save(str(tmp_path)).checkpoint)
    results = original.train(), resumed.train()
    assert progress(results[0]) == progress(results[1])
    if config.seed is not None:
        np.testing.assert_equal(*(r["evaluation"]["sampler_results"] for r in results))
    assert_same_weights(original.get_weights(), resumed.get_weights())


@pytest.mark.slow
def test_without_its_replay_a_run_refills_it_and_goes_on_as_well_as_before(build, tmp_path):
    config = quick(QMIXConfig, Cue, gamma=0.5, epsilon=[[0, 1], [10_000, 0]])
    config.training(num_steps_sampled_before_learning_starts=1000, env_steps_per_update=20)
    original, resumed = build(config), build(config.copy().debugging(seed=1))
    updates = train(original, 5000)["learners"]["__all_modules__"]["num_grad_updates_lifetime"]
    resumed.restore(original.save(str(tmp_path)))
    states = [
        each.get_state("learner_group")["learner_group"]["learner"] for each in (original, resumed)
    ]
    np.testing.assert_equal(*states)

    refilled = resumed.train()
    assert_same_weights(
        *(
            {TEAM: {k: v for k, v in each.get_weights()[TEAM].items() if "scaler" not in k}}
            for each in (original, resumed)
        )
    )
    assert (refilled["training_iteration"], refilled["env_runners"]["epsilon"]) == (
        6,
        pytest.approx(0.4),
    )
    counted = resumed.train()["learners"]["__all_modules__"]["num_grad_updates_lifetime"]
    assert counted == updates + 1000 // config.env_steps_per_update
    assert greedy_return(resumed) == 4


def test_an_env_that_ignores_its_seed_starts_new_episodes(build, tmp_path):
    class Unseeded(Cue):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    original = build(
        quick(VDNConfig, Unseeded, {"length": 9}, gamma=0.5, store_buffer_in_checkpoints=True)
    )
    original.train()
    resumed = Algorithm.from_checkpoint(original.save_to_path(tmp_path))
    resumed.train()
    stored = resumed.experience.replays[TEAM].take(np.arange(len(resumed.experience.replays[TEAM])))
    hits = stored.observations.argmax(2) == stored.actions
    np.testing.assert_array_equal(stored.rewards[stored.is_step], 0.5 * hits[stored.is_step])


@pytest.mark.slow
def test_a_new_process_repeats_the_run_restores_it_and_keeps_the_names_across_ray_sessions(
    build, tmp_path
):
    algorithm = build(quick(WQMIXConfig, Recall, {"length": 2}))
    train(algorithm, 2000)
    printed = run_python(
        """
        import sys, ray
        from ray.rllib.algorithms.algorithm import Algorithm
        from ray.tune.registry import get_trainable_cls
        from rllib_vdn_qmix import TeamPolicy, WQMIXConfig
        from toys import Recall, assert_same_weights, play, quick, train

        taken = play(TeamPolicy.from_checkpoint(sys.argv[1]), Recall({"length": 2}))
        assert not ray.is_initialized()
        ray.init(num_cpus=1, include_dashboard=False)
        ray.shutdown()
        ray.init(num_cpus=1, include_dashboard=False)
        for name in ["IndependentQ", "VDN", "QMIX", "WQMIX", "QPLEX", "QTRAN"]:
            assert get_trainable_cls(name).__name__ == name
        assert get_trainable_cls("IQL").__module__.startswith("ray.")
        again = quick(WQMIXConfig, Recall, {"length": 2}).build_algo()
        train(again, 2000)
        restored = Algorithm.from_checkpoint(sys.argv[1])
        assert_same_weights(again.get_weights(), restored.get_weights())
        print(taken)
        """,
        algorithm.save_to_path(tmp_path),
    )
    assert printed.splitlines()[-1] == str(play(algorithm.get_policy(), Recall({"length": 2})))


def test_a_run_that_asked_for_a_gpu_restores_without_one(build, tmp_path):
    algorithm = build(quick(QMIXConfig, Cue))
    algorithm.train()
    algorithm.config = algorithm.config.copy(copy_frozen=False).learners(num_gpus_per_learner=1)
    restored = Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path))
    assert_same_weights(algorithm.get_weights(), restored.get_weights())


@pytest.fixture
def saved(build, tmp_path):
    algorithm = build(quick(QMIXConfig, Cue))
    return algorithm, Path(algorithm.save_to_path(tmp_path / "saved"))


@pytest.mark.parametrize("pattern", ["*.npz", "checkpoint.json"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b""])
def test_a_truncated_checkpoint_says_so(saved, pattern, damage):
    algorithm, path = saved
    (file,) = path.glob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    for load in (
        TeamPolicy.from_checkpoint,
        Algorithm.from_checkpoint,
        algorithm.restore_from_path,
    ):
        with pytest.raises(CheckpointError, match="truncated or damaged"):
            load(str(path))


def test_a_foreign_newer_or_mismatched_checkpoint_says_so(saved, build, tmp_path):
    _, path = saved
    for config, message in [
        (quick(VDNConfig, Cue), "mixer is qmix there and vdn here"),
        (quick(QMIXConfig, Cue, memory_size=4), "memory_size is 16 there and 4 here"),
        (quick(QMIXConfig, Cue, {"ids": ("b", "a")}), "the teams is"),
    ]:
        with pytest.raises(CheckpointError, match=message):
            build(config).restore_from_path(path)
    with pytest.raises(CheckpointError, match="is of QMIX, not VDN"):
        VDN.from_checkpoint(path)
    with pytest.raises(CheckpointError, match="not a checkpoint of rllib-vdn-qmix"):
        QMIX.from_checkpoint(tmp_path)
    manifest = path / "checkpoint.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(CheckpointError, match=r"version 99.*Upgrade"):
        TeamPolicy.from_checkpoint(path)


@pytest.mark.parametrize("files_done", range(5))
def test_a_save_that_stops_at_any_point_leaves_the_previous_checkpoint(
    saved, monkeypatch, tmp_path, files_done
):
    algorithm, path = saved
    before, write, started = algorithm.get_weights(), storage.Folder._write, []
    algorithm.set_weights({TEAM: {name: weights + 1 for name, weights in before[TEAM].items()}})

    def fail(folder, name):
        if len(started) == files_done:
            shutil.copytree(path, tmp_path / "as a kill leaves it")
            raise OSError("No space left on device")
        started.append(name)
        return write(folder, name)

    with monkeypatch.context() as patch:
        patch.setattr(storage.Folder, "_write", fail)
        with pytest.raises(OSError, match="No space"):
            algorithm.save_to_path(path)
    for left in (path, tmp_path / "as a kill leaves it"):
        assert_same_weights(before, Algorithm.from_checkpoint(str(left)).get_weights())
        assert len(list(Path(algorithm.save_to_path(left)).iterdir())) == 5


@pytest.mark.parametrize("version", [*range(1, storage.VERSION + 1), "3_weighted", "5_weighted"])
def test_every_released_format_opens_whole(with_ray, version):
    path = DATA / f"checkpoint_v{version}"
    expected = json.loads(path.with_suffix(".json").read_text())
    seen = pettingzoo.make("parallel", "vdn_qmix/two_step-v0").reset()[0]
    algorithm = Algorithm.from_checkpoint(str(path))
    for policy in (Team.from_checkpoint(path), algorithm.get_policy()):
        np.testing.assert_allclose(policy.joint_q(seen), expected["joint_q"], atol=1e-4)
    result = algorithm.train()
    assert progress(result)[:3] == expected["next_iteration"]
    assert result["learners"][TEAM]["total_loss"] == pytest.approx(expected["next_loss"], rel=0.01)


@pytest.mark.parametrize("name", ["5", "5_weighted"])
def test_a_run_of_format_5_restores_into_a_config_with_automatic_options(build, name):
    path = str(DATA / f"checkpoint_v{name}")
    reopened = Algorithm.from_checkpoint(path)
    options = reopened.config.to_lasting_dict() | {"_stored_resolution": None}
    restored = build(reopened.get_default_config().update_from_dict(options))
    assert restored.get_resolved_options()["mixer_observes_time"]
    restored.restore(path)
    assert restored.get_resolved_options() == reopened.get_resolved_options()
    for algorithm in (reopened, restored):
        algorithm.train()
    assert_same_weights(reopened.get_weights(), restored.get_weights())


@pytest.mark.parametrize(
    ("gamma", "truncation", "head_count", "expected"),
    [
        ("auto", "auto", 1, [0.25, 0.15, 0.05]),
        ("auto", "auto", 2, [0.1, 0.1, 0.05]),
        (0.99, "auto", 1, [0.05, 0.05, 0.05]),
        (0.9, "auto", 2, [0.1, 0.1, 0.1]),
        (0.96, "average", 1, [0.25, 0.17, 0.17]),
    ],
)
def test_a_run_of_format_5_keeps_its_tau(gamma, truncation, head_count, expected):
    config = {"gamma": gamma, "truncation": truncation, "weighting": None}
    upgrade_config(config, heads=[(Head(2),) * head_count], is_warm_started=False)
    tau = config["_stored_resolution"]["values"]["tau"]
    values = [value_at(tau, Progress(episode_steps=steps)) for steps in (50, 164, 500)]
    assert values == pytest.approx(expected)


def test_a_run_that_counted_its_batch_in_sequences_opens_under_a_new_default_size(
    build, tmp_path, monkeypatch
):
    original = build(VDNConfig().environment(Cue).training(train_batch_sequences=4))
    original.train()
    path = original.save_to_path(tmp_path)
    monkeypatch.setattr(VDNConfig, "variant", VDNConfig.variant | {"train_batch_size": 7})
    reopened = Algorithm.from_checkpoint(path)
    assert reopened.config.train_batch_sequences == 4
    assert_same_weights(original.get_weights(), reopened.get_weights())


def test_a_state_is_a_snapshot_that_nothing_changes_later(build):
    config = quick(QMIXConfig, Cue, {"length": 7}, store_buffer_in_checkpoints=True)
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True))
    algorithm = build(config.evaluation(evaluation_interval=1))
    algorithm.train()
    states = algorithm.get_state(), algorithm.get_policy().get_state()
    before = copy.deepcopy(states)
    algorithm.train()
    algorithm.set_state(states[0])
    algorithm.train()
    np.testing.assert_equal(states, before)


@pytest.mark.parametrize("slash", ["", "/"])
def test_a_uri_comes_back_as_one(saved, tmp_path, slash):
    algorithm, uri = saved[0], (tmp_path / "a b").as_uri()
    assert algorithm.save_to_path(uri + slash) == uri
    for opener in (Algorithm, QMIX):
        restored = opener.from_checkpoint(uri + slash)
        assert_same_weights(algorithm.get_weights(), restored.get_weights())


def test_a_policy_explores_as_training_did(build, tmp_path):
    config = quick(VDNConfig, Cue, {"pay": lambda _: {}}, epsilon="auto")
    algorithm = build(config)
    algorithm.train()
    algorithm.get_policy().export_checkpoint(tmp_path / "policy")
    paths = tmp_path / "policy", algorithm.save_to_path(tmp_path / "run")
    seen = Cue().reset(seed=0)[0]
    for policy in (algorithm.get_policy(), *map(TeamPolicy.from_checkpoint, paths)):
        policy.team.rng, greedy = np.random.default_rng(0), policy.act(seen)[0]["a"]
        acts = (
            policy.compute_single_action(seen, explore=True, timestep=10**6) for _ in range(600)
        )
        # Without rewards epsilon stays at 0.3, and two random actions of three differ.
        assert np.mean([one[0]["a"] != greedy for one in acts]) == pytest.approx(0.2, abs=0.05)


def test_a_run_of_format_2_keeps_the_discount_that_its_time_limit_gave(with_ray, tmp_path):
    manifest = shutil.copytree(DATA / "checkpoint_v2", tmp_path / "old") / "checkpoint.json"
    content = json.loads(manifest.read_text())
    content["content"]["state"]["experience"]["time_limit"] = 50
    manifest.write_text(json.dumps(content))
    for given, expected in [({}, (0.95, "bootstrap")), ({"gamma": "auto"}, (0.99, "bootstrap"))]:
        options = QMIX.from_checkpoint(manifest.parent, **given).config.settings
        assert (options.gamma, options.truncation) == expected
