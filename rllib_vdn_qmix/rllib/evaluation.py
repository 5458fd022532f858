"""The functions that play episodes for `analysis`."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rllib_vdn_qmix.analysis import FILM_STEPS, MAX_STEPS
from rllib_vdn_qmix.analysis.evaluation import (
    FILM_REMEDY,
    Evaluation,
    evaluate_episodes,
    film_episode,
)
from rllib_vdn_qmix.analysis.explanation import Explanation, explain_episode
from rllib_vdn_qmix.analysis.recording import LogWriter, next_episode
from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.rllib.opening import has_config, open_player, open_runner
from rllib_vdn_qmix.rllib.players import runs_of
from rllib_vdn_qmix.rllib.policy import ACTING_CODE, TeamPolicy
from rllib_vdn_qmix.training.logs.files import SUFFIXES

if TYPE_CHECKING:
    from rllib_vdn_qmix.analysis.comparison import Comparison


def evaluate(
    player: Any,
    env: Any = None,
    env_config: Mapping[str, Any] | None = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    **code: Any,
) -> Evaluation:
    """Play episodes of up to `max_steps`. A team plays greedily.

    Args:
        player: A checkpoint, a folder of results, a policy, "random", or a rule: a function
            `(observations, infos) -> actions` on dicts by agent, or its dotted path.
        env: An id, a class or a creator. A checkpoint knows its own.
        env_config: It adds to a checkpoint's.
        **code: Replaces saved classes and functions, such as the `encoder`.
    """
    with open_player(player, env, env_config, code, seed=seed, episodes=episodes) as playing:
        return evaluate_episodes(*playing, episodes, max_steps=max_steps)


def compare(
    players: Mapping[str, Any],
    env: Any = None,
    env_config: Mapping[str, Any] | None = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    table: Any = None,
    picture: Any = None,
    **code: Any,
) -> Comparison:
    """`evaluate` each player on the same episodes. Differences are from the first.

    A list of players, or a folder with several trials, counts as one player's training seeds. All
    play in the env of the first checkpoint, as far as `env` and `env_config` do not change it.

    Args:
        table: A CSV file to write.
        picture: A PNG, SVG or PDF file to draw.
    """
    # scipy's statistics take a while to import.
    from rllib_vdn_qmix.analysis.comparison import Comparison

    runs = {str(name): runs_of(player) for name, player in players.items()}
    if not (runs and all(runs.values())) or episodes < 2:
        raise ValueError("A comparison needs players by name, and at least 2 episodes.")
    host = next((run for own in runs.values() for run in own if has_config(run)), None)
    returns = {name: np.zeros((len(own), episodes)) for name, own in runs.items()}
    for name, own in runs.items():
        for row, run in zip(returns[name], own, strict=True):
            with open_player(
                run, env, env_config, code, seed=seed, episodes=episodes, host=host
            ) as playing:
                row[:] = evaluate_episodes(*playing, episodes, max_steps=max_steps).returns
    found = Comparison.of(returns)
    if table:
        found.write_table(table)
    if picture:
        found.draw(picture)
    return found


def record(
    player: Any,
    path: Any,
    env: Any = None,
    env_config: Mapping[str, Any] | None = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    **code: Any,
) -> Evaluation:
    """As `evaluate`, and write the episodes as logs.

    Args:
        path: A new file that ends in .parquet, or a folder in which to make one.
    """
    file = Path(path).expanduser()
    if file.suffix.lower() not in SUFFIXES:
        names = (file / f"episodes_{number:05}.parquet" for number in itertools.count())
        file = next(name for name in names if not name.exists())
    if file.exists():
        raise FileExistsError(f"{file} exists. Give another name, or a folder.")
    first = 0 if file == Path(path).expanduser() else next_episode(file.parent)
    with (
        open_player(
            player, env, env_config, code, seed=seed, episodes=episodes, with_state=True
        ) as playing,
        LogWriter(playing[0], file, first_episode=first) as writer,
    ):
        return evaluate_episodes(*playing, episodes, max_steps=max_steps, watch=writer.watch)


def film(
    player: Any,
    env: Any = None,
    env_config: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    max_steps: int = FILM_STEPS,
    **code: Any,
) -> list[np.ndarray]:
    """The frames of the episode that `explain` plays. The env takes `render_mode="rgb_array"`."""
    shown = {**(env_config or {}), "render_mode": "rgb_array"}
    try:
        with open_player(player, env, shown, code, seed=seed, episodes=1) as playing:
            return film_episode(*playing, max_steps=max_steps)
    except (TypeError, NotImplementedError) as error:
        raise EnvError(f"The env gives no pictures ({error!r}). {FILM_REMEDY}") from error


def explain(
    checkpoint: Any,
    *,
    team: str | None = None,
    seed: int = 0,
    env_config: Mapping[str, Any] = {},
    max_steps: int = MAX_STEPS,
    **code: Any,
) -> Explanation:
    """Play one greedy episode of up to `max_steps`. Name the `team` if several were trained."""
    given = {name: code[name] for name in ACTING_CODE if name in code}
    policy = TeamPolicy.from_checkpoint(checkpoint, team, **given)
    with open_runner(
        checkpoint,
        code,
        seed=seed,
        env_config=env_config,
        most_envs=1,
        recorded_steps=max(max_steps, 1),
    ) as runner:
        trained = policy.team
        if runner.plan.shape() != trained.blueprint.plan.shape():
            trained = trained.under(runner.plan)
        return explain_episode(runner.sampler, trained, max_steps=max_steps)
