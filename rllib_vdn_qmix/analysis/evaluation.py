"""Greedy episodes, as returns or as pictures."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.training.rollout import Rollout, final_infos, module_returns
from rllib_vdn_qmix.training.sampler import Behaviour, Sampler

FILM_REMEDY = "It must take render_mode='rgb_array', and return an RGB array from render()."


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What `evaluate` found. Returns are summed over agents.

    Attributes:
        mean: The mean return.
        returns: Each episode's return. One seed gives all players the same episodes.
        length_mean: The mean number of steps in an episode.
        interval: The 95% confidence interval of `mean`, by Student's t; None for one episode.
        by_module: The mean return of each team and policy.
        infos: The mean of each numeric info of the episodes' last step.
        cut_episodes: How many had not ended after `max_steps`.
    """

    mean: float
    interval: tuple[float, float] | None
    returns: list[float]
    length_mean: float
    by_module: dict[str, float]
    infos: dict[str, float]
    cut_episodes: int

    def __str__(self) -> str:
        within = "95% interval {:.4g} to {:.4g}, ".format(*self.interval) if self.interval else ""
        cut = f", {self.cut_episodes} cut short" if self.cut_episodes else ""
        parts = self.by_module if len(self.by_module) > 1 else {}
        more = "".join(f"; {name} {value:.4g}" for name, value in (parts | self.infos).items())
        return f"Greedy return {self.mean:.4g} ({within}{len(self.returns)} episodes{cut}){more}"


def play(sampler: Sampler, episodes: int, *, max_steps: int, **options: Any) -> Rollout:
    if max_steps < 1:
        raise ValueError(f"max_steps must be at least 1, not {max_steps}.")
    return sampler.play_episodes(episodes, max_steps=max_steps, **options)


def evaluate_episodes(
    sampler: Sampler, behaviour: Behaviour, episodes: int, **options: Any
) -> Evaluation:
    # Importing this takes a while, and trials never need it.
    from scipy.special import stdtrit

    rollout = play(sampler, episodes, behaviour=behaviour, **options)
    outcomes = sorted(rollout.outcomes + rollout.cut_short, key=lambda outcome: outcome.number)
    returns = np.array([outcome.returns.sum() for outcome in outcomes])
    mean, interval = float(returns.mean()), None
    if episodes > 1:
        margin = float(stdtrit(episodes - 1, 0.975) * returns.std(ddof=1)) / math.sqrt(episodes)
        interval = (mean - margin, mean + margin)
    return Evaluation(
        mean=mean,
        interval=interval,
        returns=returns.tolist(),
        length_mean=float(np.mean([outcome.length for outcome in outcomes])),
        by_module=module_returns(outcomes, sampler.plan),
        infos=final_infos(outcomes),
        cut_episodes=len(rollout.cut_short),
    )


def film_episode(sampler: Sampler, behaviour: Behaviour, *, max_steps: int) -> list[np.ndarray]:
    """The first env's picture at the start and after each step."""
    frames: list[np.ndarray] = []

    def draw() -> None:
        env = sampler.envs.envs[0]
        frame: Any = env.render() if hasattr(env, "render") else None
        if np.ndim(frame) != 3:
            raise EnvError(f"The env gives no pictures. {FILM_REMEDY}")
        frames.append(np.array(frame, np.uint8))

    play(sampler, 1, behaviour=behaviour, max_steps=max_steps, watch=draw)
    return frames
