"""Envs that raise, and losses that are not finite."""

import numpy as np
import pytest
import torch
from toys import Cue, assert_same_weights, greedy_return, quick, train

from rllib_vdn_qmix import Mixer, QMIXConfig, VDNConfig

TEAM = "default_policy"


class Flaky(Cue):
    fails_at, chance = None, 0.0

    def begin(self):
        super().begin()
        if self.t == self.fails_at or self.rng.random() < self.chance:
            raise ConnectionError("the simulator hung up")


def test_an_env_that_raises_now_and_then_leaves_only_whole_episodes(build):
    algorithm = build(quick(VDNConfig, Flaky, {"chance": 0.03}, gamma=0.5))
    assert train(algorithm, 2000)["env_runners"]["num_env_step_failures"] > 20
    replay = algorithm.experience.replays[TEAM]
    stored = replay.take(np.arange(len(replay)))
    assert set(stored.lengths) == {4}
    hits = stored.observations.argmax(2) == stored.actions
    np.testing.assert_array_equal(stored.rewards[stored.is_step], 0.5 * hits[stored.is_step])
    assert greedy_return(algorithm) == 4


@pytest.mark.parametrize(
    ("env_config", "options"),
    [
        ({"fails_at": 0}, {}),
        ({"fails_at": 3}, {}),
        ({"chance": 0.03}, {"restart_failed_sub_environments": False}),
    ],
)
def test_an_env_that_keeps_failing_stops_the_run_with_its_own_error(build, env_config, options):
    with pytest.raises(ConnectionError, match="hung up") as raised:
        build(quick(VDNConfig, Flaky, env_config, **options)).train()
    assert raised.traceback[-1].name == "begin"


def test_a_loss_that_is_not_finite_stops_before_the_weights_change(build):
    class Breaks(Mixer):
        broken = False

        def forward(self, inputs):
            return inputs.values.sum(1) * (torch.nan if Breaks.broken else 1)

    def parameters():
        return {TEAM: {k: v for k, v in algorithm.get_weights()[TEAM].items() if "scaler" not in k}}

    algorithm = build(quick(QMIXConfig, Cue, mixer=Breaks))
    algorithm.train()
    before, Breaks.broken = parameters(), True
    with pytest.raises(FloatingPointError, match="loss of team 'default_policy' is nan"):
        algorithm.train()
    assert_same_weights(before, parameters())
