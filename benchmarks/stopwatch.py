"""Callbacks that put the time into results, and the command run as users run it."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_vdn_qmix.cli.experiments import Experiment


class Stopwatch(RLlibCallback):
    """The `clock` stands still in evaluations. `ready` is when the first env step can be taken."""

    off_the_clock = 0.0

    def on_algorithm_init(self, **_: Any) -> None:
        self.ready = time.time()

    def on_evaluate_start(self, **_: Any) -> None:
        self.off_the_clock -= time.time()

    def on_evaluate_end(self, **_: Any) -> None:
        self.off_the_clock += time.time()

    def on_train_result(self, *, result: dict, **_: Any) -> None:
        result.update(clock=time.time() - self.off_the_clock, ready=self.ready)


def train(experiment: Experiment, folder: Path) -> tuple[float, list[dict[str, Any]]]:
    """When the command `train` was started, and the results of its one trial."""
    experiment.changed(["callbacks=stopwatch.Stopwatch"]).write(file := folder / "given.yaml")
    command = [Path(sys.executable).with_name("rllib-vdn-qmix"), "train", file, "--out", folder]
    started = time.time()
    subprocess.run(
        [*command, "--episodes=0"], cwd=Path(__file__).parent, stdout=sys.stderr, check=True
    )
    (log,) = folder.glob("*/*/result.json")
    return started, list(map(json.loads, log.read_text().splitlines()))
