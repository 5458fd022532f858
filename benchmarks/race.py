"""Race to a fixed return: print the table and draw the curves.

A peer is any command. It gets a seed as its last argument, and for each greedy evaluation over 100
episodes prints a line that starts with

    STEPS SECONDS RETURN

Its seconds count from its own start, without the evaluations. It is ended at the goal, or after 25
times our median time, or after --most-seconds. It may use every core. Of a task's peers, the
quickest counts. A task without one is raced against this package with the papers'
preset, and against the same with a plain step-by-step learner.

Each finished run is kept in the --out folder and not run again, so a race can be continued.
"""

import argparse
import contextlib
import math
import re
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
from tasks import TASKS, Task

from rllib_vdn_qmix.cli import plots

OURS = "rllib-vdn-qmix"
PATIENCE = 25


def run(command: list[str], task: Task, log: Path, *, most_seconds: float | None) -> np.ndarray:
    """The rows of steps, seconds and return. Our own runs have no `most_seconds`, and end."""
    if not log.exists():
        print(f"Running {log.stem}", file=sys.stderr)
        rows = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            for line in child.stdout or ():
                with contextlib.suppress(ValueError):
                    steps, seconds, value = map(float, line.split()[:3])
                    rows.append((steps, seconds, value))
                    is_over = value >= task.goal or steps >= task.most_steps
                    if most_seconds and (is_over or seconds >= most_seconds):
                        child.terminate()
                        break
            else:
                if child.wait() or not rows:
                    sys.exit(f"{shlex.join(command)} failed, or printed no STEPS SECONDS RETURN.")
        np.savetxt(log, rows, "%.10g")
    return np.loadtxt(log, ndmin=2)


def median_to_goal(runs: list[np.ndarray], task: Task, column: int) -> float:
    return statistics.median(r[-1, column] if r[-1, 2] >= task.goal else math.inf for r in runs)


def print_rows(name: str, task: Task, runs: dict[str, list[np.ndarray]]) -> None:
    ours = median_to_goal(runs[OURS], task, 1)
    for who, own in runs.items():
        marks = ["" if r[-1, 2] >= task.goal else ">" for r in own]
        steps, seconds = (
            ", ".join(f"{m}{r[-1, column] / unit:,.0f}" for m, r in zip(marks, own, strict=True))
            for column, unit in ((0, 1000), (1, 1))
        )
        median, at_least = median_to_goal(own, task, 1), statistics.median(r[-1, 1] for r in own)
        ratio = f"{median / ours:.1f}" if median < math.inf else f">{at_least / ours:.1f}"
        cells = [
            who,
            steps,
            seconds,
            ", ".join(f"{r[-1, 2]:.3g}" for r in own),
            ratio * (who != OURS),
        ]
        print(f"| {name} to {task.goal:g} | {' | '.join(cells)} |")


def draw(results: dict[str, dict[str, list[np.ndarray]]], path: Path) -> None:
    columns = min(len(results), 2)
    rows = math.ceil(len(results) / columns)
    with plots.picture(path, width=5 * columns, height=3.1 * rows) as figure:
        for index, (name, runs) in enumerate(results.items(), 1):
            axes = figure.add_subplot(rows, columns, index, title=name)
            curves = {who: [r[:, 1:].T for r in own] for who, own in runs.items()}
            plots.draw_curves(axes, curves, x="Seconds", y="Greedy return")
            axes.axhline(TASKS[name].goal, color="grey", linestyle=":")
            axes.set_xlim(left=0)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument(
        "--peer", nargs=3, action="append", default=[], metavar=("TASK", "NAME", "COMMAND")
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--one-seed-after", type=float, default=900, help="a peer this slow, in seconds, runs once"
    )
    parser.add_argument("--most-seconds", type=float, default=math.inf, help="of a peer's run")
    parser.add_argument("--out", type=Path, default=Path("results/race"))
    options = parser.parse_args()
    if unraced := {task for task, *_ in options.peer} - set(options.tasks):
        parser.error(f"There are peers for {sorted(unraced)}, but the tasks are {options.tasks}.")
    options.out.mkdir(parents=True, exist_ok=True)

    results: dict[str, dict[str, list[np.ndarray]]] = {}
    for name in options.tasks:
        contender = [sys.executable, str(Path(__file__).with_name("contender.py")), name]
        peers = {who: shlex.split(command) for task, who, command in options.peer if task == name}
        stand_ins = {who: [*contender, who] for who in ("papers' preset", "step by step")}
        if not peers:
            print(f"{name} has no peer: it is raced against this package's own {list(stand_ins)}.")
        results[name] = {}
        for who, command in ({OURS: [*contender, "ours"]} | (peers or stand_ins)).items():
            runs = results[name][who] = []
            for seed in range(options.seeds):
                log = options.out / (re.sub(r"\W+", "-", f"{name} {who} {seed}") + ".txt")
                limit = None
                if who in peers:
                    ours = median_to_goal(results[name][OURS], TASKS[name], 1)
                    limit = min(PATIENCE * ours, options.most_seconds)
                runs.append(run([*command, str(seed)], TASKS[name], log, most_seconds=limit))
                if who != OURS and runs[0][-1, 1] > options.one_seed_after:
                    break

    print("| Task | Who | Thousand steps, by seed | Seconds | Last score | Median over ours |")
    print("|---|---|---|---|---|---|")
    for name, runs_by_who in results.items():
        print_rows(name, TASKS[name], runs_by_who)
    draw(results, options.out / "race.png")
    print(f"The curves are in {options.out / 'race.png'}")


if __name__ == "__main__":
    main()
