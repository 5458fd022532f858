"""One run of this package in a race. It prints what a peer does: steps, seconds and return.

The clock starts before the imports, and stops while 100 greedy episodes are played.
"""

import time

STARTED = time.time()

import argparse  # noqa: E402
import tempfile  # noqa: E402
from dataclasses import replace  # noqa: E402
from pathlib import Path  # noqa: E402
from typing import Any  # noqa: E402

from ray import tune  # noqa: E402
from stopwatch import Stopwatch, train  # noqa: E402
from tasks import TASKS, Task  # noqa: E402

from rllib_vdn_qmix import papers_preset  # noqa: E402
from rllib_vdn_qmix.cli import cluster, experiments  # noqa: E402

SETTINGS = ["ours", "papers' preset", "step by step"]
INTERFACES = ["train", "algo.train", "tune.run", "Tuner"]


class Printer(tune.Callback):
    def __init__(self, task: Task, started: float = STARTED) -> None:
        self._task, self._started = task, started

    def on_trial_result(self, *_: Any, result: dict, **__: Any) -> None:
        if not (steps := result["timesteps_total"]) % self._task.steps_between_evaluations:
            greedy = result["evaluation"]["env_runners"][self._task.score]
            print(steps, round(result["clock"] - self._started, 1), round(greedy, 3), flush=True)


def run(experiment: experiments.Experiment, task: Task, through: str, folder: str) -> None:
    if through == "train":
        started, results = train(experiment, Path(folder))
        for result in results:
            Printer(task, started).on_trial_result(result=result)
        return
    experiment = replace(experiment, config=experiment.config | {"callbacks": Stopwatch})
    name, config, stop, printer = experiment.run, experiment.config, experiment.stop, Printer(task)
    shared: Any = {"stop": stop, "callbacks": [printer], "storage_path": folder, "verbose": 0}
    with cluster.connected():
        if through == "tune.run":
            tune.run(name, config=config, **shared)
        elif through == "Tuner":
            tune.Tuner(name, param_space=config, run_config=tune.RunConfig(**shared)).fit()
        else:
            algorithm, flat = experiment.variants()[0].build_algo(), {}
            while not any(key in flat and flat[key] >= limit for key, limit in stop.items()):
                printer.on_trial_result(result=(result := algorithm.train()))
                flat = tune.utils.flatten_dict(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("settings", choices=SETTINGS)
    parser.add_argument("seed", type=int)
    parser.add_argument("--through", choices=INTERFACES, default="train")
    options = parser.parse_args()

    task = TASKS[options.task]
    config: dict[str, Any] = {"env": task.env, "env_config": dict(task.env_config)}
    if options.settings != "ours":
        config |= papers_preset(task.algorithm, episode_steps=task.episode_steps)
        config |= (
            {"agent_network": "common.StepByStep"} if options.settings == "step by step" else {}
        )
    elif task.tuned_example:
        examples = Path(__file__).parents[1] / "tuned_examples"
        config = experiments.read(examples / task.tuned_example)[0].config
    iteration = config.get("min_sample_timesteps_per_iteration", 1000)
    config |= {
        "seed": options.seed,
        "evaluation_interval": task.steps_between_evaluations // iteration,
        "evaluation_duration": 100,
    }
    stop = {f"evaluation/env_runners/{task.score}": task.goal, experiments.STEPS: task.most_steps}
    experiment = experiments.Experiment(options.task, task.algorithm, stop, config)
    with tempfile.TemporaryDirectory() as folder:
        run(experiment, task, options.through, folder)


if __name__ == "__main__":
    main()
