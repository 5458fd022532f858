"""What ASHA saves, how soon a reused actor starts, and how two trials share two cores."""

import argparse
import runpy
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "tuned_examples/asha.py"))
ENV = "mpe/simple_spread-v4"


def asha(folder: str, seed: int) -> None:
    print(
        "| Scheduler | Seconds | Env steps | Winner's return, 500 new episodes |\n|---|---|---|---|"
    )
    for name in ("ASHA", "none"):
        start = time.perf_counter()
        results = EXAMPLE["search"](
            ENV,
            trials=12,
            steps=24_000,
            seed=seed,
            asha=name == "ASHA",
            storage_path=folder,
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        )
        seconds = time.perf_counter() - start
        steps = sum(result.metrics["num_env_steps_sampled_lifetime"] for result in results)
        best = results.get_best_result()
        winner = type(Algorithm.from_checkpoint(best.checkpoint)).from_checkpoint(
            best.checkpoint, config=best.config | {"seed": seed + 1000, "evaluation_duration": 500}
        )
        achieved = winner.evaluate()["env_runners"]["episode_return_mean"]
        print(f"| {name} | {seconds:.0f} | {steps:,} | {achieved:.1f} |", flush=True)


class Stopwatch(tune.Callback):
    """The time from one trial's last result until the next one's training begins."""

    def __init__(self) -> None:
        self.gaps: list[float] = []
        self.latest: float | None = None

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict, **_: Any
    ) -> None:
        now = time.perf_counter()
        if result["training_iteration"] == 1 and self.latest:
            self.gaps.append(now - result["time_this_iter_s"] - self.latest)
        self.latest = now


def run(folder: str, iterations: int, config: dict[str, Any], **options: Any) -> Any:
    stop = {"training_iteration": iterations}
    return tune.run(
        "QMIX", config={"env": ENV} | config, stop=stop, storage_path=folder, verbose=0, **options
    )


def reuse(folder: str, seed: int) -> None:
    for runners in (0, 1):
        watch, config = Stopwatch(), {"seed": seed, "num_env_runners": runners}
        run(
            folder,
            1,
            config,
            num_samples=6,
            max_concurrent_trials=1,
            reuse_actors=True,
            callbacks=[watch],
        )
        print(f"{runners} remote runners: trials start after {[round(g, 2) for g in watch.gaps]} s")


def sharing(folder: str, seed: int) -> None:
    for _ in range(3):
        seconds = []
        for trials in (1, 2):
            frames = run(folder, 12, {"seed": seed}, num_samples=trials).trial_dataframes.values()
            seconds.append([statistics.median(frame["time_this_iter_s"][2:]) for frame in frames])
        print(
            "Two trials run at",
            [f"{seconds[0][0] / own:.0%}" for own in seconds[1]],
            "of solo speed",
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (asha, reuse, sharing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    ray.init(include_dashboard=False, log_to_driver=False)
    with tempfile.TemporaryDirectory() as storage:
        parts[options.part](storage, options.seed)
