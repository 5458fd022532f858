"""The commands, and what becomes of their errors. Each imports what it needs, so help is quick."""

import contextlib
import errno
import logging
import os
import pydoc
import sys
import traceback
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import rllib_vdn_qmix as api
from rllib_vdn_qmix.analysis import FILM_STEPS, MAX_STEPS

DEBUG = "RLLIB_VDN_QMIX_DEBUG"

app = typer.Typer(
    help="Train cooperative teams with VDN, QMIX and their relatives, and see what they learnt.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _count(text: str) -> int:
    """A whole number above 0, which may be written as 100_000 or 1e5."""
    number = float(text)
    if number < 1 or not number.is_integer():
        raise ValueError(text)
    return int(number)


Source = Annotated[str, Argument(help="A YAML file of experiments, or an algorithm such as QMIX.")]
Env = Annotated[str | None, Argument(help="After an algorithm: an env's id, or module.Class.")]
Checkpoint = Annotated[Path, Argument(help="A checkpoint, or the results of one trial.")]
_PLAYER = 'A checkpoint, a folder of results, "random", or a rule as module.function.'
Player = Annotated[str, Argument(help=_PLAYER)]
PlayedEnv = Annotated[
    str | None, Option(help="An env's id, or module.Class. A checkpoint knows its own.")
]
Episodes = Annotated[int, Option(min=1)]
Resume = Annotated[bool, Option("--resume", help="Go on with the last run of this name.")]
Settings = Annotated[
    list[str],
    Option(
        "--set",
        "-s",
        metavar="NAME=VALUE",
        help="Such as lr=5e-4 or env_config.N=4. See `options`.",
    ),
]
EnvSettings = Annotated[
    list[str], Option("--set", "-s", metavar="env_config.NAME=VALUE", help="Change the env.")
]
Steps = Annotated[
    int | None,
    Option(parser=_count, metavar="N", help="Env steps. Else the file's, or 100,000."),
]
Name = Annotated[str | None, Option(help="The name of the run's folder.")]
Out = Annotated[Path, Option(help="Where that folder goes.")]
Address = Annotated[str | None, Option(help="Join this Ray cluster instead of starting a Ray.")]
Seed = Annotated[int, Option(min=0, help="Picks the episodes.")]
MaxSteps = Annotated[int, Option(min=1, help="An episode is cut after this many steps.")]
Team = Annotated[str | None, Option(help="Needed if several teams were trained.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
def train(
    source: Source,
    env: Env = None,
    settings: Settings = [],
    steps: Steps = None,
    seed: Annotated[
        int | None, Option(min=0, help="The first seed. Else the file's, or 0.")
    ] = None,
    seeds: Annotated[int | None, Option(min=1, help="How many seeds to train.")] = None,
    resume: Resume = False,
    episodes: Annotated[int, Option(min=0, help="Greedy episodes to play at the end.")] = 100,
    name: Name = None,
    out: Out = Path("results"),
    address: Address = None,
) -> None:
    """Train a team. Ctrl-C, SIGTERM and an env that fails all leave a checkpoint."""
    from rllib_vdn_qmix.cli import cluster

    # Imports take most of the start. With a Ray of our own, the trial's go on beside ours.
    with contextlib.nullcontext() if address else cluster.connected(warm=True):
        from rllib_vdn_qmix.cli import runs

        runs.train(
            runs.plan(source, env, settings, steps, name),
            seed=seed,
            seeds=seeds,
            resume=resume,
            episodes=episodes,
            out=out,
            address=address,
        )


@app.command()
def sweep(
    source: Source,
    env: Env = None,
    settings: Settings = [],
    steps: Steps = None,
    space: Annotated[Path | None, Option(help="A YAML search space. Else the shipped one.")] = None,
    trials: Annotated[int, Option(min=1, help="How many settings to try.")] = 12,
    seed: Annotated[int | None, Option(min=0, help="Else the file's, or 0.")] = None,
    resume: Resume = False,
    name: Name = None,
    out: Out = Path("results"),
    address: Address = None,
) -> None:
    """Search with ASHA, and write the winner as an experiment that train takes."""
    from rllib_vdn_qmix.cli import runs

    base = runs.only(runs.plan(source, env, settings, steps, name))
    runs.sweep(
        base,
        settings,
        space=space,
        trials=trials,
        seed=seed,
        resume=resume,
        name=name,
        out=out,
        address=address,
    )


@app.command()
def evaluate(
    player: Player,
    env: PlayedEnv = None,
    episodes: Episodes = 100,
    gif: Annotated[Path | None, Option(help="Also film one episode into this file.")] = None,
    as_json: Json = False,
    seed: Seed = 0,
    settings: EnvSettings = [],
    max_steps: MaxSteps = MAX_STEPS,
) -> None:
    """Print a player's mean return, with its 95% confidence interval."""
    from rllib_vdn_qmix.cli import reports

    if gif and gif.suffix.lower() != ".gif":
        raise ValueError(f"--gif writes a GIF, so {gif} must end in .gif.")
    playing = _play_options(seed, settings, max_steps)
    with reports.quiet():
        found = api.evaluate(player, env, episodes=episodes, **playing)
    print(reports.as_json(found) if as_json else found)
    if gif:
        playing["max_steps"] = min(max_steps, FILM_STEPS)
        with reports.quiet():
            frames = api.film(player, env, **playing)
        reports.write_gif(frames, gif)
        print(f"Wrote {gif}", file=sys.stderr)


@app.command()
def compare(
    players: Annotated[list[str], Argument(help=f"{_PLAYER} NAME=PLAYER gives one a name.")],
    env: PlayedEnv = None,
    episodes: Episodes = 100,
    table: Annotated[Path | None, Option(help="Also write a CSV file.")] = None,
    picture: Annotated[Path | None, Option(help="Also draw a PNG, SVG or PDF file.")] = None,
    as_json: Json = False,
    seed: Seed = 0,
    settings: EnvSettings = [],
    max_steps: MaxSteps = MAX_STEPS,
) -> None:
    """Play several players on the same episodes, and print their differences from the first."""
    from rllib_vdn_qmix.cli import reports

    pairs = ([p, p] if os.path.exists(p) or "=" not in p else p.split("=", 1) for p in players)
    if len(named := {pair[0]: pair[1] for pair in pairs}) < len(players):
        raise ValueError("Two players have the same name. Give each its own, as NAME=PLAYER.")
    playing = _play_options(seed, settings, max_steps)
    with reports.quiet():
        found = api.compare(named, env, episodes=episodes, table=table, picture=picture, **playing)
    print(reports.as_json(found) if as_json else found)


@app.command()
def record(
    player: Player,
    out: Annotated[Path, Argument(help="A new .parquet file, or a folder to add one to.")],
    env: PlayedEnv = None,
    episodes: Episodes = 100,
    seed: Seed = 0,
    settings: EnvSettings = [],
    max_steps: MaxSteps = MAX_STEPS,
) -> None:
    """Write a player's episodes as logs, which train takes as --set input=PATH."""
    from rllib_vdn_qmix.cli import reports

    with reports.quiet():
        playing = _play_options(seed, settings, max_steps)
        found = api.record(player, out, env, episodes=episodes, **playing)
    print(f"{found}\nWrote {out}")


@app.command()
def plot(
    runs: Annotated[list[Path], Argument(help="Folders of results, from train or from Tune.")],
    out: Annotated[Path, Option(help="A PNG, SVG or PDF file.")] = Path("curves.png"),
    against: Literal["steps", "time"] = "steps",
    metric: Annotated[str | None, Option(help="A result key. Else the return.")] = None,
) -> None:
    """Draw learning curves: the mean over seeds, in a band from the lowest to the highest."""
    from rllib_vdn_qmix.cli import plots, results

    curves, metric = results.read_curves(runs, axis=against, metric=metric)
    label = {results.GREEDY: "Greedy return", results.RETURN: "Return in training"}.get(
        metric, metric
    )
    with plots.picture(out, width=8, height=4.5) as figure:
        x = "Env steps" if against == "steps" else "Seconds"
        plots.draw_curves(figure.subplots(), curves, x=x, y=label)
    print(f"Wrote {out}")


@app.command()
def explain(
    checkpoint: Checkpoint,
    out: Annotated[Path | None, Option(help="Draw it into this PNG, SVG or PDF file.")] = None,
    as_json: Json = False,
    team: Team = None,
    seed: Seed = 0,
    settings: EnvSettings = [],
    max_steps: MaxSteps = MAX_STEPS,
) -> None:
    """Show one episode's values and credit, and a small game's joint table beside its payoff."""
    from rllib_vdn_qmix.cli import reports

    playing = _play_options(seed, settings, max_steps)
    with reports.quiet():
        explanation = api.explain(checkpoint, team=team, **playing)
    if as_json:
        print(reports.as_json(explanation))
    elif not out:
        reports.print_explanation(explanation)
    if out:
        from rllib_vdn_qmix.cli import plots

        plots.draw_explanation(explanation, out)
        print(f"Wrote {out}", file=sys.stderr)


@app.command()
def check(
    env: Annotated[str, Argument(help="An env's id, module.Class, or a YAML file of experiments.")],
    settings: Settings = [],
    steps: Annotated[int, Option(min=1, help="Random steps to play.")] = 500,
) -> None:
    """Play an env as training would, and report its teams, spaces, masks and episodes."""
    from rllib_vdn_qmix.cli import experiments, reports

    is_file = env.lower().endswith((".yaml", ".yml")) or Path(env).is_file()
    for experiment in experiments.find(env, None) if is_file else experiments.find("QMIX", env):
        with reports.quiet():
            found = experiment.changed(settings).check(steps=steps)
        print(*found, sep="\n\n")


@app.command()
def export(
    checkpoint: Checkpoint,
    out: Annotated[Path, Argument(help="The folder to write.")],
    team: Team = None,
) -> None:
    """Write a team's agent networks as ONNX, with a description of their inputs."""

    api.TeamPolicy.from_checkpoint(checkpoint, team).export_model(out)
    print(f"Wrote {out}")


@app.command()
def options(
    names: Annotated[list[str] | None, Argument(help="Only these. Else all.")] = None,
) -> None:
    """Print the options that --set and experiment files take, with their defaults and ranges."""
    from rllib_vdn_qmix.training import reference

    print(reference.describe(names))


def main(arguments: list[str] | None = None) -> None:
    """Any error becomes one message, unless the environment variable `DEBUG` names is set."""
    # The user's own env is in a module here.
    sys.path.insert(0, os.getcwd())
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if os.environ.get(DEBUG):
        return app(arguments)
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("default", category=UserWarning, module="rllib_vdn_qmix.cli")
            warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
            app(arguments)
    except Exception as error:
        sys.exit(f"Error: {_describe(error)}")
    finally:
        logging.disable(logging.NOTSET)


def _describe(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause and getattr(cause, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
        cause = cause.__context__
    if cause:
        return f"The disk is full: {cause}. What was written is kept. Make room, and use --resume."
    if isinstance(error, pydoc.ErrorDuringImport):
        error = error.__context__ or error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(frame.filename).is_relative_to(Path(api.__file__).parent)
    if isinstance(error, OSError) or (ours and isinstance(error, (ValueError, ImportError))):
        return str(error)
    from rllib_vdn_qmix.envs.failures import where_raised

    return (
        f"{type(error).__name__}: {error}\n{where_raised(error)} Set {DEBUG}=1 for the traceback."
    )


def _play_options(seed: int, settings: list[str], max_steps: int) -> dict[str, Any]:
    from rllib_vdn_qmix.cli import experiments

    changes = experiments.settings(settings)
    if others := changes.keys() - {"env_config"}:
        raise ValueError(
            f"{min(others)} comes from the checkpoint. Only env_config.NAME can be set."
        )
    return {"seed": seed, "env_config": changes.get("env_config", {}), "max_steps": max_steps}
