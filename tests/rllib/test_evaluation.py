"""Evaluation in training reports whole episodes, of the weights that act."""

import threading

import numpy as np
import pytest
from toys import Cue, Toy, assert_same_weights, quick

from rllib_vdn_qmix import VDN, VDNConfig
from rllib_vdn_qmix.rllib.learner import TeamLearner

TEAM = "default_policy"


class Costly(Toy):
    """Each step costs 1, for one of the `lengths`."""

    lengths = (95,)

    def begin(self):
        self.length = self.rng.choice(self.lengths)

    def pay(self, actions):
        return {"a": -1}


def evaluated(build, env_config, **options):
    config = quick(VDNConfig, Costly, env_config).evaluation(evaluation_interval=1, **options)
    return build(config).train()["evaluation"]["env_runners"]


def test_a_duration_in_steps_plays_whole_episodes_and_no_more_than_it_needs(build):
    found = evaluated(build, {}, evaluation_duration=200, evaluation_duration_unit="timesteps")
    assert [found[f"episode_return_{end}"] for end in ("min", "mean", "max")] == [-95] * 3
    assert found["num_episodes"] == 3


def test_short_episodes_are_not_favoured(build):
    options = {"evaluation_duration": 6000, "evaluation_duration_unit": "timesteps"}
    found = evaluated(build, {"lengths": (2, 60)}, **options)
    assert found["episode_return_mean"] == pytest.approx(-31, abs=6)
    assert found["episode_return_mean"] * found["num_episodes"] == pytest.approx(
        -found["num_env_steps_sampled"]
    )


@pytest.mark.slow
def test_the_automatic_duration_plays_whole_episodes(build):
    config = quick(VDNConfig, Costly).evaluation(
        evaluation_interval=2,
        evaluation_duration="auto",
        evaluation_parallel_to_training=True,
        evaluation_num_env_runners=1,
    )
    algorithm = build(config)
    for _ in range(2):
        assert algorithm.train()["evaluation"]["env_runners"]["episode_return_mean"] == -95


def test_another_thread_reads_only_averaged_weights(build):
    readers, read = [], []

    class Watched(TeamLearner):
        def after_gradient_based_update(self, *, timesteps):
            super().after_gradient_based_update(timesteps=timesteps)
            if timesteps["num_env_steps_sampled_lifetime"] > 900 and not readers:
                readers.append(
                    threading.Thread(target=lambda: read.append(algorithm.get_weights()))
                )
                readers[0].start()
                readers[0].join(0.2)

    algorithm = build(quick(VDNConfig, Cue).training(learner_class=Watched))
    algorithm.train()
    readers[0].join()
    assert_same_weights(read[0], algorithm.get_weights())


def test_a_save_after_the_first_evaluation_keeps_the_interval(build, tmp_path):
    config = quick(VDNConfig, Cue).evaluation(evaluation_interval=5)
    config.callbacks(on_evaluate_end=lambda algorithm, **_: algorithm.save_to_path(tmp_path))
    assert np.isfinite(build(config).train()["evaluation"]["episode_reward_mean"])
    assert VDN.from_checkpoint(tmp_path).config.evaluation_interval == 5
