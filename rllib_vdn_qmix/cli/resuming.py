"""Has each trial go on from what its own folder holds.

Tune's record of an experiment is not read: after a kill it is stale, or names a torn checkpoint.
"""

import sys
from pathlib import Path
from typing import Any

from ray.tune.search import BasicVariantGenerator

from rllib_vdn_qmix.checkpoint.results import checkpoints_in, newest_whole
from rllib_vdn_qmix.checkpoint.storage import Folder
from rllib_vdn_qmix.cli import folders, results
from rllib_vdn_qmix.cli.experiments import STEPS
from rllib_vdn_qmix.cli.monitor import Limits
from rllib_vdn_qmix.rllib.ray_internals import hand_checkpoint

# Tune writes these anew each time that a trial starts.
_REWRITTEN = ("stdout", "stderr", "error.txt", "error.pkl")


class Resumed(BasicVariantGenerator):
    """The trials, each with its newest whole checkpoint. One at its `limits` is finished.

    With `ends_early`, so is one that a scheduler has stopped.
    """

    def __init__(self, limits: Limits, *, ends_early: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self._limits, self._ends_early = limits, ends_early

    def next_trial(self) -> Any:
        if trial := super().next_trial():
            print(f"{trial} {self._resume(trial)}", file=sys.stderr)
        return trial

    def _resume(self, trial: Any) -> str:
        # Left to Tune, the name may get a suffix.
        trial.relative_logdir = trial.storage.trial_dir_name = str(trial)
        folder = Path(trial.path)
        checkpoints = checkpoints_in(folder)
        # The next checkpoint is numbered after them all, whole or not.
        last = max((int(path.name.rpartition("_")[2]) for path in checkpoints), default=-1)
        news = "has no whole checkpoint, and starts from step 0."
        if checkpoint := newest_whole(checkpoints):
            steps = Folder(checkpoint).load("state", "experience", "env_steps")
            rows = results.read_results(folder / "result.json")
            row = next((row for row in rows if row[STEPS] == steps), {STEPS: steps})
            hand_checkpoint(trial, str(checkpoint), row)
            if self._limits.are_reached(row) or (self._ends_early and row.get("done")):
                trial.update_last_result(row)
                trial.set_status("TERMINATED")
                return f"is finished, at step {steps:,}."
            news = f"goes on from step {steps:,}, in {checkpoint.name}."
        trial.storage.current_checkpoint_index = last
        trial.invalidate_json_state()
        for name in _REWRITTEN:
            folders.set_aside(folder / name)
        return news
