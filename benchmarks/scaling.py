"""How sampling scales with runners, and what serving takes."""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np
import pettingzoo

from rllib_vdn_qmix import QMIXConfig, Team
from rllib_vdn_qmix.cli import cluster

SPREAD = "mpe/simple_spread-v4"
_SERVE = """
from rllib_vdn_qmix import Team
team = Team.from_checkpoint({folder!r})
team.act(dict.fromkeys(team.agents, [0.0] * 18))
"""
_HELP = "from rllib_vdn_qmix.cli.app import app; app(['--help'], standalone_mode=False)"
_PEAK = "print(*(line for line in open('/proc/self/status') if 'VmHWM' in line))"


def cores() -> None:
    config = QMIXConfig().environment(SPREAD).debugging(log_level="ERROR")
    config.training(num_steps_sampled_before_learning_starts=10**9)
    config.reporting(min_sample_timesteps_per_iteration=5000)
    with cluster.connected():
        algorithms = [config.copy().env_runners(num_env_runners=n).build_algo() for n in (0, 2)]
        times = [[one.train()["time_this_iter_s"] for one in algorithms] for _ in range(8)]
    gain = statistics.median(local / remote for local, remote in times[1:])
    print(f"Two runners sample simple_spread {gain:.2f} times as fast as the local one.")


def serving() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with cluster.connected():
            config = QMIXConfig().environment(SPREAD).debugging(log_level="ERROR")
            config.build_algo().save_to_path(folder)
        team = Team.from_checkpoint(folder)
        scripts = ["import torch", _SERVE.format(folder=folder), _HELP]
        rounds = [[_cost(script) for script in scripts] for _ in range(9)]
    for name, (seconds, mib) in zip(
        ["Importing torch", "Loading a Team and acting", "--help"],
        np.median(rounds, 0),
        strict=True,
    ):
        print(f"{name} takes {seconds:.2f} s and {mib:.0f} MiB in a new process.")
    observations, infos = pettingzoo.make("parallel", SPREAD).reset(seed=0)
    memory = team.act(observations)[1]
    times = timeit.repeat(lambda: team.act(observations, memory, infos), number=200, repeat=25)
    print(f"Team.act takes {1e6 * statistics.median(times) / 200:.0f} µs for three agents.")


def _cost(script: str) -> tuple[float, float]:
    """The seconds and the peak MiB of a Python that runs `script`."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", f"{script}\n{_PEAK}"])
    return time.perf_counter() - start, int(printed.split()[-2]) / 1024


if __name__ == "__main__":
    serving()
    cores()
