"""A chain of shops that order from one depot, and the rule of thumb that they have used so far.

Each day a shop orders up to 8 crates, which come two days later. Demand follows the week, and a
promotion, which is announced three days ahead, doubles it. Unsold crates cost rent, and each day a
tenth of them spoil. The depot's van takes 12 crates a day; more cost extra, which ties the shops
together. The data are made up.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SHOPS, DAYS, MOST_ORDERED, VAN = 3, 28, 8, 12
PRICE, COST, RENT, EXTRA = 5.0, 2.0, 0.2, 2.0
WEEK = np.array([1.5, 1.5, 2, 2, 4, 6, 3])


class Stock(ParallelEnv):
    """A shop sees its stock, its two orders under way, the weekday and the promotions ahead."""

    def __init__(self, env_config: dict | None = None) -> None:
        self.possible_agents = [f"shop_{number}" for number in range(SHOPS)]

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Box(0, np.inf, (3 + 7 + 3,))

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Box(0, MOST_ORDERED, (), np.int64)

    def reset(self, seed: int | None = None, options: dict | None = None) -> Any:
        self.rng, self.day = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        self.promotions = self.rng.random((SHOPS, DAYS + 3)) < 0.15
        self.demand = self.rng.poisson(np.resize(WEEK, DAYS) * (1 + self.promotions[:, :DAYS]))
        self.stock, self.coming = np.full(SHOPS, 4), np.full((SHOPS, 2), 2)
        return self.observe(), self.by_shop([{}] * SHOPS)

    def step(self, actions: dict[str, Any]) -> Any:
        orders = np.array([actions[shop] for shop in self.possible_agents])
        self.stock += self.coming[:, 0]
        self.coming = np.column_stack([self.coming[:, 1], orders])
        sold = np.minimum(self.stock, self.demand[:, self.day])
        self.stock -= sold
        self.stock -= self.rng.binomial(self.stock, 0.1)
        extra = EXTRA * max(0, orders.sum() - VAN) / SHOPS
        profits = PRICE * sold - COST * orders - RENT * self.stock - extra
        self.day += 1
        self.agents = self.agents if self.day < DAYS else []
        rest = profits, [False] * SHOPS, [not self.agents] * SHOPS, [{}] * SHOPS
        return self.observe(), *map(self.by_shop, rest)

    def observe(self) -> dict[str, np.ndarray]:
        weekday = np.eye(7)[[self.day % 7] * SHOPS]
        ahead = self.promotions[:, self.day : self.day + 3]
        rows = np.column_stack([self.stock, self.coming, weekday, ahead])
        return self.by_shop(rows.astype(np.float32))

    def by_shop(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))


def order_up_to(observations: dict[str, np.ndarray], infos: dict) -> dict[str, int]:
    """The rule of thumb: keep 11 crates in stock or under way."""
    return {
        shop: int(np.clip(11 - seen[:3].sum(), 0, MOST_ORDERED))
        for shop, seen in observations.items()
    }
