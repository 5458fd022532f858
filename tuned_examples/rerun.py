"""Rerun YAML experiments, and fail if one falls short.

An experiment's goal is its limit on a result under `evaluation/`, which every seed must reach
within its steps. One without a goal is a comparison, and is only reported. A run that stops at its
goal may have been lucky, so the table gives what its last checkpoint does in new episodes.
"""

import argparse
import statistics
import sys
from pathlib import Path

from ray.tune.utils import flatten_dict

from rllib_vdn_qmix import evaluate
from rllib_vdn_qmix.cli import cluster, experiments, folders, training


def rerun(experiment: experiments.Experiment, out: Path, episodes: int) -> bool:
    """Prints its row of the table."""
    trials = sorted(training.train(experiment, folders.new_run(out, experiment.name)), key=str)
    last = [flatten_dict(trial.last_result) for trial in trials]
    goals = {key: goal for key, goal in experiment.stop.items() if key.startswith("evaluation/")}
    met = sum(all(result[key] >= goal for key, goal in goals.items()) for result in last)
    fresh = [evaluate(trial.checkpoint, episodes=episodes) for trial in trials]
    scores = [found.infos.get("battle_won", found.mean) for found in fresh]
    cells = [
        experiment.name,
        ", ".join(f"{goal:g}: {met} of {len(trials)}" for goal in goals.values()),
        f"{statistics.mean(scores):.3g} ({', '.join(f'{score:.3g}' for score in scores)})",
        ", ".join(f"{result[experiments.STEPS] / 1000:g}" for result in last),
        ", ".join(f"{result['time_total_s']:.0f}" for result in last),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return met == len(trials)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, default=sorted(Path(__file__).parent.glob("*.yaml"))
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=500, help="new ones, for the table")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args(arguments)
    planned = [
        training.with_seeds(experiment, first=None, count=options.seeds)
        for file in options.files
        for experiment in experiments.read(file)
    ]
    print("| Experiment | Goal: seeds that met it | Mean (by seed) | Thousand steps | Seconds |")
    print("|---|---|---|---|---|")
    with cluster.connected():
        training.check_room(planned)
        short = [one.name for one in planned if not rerun(one, options.out, options.episodes)]
    if short:
        sys.exit(f"These fell short: {', '.join(short)}")


if __name__ == "__main__":
    main()
