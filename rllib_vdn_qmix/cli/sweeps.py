"""A search under ASHA, which can be resumed from its trials' own folders."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import tree
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator
from ray.tune.search.sample import Domain
from ray.tune.utils import flatten_dict, merge_dicts

from rllib_vdn_qmix.cli import folders, results
from rllib_vdn_qmix.cli.experiments import STEPS, Experiment
from rllib_vdn_qmix.cli.monitor import Limits
from rllib_vdn_qmix.cli.results import GREEDY
from rllib_vdn_qmix.cli.resuming import Resumed
from rllib_vdn_qmix.cli.training import RECORD, run_trials

_EVALUATIONS = 8
# The best few of the trials that ran to the end play this many more, to settle the winner.
_FINALISTS, FINAL_EPISODES = 3, 200


class _Asha(ASHAScheduler):
    """It first hears what each trial had reported before a resume."""

    def __init__(self, folder: Path, steps: float) -> None:
        first_rung = math.ceil(steps / _EVALUATIONS)
        super().__init__(STEPS, max_t=steps, grace_period=first_rung, reduction_factor=2)
        self._folder = folder

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        super().on_trial_add(tune_controller, trial)
        for row in results.read_results(self._folder / str(trial) / "result.json"):
            self.on_trial_result(tune_controller, trial, row)


def searching(experiment: Experiment, space: dict[str, Any]) -> Experiment:
    """The experiment with `space` in its config, and the evaluations that rank its trials."""
    steps = experiment.stop.get(STEPS, experiment.stop.get("timesteps_total"))
    if not steps:
        raise ValueError("A sweep compares trials by their env steps. Give --steps.")
    ranking = {
        "min_sample_timesteps_per_iteration": math.ceil(steps / _EVALUATIONS),
        "evaluation_interval": 1,
        "evaluation_duration": 50,
    }
    config = merge_dicts(ranking | experiment.config, space)
    return replace(experiment, stop={STEPS: steps} | experiment.stop, config=config)


def described(search: Experiment) -> Experiment:
    """With its ranges in words, which a file can hold."""

    def describe(value: Any) -> Any:
        return f"{value.get_sampler()} {value.domain_str}" if isinstance(value, Domain) else value

    return replace(search, config=tree.map_structure(describe, search.config))


def sweep(search: Experiment, folder: Path, *, trials: int, resume: bool) -> list[Any]:
    """The finalists."""
    steps, seed, limits = search.stop[STEPS], search.config["seed"], Limits(search.stop)
    draws = {"random_state": seed if isinstance(seed, int) else 0}
    with folders.sole_writer(folder):
        if not resume:
            described(search).write(folder / RECORD)
        found = run_trials(
            search,
            folder,
            name_of=lambda trial: f"trial_{int(trial.trial_id.rpartition('_')[2])}",
            num_samples=trials,
            metric=GREEDY,
            mode="max",
            search_alg=Resumed(limits, ends_early=True, **draws)
            if resume
            else BasicVariantGenerator(**draws),
            scheduler=_Asha(folder, steps),
        )
    last = {trial: flatten_dict(trial.last_result) for trial in found}
    finished = [trial for trial in found if limits.are_reached(last[trial])]
    return sorted(finished or found, key=lambda trial: -last[trial][GREEDY])[:_FINALISTS]
