"""What `train` and `sweep` do, from their checks to their last words."""

import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
import typer
from ray.tune.utils import flatten_dict

from rllib_vdn_qmix.checkpoint.results import BEST
from rllib_vdn_qmix.cli import cluster, experiments, folders, sweeps, training, verdicts
from rllib_vdn_qmix.cli.experiments import Experiment
from rllib_vdn_qmix.cli.reports import quiet
from rllib_vdn_qmix.rllib.search_spaces import search_space

_LEAST_CHOOSING_EPISODES = 10


def plan(
    source: str, env: str | None, settings: list[str], steps: int | None, name: str | None
) -> list[Experiment]:
    found = [one.changed(settings, steps=steps) for one in experiments.find(source, env)]
    return [replace(only(found), name=name)] if name else found


def only(found: list[Experiment]) -> Experiment:
    if len(found) > 1:
        raise ValueError(f"A sweep and --name take one experiment, but the file has {len(found)}.")
    return found[0]


def train(
    planned: list[Experiment],
    *,
    seed: int | None,
    seeds: int | None,
    resume: bool,
    episodes: int,
    out: Path,
    address: str | None,
) -> None:
    planned = [training.with_seeds(one, first=seed, count=seeds) for one in planned]
    last_runs = [folders.last_run(out, one.name) for one in planned]
    # Of a file's experiments, those after an interrupted one have yet to start.
    resumed = [resume and (not n or folder.exists()) for n, folder in enumerate(last_runs)]
    for experiment, folder, goes_on in zip(planned, last_runs, resumed, strict=True):
        with quiet():
            experiment.check()
        if goes_on:
            training.check_resumable(experiment, folder)
    with cluster.connected(address):
        # A cluster may grow to fit, and its cores may be meant for others.
        training.check_room(() if address else planned)
        cores = 0 if address else ray.cluster_resources()["CPU"]
        for experiment, last, goes_on in zip(planned, last_runs, resumed, strict=True):
            folder = last if goes_on else folders.new_run(out, experiment.name)
            try:
                trials = training.train(experiment, folder, resume=goes_on, cores=cores)
            except training.Interrupted as interrupted:
                print(f"Saved in {folder}. To go on, repeat the command with --resume.")
                raise typer.Exit(interrupted.exit_code) from None
            _conclude(trials, episodes=episodes)
            print(f"Results and checkpoints are in {folder}")


def sweep(
    base: Experiment,
    settings: list[str],
    *,
    space: Path | None,
    trials: int,
    seed: int | None,
    resume: bool,
    name: str | None,
    out: Path,
    address: str | None,
) -> None:
    base = training.with_seeds(base, first=seed, count=None)
    if space:
        ranges = experiments.read_space(space)
        if (
            both := flatten_dict(ranges).keys()
            & flatten_dict(experiments.settings(settings)).keys()
        ):
            raise ValueError(f"{sorted(both)} is both set and searched. Leave out one of the two.")
    else:
        ranges = {k: v for k, v in search_space(base.run).items() if k not in base.config}
    search = sweeps.searching(base, ranges)
    with quiet():
        search.check()
    name = name or f"{base.name}-sweep"
    if resume:
        training.check_resumable(sweeps.described(search), folders.last_run(out, name))
    with cluster.connected(address):
        training.check_room(() if address else [search])
        folder = folders.last_run(out, name) if resume else folders.new_run(out, name)
        try:
            finalists = sweeps.sweep(search, folder, trials=trials, resume=resume)
        except training.Interrupted as interrupted:
            print(f"Saved in {folder}. To go on, repeat the command with --resume.")
            raise typer.Exit(interrupted.exit_code) from None
    by_checkpoint = {Path(trial.checkpoint.path): trial for trial in finalists}
    winner = verdicts.best_of(list(by_checkpoint), episodes=sweeps.FINAL_EPISODES)
    verdicts.copy_checkpoint(winner, folder / BEST)
    best = by_checkpoint[winner]
    config = {key: best.config[key] for key in base.config | ranges}
    replace(base, name=f"{base.name}-best", config=config).write(folder / "best.yaml")
    _, words = verdicts.judge(winner, demonstrations=config.get("demonstrations"), episodes=100)
    print(f"{best} won. {words}\nIts settings are in {folder / 'best.yaml'}")


def _conclude(trials: list[Any], *, episodes: int) -> None:
    means = []
    for trial in sorted(trials, key=str):
        config = trial.config
        if not (config["env"] or (config.get("evaluation_config") or {}).get("env")):
            print(f"{trial} has no env to play in. To score it, run evaluate with --env.")
            continue
        best = Path(trial.checkpoint.path)
        if config.get("keep_best", True):
            best = verdicts.settle_best(best, episodes=episodes or _LEAST_CHOOSING_EPISODES)
        if episodes:
            mean, words = verdicts.judge(
                best, demonstrations=config.get("demonstrations"), episodes=episodes
            )
            print(f"{trial}: {words}")
            means.append(mean)
    if len(means) > 1:
        print(f"Mean {statistics.mean(means):.4g}, from {min(means):.4g} to {max(means):.4g}")
