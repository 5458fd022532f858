"""Time one learner update at the papers' sizes, beside a peer's if one is given.

The peer is any command. It gets these arguments added, and prints milliseconds per update:

    ALGORITHM AGENTS OBSERVATION STATE ACTIONS LENGTH,LENGTH,...

ALGORITHM is QMIX or WQMIX, and the lengths are those of the batch's 32 episodes.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import time
import timeit
from typing import Any

import numpy as np
import torch
from common import RandomTeam, StepByStep, make_runner

from rllib_vdn_qmix import QMIXConfig, WQMIXConfig, papers_preset
from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.progress import START
from rllib_vdn_qmix.training.trainer import Update, UpdateRound

# Agents, observation size, state size, actions, and the shortest and longest episode.
SHAPES = {
    "spread": (3, 18, 54, 5, 25, 25),
    "2s3z": (5, 80, 120, 11, 40, 80),
    "predator-prey": (8, 75, 300, 6, 200, 200),
    "MMM2": (10, 176, 322, 18, 40, 110),
}
CONFIGS = {"QMIX": QMIXConfig, "WQMIX": WQMIXConfig}
TEAM = "default_policy"
ROUND_UPDATES = 6


def time_ours(
    algorithm: str, sizes: list[int], lengths: list[int], seconds: float, **changes: Any
) -> tuple[float, float]:
    """Milliseconds per update, and the floating-point operations of its matrix products."""
    config = CONFIGS[algorithm]().environment(lambda _: RandomTeam(*sizes, lengths))
    config.update_from_dict(papers_preset(algorithm, episode_steps=max(lengths)) | changes)
    runner = make_runner(config)
    batch: Sequences = runner.play(num_episodes=32).sequences[TEAM]
    learner = config.build_learner(spaces=runner.get_spaces())
    # A GPU is waited for once in a round of updates, as in training.
    count, times = ROUND_UPDATES if changes.get("num_gpus_per_learner") else 1, []
    while len(times) < 6 or count * sum(times) < seconds:
        start = time.perf_counter()
        learner.learn(UpdateRound([Update(START, {TEAM: Batch(batch)})] * count))
        times.append((time.perf_counter() - start) / count)
    return 1000 * statistics.median(times[2:]), operations(learner.module[TEAM].model, batch)


def operations(model: torch.nn.Module, batch: Sequences) -> float:
    """A weight that learns takes part in three products, or two if it reads the data itself."""
    total = 0
    for name, weight in model.named_parameters():
        rows = batch.present.sum() if "agents" in name else len(batch.present)
        first = any(layer in name for layer in ("dense.0", "hyper", "from_state"))
        products = 3 - first if weight.requires_grad else 1
        total += 2 * int(rows) * weight.numel() * products * (weight.ndim == 2)
    return total


def peak_operations_per_ms(gpu: bool) -> float:
    side = 8192 if gpu else 512
    square = torch.rand(side, side, device="cuda" if gpu else "cpu")
    times = timeit.repeat(lambda: (square @ square)[0, 0].item(), number=1, repeat=30)
    return 2 * side**3 / (1000 * min(times))


def time_peer(command: str, algorithm: str, sizes: list[int], lengths: list[int]) -> float:
    arguments = [algorithm, *map(str, sizes), ",".join(map(str, lengths))]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output([*shlex.split(command), *arguments], env=one_thread))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer", help="the command that times the peer")
    parser.add_argument("--seconds", type=float, default=2, help="spent on each of our timings")
    parser.add_argument("--gpu", action="store_true", help="learn on the GPU")
    options = parser.parse_args()
    where = {"num_gpus_per_learner": int(options.gpu)}
    torch.set_num_threads(1)
    peak = peak_operations_per_ms(options.gpu)
    print(
        f"torch multiplies large matrices at {peak / 1e6:.0f} GFLOP/s here, which sets the limit."
    )
    if not options.peer:
        print("There is no peer: this package with a plain step-by-step learner stands in.")
    print("| Algorithm | Shape | Ours, ms | Limit over ours | Peer, ms | Ratio |")
    print("|---|---|---|---|---|---|")
    for algorithm in CONFIGS:
        ratios = []
        for name, (*sizes, shortest, longest) in SHAPES.items():
            lengths = np.random.default_rng(0).integers(shortest, longest + 1, 32).tolist()
            ours, work = time_ours(algorithm, sizes, lengths, options.seconds, **where)
            if options.peer:
                peer = time_peer(options.peer, algorithm, sizes, lengths)
            else:
                plain = where | {"agent_network": StepByStep}
                peer, _ = time_ours(algorithm, sizes, lengths, options.seconds, **plain)
            ratios.append(peer / ours)
            cells = f"{ours:.3g} | {work / peak / ours:.0%} | {peer:.1f} | {ratios[-1]:.2f}"
            print(f"| {algorithm} | {name} | {cells} |", flush=True)
        print(f"| {algorithm} | geometric mean | | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
