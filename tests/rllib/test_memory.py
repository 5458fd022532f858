import gc
import tracemalloc

import pytest
from toys import Toy, box, quick, train

from rllib_vdn_qmix import QMIXConfig


@pytest.mark.parametrize(
    "limit", [{"replay_capacity_steps": 500}, {"replay_capacity_bytes": 2**21}]
)
@pytest.mark.slow
def test_memory_follows_real_lengths_and_levels_off_in_replay_and_runner(build, limit):
    config = quick(QMIXConfig, Toy, {"length": 10, "seen": box(500)}, max_seq_len=1000, **limit)
    algorithm = build(
        config.training(env_steps_per_update=500, num_envs_per_env_runner=8).callbacks(
            on_episode_end=lambda **_: None
        )
    )
    tracemalloc.start()
    try:
        held = []
        for steps in (1000, 5000):
            stored = train(algorithm, steps)["replay"]["default_policy"]
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    raw = stored["num_env_steps_stored"] * 1.1 * 2 * 500 * 4
    assert raw < stored["num_bytes_stored"] < 1.02 * raw < 2.3e6
    assert held[1] - held[0] < 0.05 * raw
    assert held[1] < 1.2 * raw + 2e6
