"""What the batched team interface adds to the time that bare envs take.

Both sides step the default number of envs with the same seeds and actions, in alternating short
stretches, so that a noisy machine slows both alike. The bare side reads no global state; ours
stores one for QMIX.
"""

import statistics
import time
from typing import Any

import numpy as np
import pettingzoo
from common import make_runner

from rllib_vdn_qmix import QMIXConfig

ENVS = {"mpe/simple_spread-v4": 25, "mpe/simple_line-v2": 25, "Foraging-2s-8x8-2p-2f-coop-v3": 50}


def play_bare(envs: list[Any], seeds: np.ndarray, actions: list[list[Any]]) -> None:
    for env, seed in zip(envs, seeds.tolist(), strict=True):
        env.reset(seed=seed)
    for row in actions:
        for env, own in zip(envs, row, strict=True):
            env.step(own)


def play_adapted(envs: Any, seeds: np.ndarray, actions: np.ndarray) -> None:
    everyone = np.arange(envs.num_envs)
    envs.reset(everyone, seeds)
    for row in actions:
        envs.step(everyone, row, {})


def main() -> None:
    rng = np.random.default_rng(0)
    print(
        "| Env | Bare, µs a step | Added by the adapter | Whole sampler, share of the bare rate |"
    )
    print("|---|---|---|---|")
    for env_id, length in ENVS.items():
        bare, adapted, whole = (make_runner(QMIXConfig().environment(env_id)) for _ in range(3))
        agents, count, times = bare.plan.info.agents, bare.num_envs, []
        # The package takes PettingZoo's guards off an env that it makes. These keep them.
        plain = bare.env.envs
        if "mpe" in env_id:
            plain = [pettingzoo.make("parallel", env_id) for _ in plain]
        for _ in range(20):
            # No action loads food, so that every episode runs its full length.
            seeds, actions = (
                rng.integers(2**30, size=count),
                rng.integers(5, size=(length, count, len(agents))),
            )
            own: Any = [list(map(tuple, row)) for row in actions.tolist()]
            if "mpe" in env_id:
                own = [[dict(zip(agents, joint, strict=True)) for joint in row] for row in own]
            marks = [time.perf_counter()]
            play_bare(plain, seeds, own)
            marks.append(time.perf_counter())
            play_adapted(adapted.env, seeds, actions)
            marks.append(time.perf_counter())
            whole.collect(steps=count * length, runners=1)
            times.append(np.diff([*marks, time.perf_counter()]) / (count * length))
        step = statistics.median(t[0] for t in times)
        added = statistics.median(t[1] / t[0] - 1 for t in times)
        share = statistics.median(t[0] / t[2] for t in times)
        print(f"| {env_id} | {1e6 * step:.0f} | {added:.1%} | {share:.0%} |")


if __name__ == "__main__":
    main()
