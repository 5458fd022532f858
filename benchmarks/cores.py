"""The command `train` on one core and on two: its start, its time, and its weights."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from stopwatch import train

from rllib_vdn_qmix import Team
from rllib_vdn_qmix.cli import experiments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", nargs="?", default="mpe/simple_spread-v4")
    parser.add_argument("--steps", type=int, default=100_000)
    options = parser.parse_args()
    (experiment,), cores, weights = (
        experiments.find("QMIX", options.env),
        os.sched_getaffinity(0),
        [],
    )
    print("| Cores | To the first step, s | Training, s | Whole command, s |\n|---|---|---|---|")
    for count, settings in ((1, ["num_cpus_for_main_process=1"]), (2, [])):
        os.sched_setaffinity(0, sorted(cores)[:count])
        with tempfile.TemporaryDirectory() as folder:
            started, (*_, last) = train(
                experiment.changed(settings, steps=options.steps), Path(folder)
            )
            times = last["ready"] - started, last["clock"] - last["ready"], time.time() - started
            team = Team.from_checkpoint(max(Path(folder).glob("*/*/checkpoint_*")))
        weights.append(np.concatenate([w.flatten() for w in team.model.state_dict().values()]))
        print(f"| {count} | {' | '.join(f'{seconds:.1f}' for seconds in times)} |", flush=True)
    print(f"The weights are {'the same' if np.array_equal(*weights) else 'different'}.")


if __name__ == "__main__":
    main()
