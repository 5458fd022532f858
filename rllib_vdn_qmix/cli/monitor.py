"""Follows Tune's trials: draws their progress, stops them, and has them saved on a signal."""

import contextlib
import math
import os
import re
import signal
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from ray import tune
from ray.tune.utils import flatten_dict
from rich import progress
from rich.console import Console

from rllib_vdn_qmix.cli.experiments import STEPS
from rllib_vdn_qmix.cli.results import GREEDY, RETURN
from rllib_vdn_qmix.core.rules import suggestion
from rllib_vdn_qmix.rllib import signals
from rllib_vdn_qmix.rllib.judge import GREEDY_RETURN, RANDOM_RETURN
from rllib_vdn_qmix.training.notices import NOTICES

_CLOCKS = (STEPS, "timesteps_total", "training_iteration", "time_total_s")
_SAVE_PERIOD_S = 300
_LINE_PERIOD_S = 10


class Limits(tune.Stopper):
    """Tune's `stop` dict, but a key that no result has stops all."""

    def __init__(self, stop: Mapping[str, float]) -> None:
        self._stop = flatten_dict(dict(stop))
        self.mistake = ""

    @classmethod
    def _unpickle(cls, stop: Mapping[str, float]) -> Self:
        """Tune's records of the runs of 0.2.0 and 0.3.0 name this."""
        return cls(stop)

    def are_reached(self, flat: Mapping[str, Any]) -> bool:
        return any(key in flat and flat[key] >= limit for key, limit in self._stop.items())

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        flat = flatten_dict(result)
        for key in self._stop:
            if key not in flat and not key.startswith("learners/"):
                unevaluated = key.startswith("evaluation/") and "evaluation" not in result
                hint = " Set evaluation_interval." if unevaluated else suggestion(key, flat)
                self.mistake = f"stop: no result has {key!r}.{hint}"
        return self.are_reached(flat)

    def stop_all(self) -> bool:
        return bool(self.mistake)


class Monitor(tune.Callback):
    """Where no terminal shows the bars, a line is printed now and then.

    Attributes:
        interrupted: The number of the signal that asked to end the run, or 0.
        errors: By trial, what it failed with.
    """

    def __init__(self, stop: Mapping[str, float]) -> None:
        self.interrupted = 0
        self.errors: dict[Any, str] = {}
        self._clocks = {
            key: limit for key, limit in stop.items() if key in _CLOCKS and limit < math.inf
        }
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[Any, progress.TaskID] = {}
        self._saved_at: dict[Any, float] = {}
        self._printed_at: dict[Any, float] = {}
        self._unsaved: set[Any] = set()
        self._ending = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        def interrupt(number: int, _: Any) -> None:
            # A scheduler may well send its signal twice, so only Ctrl-C can hurry.
            signal.signal(signal.SIGINT, previous[signal.SIGINT])
            if self.interrupted:
                return
            self.interrupted = number
            try:
                os.write(2, b"\nSaving after this iteration. Press Ctrl-C to quit at once.\n")
            except OSError:  # The terminal has closed.
                for stream in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

        # nohup ignores SIGHUP, so that the run goes on.
        heeded = [n for n in signals.ENDING if signal.getsignal(n) != signal.SIG_IGN]
        previous = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, *heeded)}
        try:
            with self._bars:
                yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._tasks[trial] = self._bars.add_task(
            f"{trial} starts", total=1 if self._clocks else None
        )
        self._saved_at[trial] = time.monotonic()
        if not self.interrupted:
            self._unsaved.add(trial)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict, **_: Any
    ) -> None:
        flat, now = flatten_dict(result), time.monotonic()
        done = min(1, max((flat[key] / limit for key, limit in self._clocks.items()), default=0))
        returns = {
            "return": flat[RETURN],
            "greedy": flat.get(GREEDY, flat.get(GREEDY_RETURN, math.nan)),
            "random": flat.get(RANDOM_RETURN, math.nan),
        }
        text = f"{trial}  {flat[STEPS]:>9,} steps" + "".join(
            f"  {name} {value:8.4g}" for name, value in returns.items() if not math.isnan(value)
        )
        self._bars.update(self._tasks[trial], description=text, completed=done)
        if self.interrupted or now - self._saved_at[trial] >= _SAVE_PERIOD_S:
            result["should_checkpoint"] = True
        if result[NOTICES]:
            self._console.print(f"{trial}: {result[NOTICES]}")
        if self.interrupted:
            return
        if self._bars.disable and now - self._printed_at.get(trial, 0) >= _LINE_PERIOD_S:
            left = f"  {flat['time_total_s'] * (1 / done - 1):,.0f} s left" if done else ""
            self._console.print(text + left)
            self._printed_at[trial] = now

    def on_trial_save(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._saved_at[trial] = time.monotonic()
        if self.interrupted:
            self._unsaved.discard(trial)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._unsaved.discard(trial)
        if trial in self._tasks:
            self._bars.update(self._tasks[trial], total=1, completed=1)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.on_trial_complete(iteration, trials, trial)
        # The message follows the traceback's last frame. A full disk has no copy of this file.
        text = Path(trial.error_file).read_text(errors="replace")
        self.errors[trial] = re.split(r'(?m)^  File ".*\n(?:    .*\n)*', text)[-1].strip()

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        if self.interrupted and not self._unsaved and not self._ending:
            self._ending = True
            # On this signal Tune writes down the experiment, and returns.
            signal.raise_signal(signal.SIGUSR1)
