"""One-step matrix games."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_vdn_qmix.envs.games.base import TeamGame

_NAMED = {
    "non_monotonic": [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]],
    "climbing": [[11, -30, 0], [-30, 7, 0], [0, 6, 5]],
}


class MatrixGame(TeamGame):
    """The team is paid one cell of `payoff`, which has an axis for each agent.

    Args:
        payoff: A nested list, or "non_monotonic", "climbing" or "penalty".
        penalty: The k of the penalty game, [[k, 0, 10], [0, 2, 0], [10, 0, k]]; -100 if not given.
    """

    metadata = {"name": "matrix_v0", "render_modes": []}  # noqa: RUF012

    def __init__(self, payoff: Any = "non_monotonic", penalty: float | None = None) -> None:
        if penalty is not None and not (isinstance(payoff, str) and payoff == "penalty"):
            raise ValueError('penalty belongs to payoff="penalty". Set that, or leave it out.')
        if isinstance(payoff, str):
            k = -100 if penalty is None else penalty
            named: dict[str, Any] = {**_NAMED, "penalty": [[k, 0, 10], [0, 2, 0], [10, 0, k]]}
            if payoff not in named:
                raise ValueError(
                    f"payoff must be a nested list or one of {list(named)}, not {payoff!r}."
                )
            payoff = named[payoff]
        self.payoff = np.array(payoff, float)
        if not self.payoff.ndim or not self.payoff.size:
            raise ValueError(f"payoff needs an axis for each agent, but is {payoff!r}.")
        agents = [f"agent_{index}" for index in range(self.payoff.ndim)]
        constant, joined = (spaces.Box(0, 1, (size,), np.float32) for size in (1, len(agents)))
        super().__init__(agents, observation=constant, action=spaces.Discrete(1), state=joined)
        self.action_spaces = dict(zip(agents, map(spaces.Discrete, self.payoff.shape), strict=True))

    def reset(self, seed: int | None = None, options: dict | None = None) -> Any:
        return self._begin()

    def step(self, actions: dict[str, int]) -> Any:
        cell = tuple(actions[agent] for agent in self.possible_agents)
        return self._answer(float(self.payoff[cell]), finished=self.agents)

    def _observe(self, agents: list[str]) -> dict[str, Any]:
        return {agent: np.ones(1, np.float32) for agent in agents}
