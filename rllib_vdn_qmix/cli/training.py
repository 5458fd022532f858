"""Runs experiments under Tune."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray.tune.utils import flatten_dict

from rllib_vdn_qmix.checkpoint.results import checkpoints_in, newest_whole
from rllib_vdn_qmix.cli import experiments, folders, tracking
from rllib_vdn_qmix.cli.experiments import Experiment
from rllib_vdn_qmix.cli.logs import Logs
from rllib_vdn_qmix.cli.monitor import Limits, Monitor
from rllib_vdn_qmix.cli.resuming import Resumed
from rllib_vdn_qmix.rllib.config import TeamQConfig
from rllib_vdn_qmix.rllib.ray_node import without_usage_tags

RECORD = "experiment.yaml"
_TAKEN_OVER = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}


class Interrupted(Exception):
    """A signal ended the run, after its trials were saved."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def with_seeds(experiment: Experiment, *, first: int | None, count: int | None) -> Experiment:
    """Seeds count up from `first`, or from the experiment's own, or from 0."""
    own = experiment.config.get("seed")
    if first is None and count is None and own is not None:
        return experiment
    if first is None:
        first = own if isinstance(own, int) else 0
    seeds = tune.grid_search(list(range(first, first + count))) if count else first
    return replace(experiment, config=experiment.config | {"seed": seeds})


def check_resumable(experiment: Experiment, folder: Path) -> None:
    if not (folder / RECORD).exists():
        raise ValueError(f"There is no run to resume in {folder}. Leave out --resume to start one.")
    (saved,) = experiments.read(folder / RECORD)
    there, here = (flatten_dict(one.config) | {"run": one.run} for one in (saved, experiment))
    for key in sorted(there.keys() | here.keys()):
        if there.get(key) != here.get(key):
            raise ValueError(
                f"The run in {folder} has {key}={there.get(key)!r}, not {here.get(key)!r}. Only "
                "when to stop can change at a resume: repeat the first command's other settings."
            )


def check_room(planned: Sequence[Experiment]) -> None:
    """Tune would wait for ever for a trial that does not fit."""
    there = ray.cluster_resources()
    for config in (config for experiment in planned for config in experiment.variants()):
        for name, amount in _resources(config).items():
            if amount > there.get(name, 0):
                raise ValueError(
                    f"A trial needs {amount:g} {name}, and there are {there.get(name, 0):g} here. "
                    "Ask for fewer runners, learners or GPUs, or join a cluster with --address."
                )


def train(
    experiment: Experiment, folder: Path, *, resume: bool = False, cores: float = 0
) -> list[Any]:
    """Tune's trials, all finished and saved. A resume with other limits continues finished ones.

    Trials take more than they ask for if there are `cores` to spare.
    """
    with folders.sole_writer(folder):
        if not resume or experiments.read(folder / RECORD)[0].stop != experiment.stop:
            experiment.write(written := folder / f"{RECORD}.partial")
            folders.set_aside(folder / RECORD)
            written.rename(folder / RECORD)
        trials = Resumed(Limits(experiment.stop)) if resume else None
        config = {"keep_best": True} | _on_two_cores(experiment, cores) | experiment.config
        return run_trials(
            replace(experiment, config=config), folder, name_of=_variant_name, search_alg=trials
        )


def run_trials(experiment: Experiment, folder: Path, *, name_of: Any, **options: Any) -> list[Any]:
    monitor, limits = Monitor(experiment.stop), Limits(experiment.stop)
    with monitor.watching(), mock.patch.dict(os.environ, _TAKEN_OVER), without_usage_tags():
        trials = tune.run(
            experiment.run,
            config=experiment.config,
            stop=limits,
            name=folder.name,
            storage_path=str(folder.resolve().parent),
            trial_name_creator=name_of,
            trial_dirname_creator=name_of,
            checkpoint_config=tune.CheckpointConfig(num_to_keep=2, checkpoint_at_end=True),
            callbacks=[monitor, Logs(), *tracking.make_loggers(experiment.loggers)],
            reuse_actors=True,
            log_to_file=True,
            sync_config=tune.SyncConfig(sync_artifacts=True),
            raise_on_failed_trial=False,
            verbose=0,
            **options,
        ).trials
    if failed := [_describe_failure(trial, reason) for trial, reason in monitor.errors.items()]:
        raise ValueError("\n".join(failed))
    if limits.mistake:
        raise ValueError(limits.mistake)
    if monitor.interrupted:
        raise Interrupted(monitor.interrupted)
    return trials


def _on_two_cores(experiment: Experiment, cores: float) -> dict[str, Any]:
    """Sampling overlaps however many cores there are, so that the weights do not depend on that."""
    variants = experiment.variants()
    overlaps = experiment.config.get("overlap_sampling", True) is True
    if not (overlaps and all(config.samples_beside_learner for config in variants)):
        return {}
    asked = sum(_resources(config)["CPU"] for config in variants)
    has_room = asked + len(variants) <= cores
    return {"overlap_sampling": True, "num_cpus_for_main_process": 1 + has_room}


def _resources(config: TeamQConfig) -> dict[str, float]:
    return config.algo_class.default_resource_request(config.to_dict()).required_resources


def _describe_failure(trial: Any, reason: str) -> str:
    folder = Path(trial.path)
    lines = [f"{trial} failed: {reason}"]
    if (log := folder / "error.txt").is_file() and log.stat().st_size:
        lines.append(f"See {log}")
    if saved := newest_whole(checkpoints_in(folder)):
        lines.append(f"It is saved in {saved}. train --resume goes on from there.")
    return "\n".join(lines)


def _variant_name(trial: Any) -> str:
    """Its seed, after its number in the grid if more than the seed varies."""
    grid = trial.evaluated_params.keys() - {"seed"}
    number = int(trial.trial_id.rpartition("_")[2])
    return f"variant_{number}_" * bool(grid) + f"seed_{trial.config['seed']}"
