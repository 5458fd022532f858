"""Trains algorithms through `tune.run` on the suite, and prints each task's steps and CPU seconds.

Both are interpolated between the two evaluations that enclose the threshold. CPU seconds are the
trial process's, from the end of the build, without evaluation. Completed runs are appended to
`--results` and are not repeated, so several commands can share one file.
"""

import argparse
import itertools
import json
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from suite_tasks import SUITE, SuiteTask

import rllib_vdn_qmix  # noqa: F401  The import registers the algorithms.
from rllib_vdn_qmix.cli import cluster

STEPS_PER_ITERATION = 1000


class CpuTimer(RLlibCallback):
    """Adds `cpu_seconds` to each result."""

    def on_algorithm_init(self, **_: Any) -> None:
        self.excluded_seconds = time.process_time()

    def on_evaluate_start(self, **_: Any) -> None:
        self.excluded_seconds -= time.process_time()

    def on_evaluate_end(self, **_: Any) -> None:
        self.excluded_seconds += time.process_time()

    def on_train_result(self, *, result: dict, **_: Any) -> None:
        result["cpu_seconds"] = time.process_time() - self.excluded_seconds


def run_trial(task: SuiteTask, algorithm: str, seed: int, options: dict) -> dict[str, Any]:
    """Return the last learner metrics, and the steps, CPU seconds and score of each evaluation."""
    metric = f"evaluation/env_runners/{task.metric}"
    steps = "num_env_steps_sampled_lifetime"
    config = options | {
        "env": task.env,
        "env_config": dict(task.env_config),
        "seed": seed,
        "callbacks": CpuTimer,
        "evaluation_interval": task.evaluation_period_steps // STEPS_PER_ITERATION,
        "evaluation_duration": task.evaluation_episodes,
    }
    stop = {metric: task.threshold, steps: task.max_steps}
    with tempfile.TemporaryDirectory() as directory:
        analysis = tune.run(algorithm, config=config, stop=stop, storage_path=directory, verbose=0)
        (results,) = analysis.trial_dataframes.values()
    is_evaluation = results["training_iteration"] % config["evaluation_interval"] == 0
    is_evaluation.iloc[0] = True
    return {
        "curve": results.loc[is_evaluation, [steps, "cpu_seconds", metric]].to_numpy().tolist(),
        "final_metrics": results.filter(regex="^(controllers|learners)/").iloc[-1].to_dict(),
    }


def interpolate_cost(curve: list[list[float]], threshold: float) -> tuple[float, float]:
    """Return the env steps and CPU seconds at which `curve` reaches `threshold`, or infinities."""
    if curve[0][2] >= threshold:
        return curve[0][0], curve[0][1]
    for before, after in itertools.pairwise(curve):
        if after[2] >= threshold:
            fraction = (threshold - before[2]) / (after[2] - before[2])
            steps = before[0] + fraction * (after[0] - before[0])
            return steps, before[1] + fraction * (after[1] - before[1])
    return math.inf, math.inf


def format_values(values: list[float]) -> str:
    """Return the median, followed by each seed's value. A dash marks a missed threshold."""
    median, *texts = (
        f"{value:.0f}" if math.isfinite(value) else "-"
        for value in [statistics.median(values), *values]
    )
    return f"{median} ({', '.join(texts)})"


def load_or_run_trial(run: dict[str, Any], results_path: Path) -> list[list[float]]:
    for line in results_path.read_text().splitlines():
        record = json.loads(line)
        if record["run"] == run:
            return record["curve"]
    trial = run_trial(SUITE[run["task"]], run["algorithm"], run["seed"], run["options"])
    with results_path.open("a") as file:
        file.write(json.dumps({"run": run} | trial) + "\n")
    return trial["curve"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="+", metavar="ALGORITHM")
    parser.add_argument("--tasks", nargs="+", choices=SUITE, default=list(SUITE))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--options", type=json.loads, default={}, help="non-default options, JSON")
    parser.add_argument("--results", type=Path, help="a JSON Lines file of learning curves")
    arguments = parser.parse_args()

    print("| Task | Algorithm | Thousand steps | CPU seconds |\n|---|---|---|---|")
    with tempfile.NamedTemporaryFile() as temporary_file, cluster.connected():
        results_path = arguments.results or Path(temporary_file.name)
        results_path.touch()
        for task, algorithm in itertools.product(arguments.tasks, arguments.algorithms):
            run = {"task": task, "algorithm": algorithm, "options": arguments.options}
            curves = [
                load_or_run_trial(run | {"seed": seed}, results_path) for seed in arguments.seeds
            ]
            costs = [interpolate_cost(curve, SUITE[task].threshold) for curve in curves]
            steps = format_values([steps / 1000 for steps, _ in costs])
            seconds = format_values([seconds for _, seconds in costs])
            print(f"| {task} | {algorithm} | {steps} | {seconds} |", flush=True)


if __name__ == "__main__":
    main()
