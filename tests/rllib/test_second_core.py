"""Updates in a second process, while the first samples."""

import time

import numpy as np
import pytest
from toys import Cue, assert_same_weights, greedy_return, quick

from rllib_vdn_qmix import QMIXConfig, WQMIXConfig
from rllib_vdn_qmix.training.trainer import Trainer

TEAMS = {"left": ["a", "b"], "right": ["c", "d"]}


def overlapping(config_class, cpus, **options):
    config = quick(config_class, Cue, gamma=0.5, overlap_sampling=True, **options)
    return config.resources(num_cpus_for_main_process=cpus)


def until_the_second_core_works(algorithm, monkeypatch):
    """Trains until a whole iteration's updates were made elsewhere; returns its second core."""
    own, learn = [], Trainer.learn
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "learn", lambda s, w: own.extend(w.updates) or learn(s, w))
        for _ in range(60):
            own.clear()
            algorithm.train()
            if not own:
                return algorithm.on_learners(lambda learner: learner.second_core)[0]
            time.sleep(0.5)
    pytest.fail("The second core made no update.")


@pytest.mark.parametrize(
    ("config_class", "options"),
    [
        (
            WQMIXConfig,
            {
                "alpha": "auto",
                "replay_sampler": "prioritized",
                "teams": TEAMS,
                "env_config": {"ids": "abcd"},
            },
        ),
        pytest.param(
            QMIXConfig,
            {"optimizer": "adam", "target_network_update_freq": 300},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_two_cores_give_the_weights_of_one_through_a_resume_and_a_lost_process(
    build, monkeypatch, tmp_path, caplog, config_class, options
):
    options |= {"min_sample_timesteps_per_iteration": 500, "store_buffer_in_checkpoints": True}
    two, one, resumed = (build(overlapping(config_class, cpus, **options)) for cpus in (2, 1, 1))
    second = until_the_second_core_works(two, monkeypatch)
    resumed.restore_from_path(two.save_to_path(tmp_path))
    two.restore_from_path(tmp_path)
    until_the_second_core_works(two, monkeypatch)
    second.process.kill()
    two.train()
    assert "This one makes them now" in caplog.text
    for other in (one, resumed):
        while other.iteration < two.iteration:
            other.train()
        assert_same_weights(other.get_weights(), two.get_weights())
    assert greedy_return(two) == 2 * len(two.blueprint.plan.info.agents)


@pytest.mark.slow
def test_a_loss_that_is_not_finite_is_raised_here_and_stopping_ends_the_process(build, monkeypatch):
    algorithm, stopped = (build(overlapping(QMIXConfig, 2)) for _ in range(2))
    until_the_second_core_works(algorithm, monkeypatch)
    weights = algorithm.get_weights()
    weights["default_policy"]["target.mixer.hyper.bias"][:] = np.nan
    algorithm.set_weights(weights)
    with pytest.raises(FloatingPointError, match="loss of team 'default_policy' is nan"):
        algorithm.train()
    stopped.train()
    (process,) = stopped.on_learners(lambda learner: learner.second_core.process)
    assert process.poll() is None
    stopped.stop()
    assert process.poll() is not None
