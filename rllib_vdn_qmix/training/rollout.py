"""What comes of play: sequences to learn from, and the outcomes of episodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.training.plan import Plan


class Outcome(NamedTuple):
    """One episode: each agent's return [M], the steps, and the numeric infos at its end.

    Episodes are numbered in the order in which they began.
    """

    returns: np.ndarray
    length: int
    infos: dict[str, float]
    terminated: bool = False
    number: int = 0


class Peak(NamedTuple):
    """The size of a reward, and words for what and where it was."""

    size: float = 0
    place: str = ""


@dataclass
class Rollout:
    """What a stretch of play gave.

    Attributes:
        sequences: By team, those completed in this stretch.
        outcomes: The episodes that ended.
        cut_short: Those that were given up, as they had not ended in time.
        unfinished: The episodes in progress, so far.
        steps: Env steps played.
        turns: [M], how often each agent acted.
        peak: The largest reward.
        failure: Words about an env that failed and was restarted, if there are any to say.
        demonstrated: The episodes that a teacher played, which are not among the `outcomes`.
    """

    sequences: dict[str, Sequences]
    outcomes: list[Outcome]
    cut_short: list[Outcome]
    unfinished: list[Outcome]
    steps: int
    turns: np.ndarray
    peak: Peak = field(default_factory=Peak)
    failure: str = ""
    demonstrated: list[Outcome] = field(default_factory=list)

    def env_steps(self) -> int:
        return self.steps

    def agent_steps(self) -> int:
        return int(self.turns.sum())


def final_infos(outcomes: Sequence[Outcome]) -> dict[str, float]:
    infos = defaultdict(list)
    for outcome in outcomes:
        for name, value in outcome.infos.items():
            infos[name].append(value)
    return {name: np.mean(values).item() for name, values in infos.items()}


def module_returns(outcomes: Sequence[Outcome], plan: Plan) -> dict[str, float]:
    """The mean return of each policy and team."""
    means = np.mean([outcome.returns for outcome in outcomes], 0).tolist()
    by_agent = dict(zip(plan.info.agents, means, strict=True))
    by_policy: dict[str, float] = defaultdict(float)
    for agent, value in by_agent.items():
        by_policy[plan.policies[agent]] += value
    return by_policy | {n: sum(by_agent[a] for a in team.agents) for n, team in plan.teams.items()}
