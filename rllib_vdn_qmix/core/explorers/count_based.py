"""Epsilon-greedy, and once learning stalls, whole episodes that seek what was tried least."""

import math
from typing import Any

import numpy as np

from rllib_vdn_qmix.core.data.recorder import View
from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.explorers.base import Scout
from rllib_vdn_qmix.core.explorers.epsilon_greedy import EpsilonGreedy
from rllib_vdn_qmix.core.explorers.holding import hold
from rllib_vdn_qmix.core.explorers.stalls import LONGEST_PERIOD_STEPS, Stalls
from rllib_vdn_qmix.core.explorers.tabular import END, PRIZE, UNKNOWN, Table
from rllib_vdn_qmix.core.progress import Progress

_SHARE_OF_EPISODES, _EAGER_PERIODS, _HOLDING_PERIODS = 0.5, 10, 2
_LEAST_SHARE_KNOWN = 0.5
# The plan's value where every state within reach has been entered 1,600 times.
_NOTHING_NEW = 0.5
# The best reward is sought again until this share of all steps has had it.
_RARE = 0.01
_STEPS_PER_PLAN, _NOISE = 250, 1e-3


class CountBased(EpsilonGreedy):
    def scout(self, dims: TeamDims, num_envs: int) -> Scout | None:
        return _Counts(dims, num_envs)


class _Counts(Scout):
    """Each head of each agent counts its own observations and choices.

    Where observations do not recur exactly, agents hold random actions instead, for a few periods.
    """

    def __init__(self, dims: TeamDims, num_envs: int) -> None:
        self._num_actions, self._weights = dims.value_shape[-1], np.zeros(0)
        self._heads = math.prod(dims.value_shape[:-1])
        self._table: Table | None = None
        self.stalls = Stalls()
        self.leads, self.is_new = np.zeros(num_envs, bool), np.ones(num_envs, bool)
        self.returns = np.zeros(num_envs)
        # Each head's latest row and action, until it sees what came of them.
        self.rows, self.actions = np.zeros((2, num_envs, dims.num_agents * self._heads), int)
        self.steps = self.steps_at_plan = self.seen = self.known = self.prizes = 0
        self.total_reward, self.best_reward = 0.0, -math.inf
        self.does_recur, self.holding_periods = False, _HOLDING_PERIODS
        self.held, self.left = np.zeros((*self.rows.shape, self._num_actions)), self.rows.copy()

    def begin(self, envs: np.ndarray) -> None:
        self.leads[envs], self.is_new[envs] = False, True
        self.returns[envs], self.rows[envs], self.left[envs] = 0, END, 0

    def scores(
        self, envs: np.ndarray, view: View, progress: Progress, rng: np.random.Generator
    ) -> np.ndarray | None:
        self._follow_returns(progress)
        is_new, self.is_new[envs] = self.is_new[envs], False
        if (table := self._table) is not None:
            present = view.present.repeat(self._heads, 1)
            self._record(table, envs, present, found := self._find(table, view, present))
            self.rows[envs] = np.where(present, found, self.rows[envs])
        if not (self.leads.any() or self._share):
            return None
        starts = is_new & (rng.random(len(envs)) < self._share)
        if table is None or not self.does_recur:
            self.leads[envs[starts]] = True
            hold(self.held, self.left, rng)
            return self.held[envs].reshape(view.action_mask.shape)
        if self.steps - self.steps_at_plan >= _STEPS_PER_PLAN:
            self.steps_at_plan = self.steps
            table.plan(seeks_prize=self._is_prize_rare)
        rows = self.rows[envs]
        self.leads[envs[starts & (table.values[rows].max(1) > _NOTHING_NEW)]] = True
        values = table.action_values(rows)
        return (values + _NOISE * rng.random(values.shape)).reshape(view.action_mask.shape)

    def observe(
        self,
        envs: np.ndarray,
        view: View,
        *,
        actions: np.ndarray,
        acted: np.ndarray,
        rewards: np.ndarray,
        ended: np.ndarray,
    ) -> None:
        paid = rewards.sum(1)
        self.returns[envs] += paid
        self.stalls.returns += self.returns[envs[ended & ~self.leads[envs]]].tolist()
        is_prize = self._count_prizes(paid, self.leads[envs]) & self._is_prize_rare
        if (table := self._table) is None:
            return
        acted, present = acted.repeat(self._heads, 1), view.present.repeat(self._heads, 1)
        self.actions[envs] = np.where(acted, actions.reshape(acted.shape), self.actions[envs])
        if ended.any():
            # After a time limit, agents are still present, and see where they have got to.
            over = np.broadcast_to(ended[:, None], acted.shape)
            self._record(table, envs, over, self._find(table, view, over & present))
        if is_prize.any():
            self._record(table, envs, acted & is_prize[:, None], np.full(acted.shape, PRIZE))

    def get_state(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        table = None if self._table is None else self._table.get_state()
        return own | {"stalls": vars(self.stalls), "table": table}

    def set_state(self, state: dict[str, Any]) -> None:
        own = dict(state)
        self.stalls, self._table = Stalls(**own.pop("stalls")), None
        if table := own.pop("table"):
            self._table = Table(self._num_actions)
            self._table.set_state(table)
        self.__dict__.update(own)

    @property
    def _is_prize_rare(self) -> bool:
        return self.prizes < _RARE * self.steps

    @property
    def _share(self) -> float:
        """Of the new episodes. It sinks while they find nothing."""
        if not (self.stalls.is_stalled and (self.does_recur or self.holding_periods)):
            return 0
        return _SHARE_OF_EPISODES * (
            1 if self._is_prize_rare else min(1, _EAGER_PERIODS / self.stalls.idle)
        )

    def _follow_returns(self, progress: Progress) -> None:
        stalls = self.stalls
        if not stalls.returns and stalls.age(progress.env_steps) >= LONGEST_PERIOD_STEPS:
            # Where episodes do not end, a period of play counts as one.
            stalls.returns = self.returns[~self.leads].tolist()
            self.leads[:], self.is_new[:], self.returns[:] = False, True, 0
        was_holding = self._share and not self.does_recur
        if not stalls.end_period(progress.env_steps):
            return
        self.holding_periods -= bool(was_holding)
        self.does_recur = self.known > _LEAST_SHARE_KNOWN * self.seen
        self.seen = self.known = 0
        if self._table is not None and not self.does_recur:
            self._table = None
        elif self._table is None and stalls.idle.bit_count() == 1:
            # So an env whose observations never recur is tried ever more rarely.
            self._table, self.rows[:] = Table(self._num_actions), END

    def _count_prizes(self, paid: np.ndarray, led: np.ndarray) -> np.ndarray:
        """Whether each of the rewards `paid` is nearly the best so far."""
        self.steps, self.total_reward = self.steps + len(paid), self.total_reward + paid.sum()
        mean = self.total_reward / self.steps
        if (best := paid.max()) > self.best_reward:
            if self.best_reward < (best + mean) / 2:
                self.prizes = 0
                if led[paid.argmax()]:
                    self.holding_periods = _EAGER_PERIODS
                if self._table is not None:
                    self._table.forget_prizes()
            self.best_reward = best
        is_prize = paid > (self.best_reward + mean) / 2
        self.prizes += int(np.count_nonzero(is_prize))
        return is_prize

    def _find(self, table: Table, view: View, chosen: np.ndarray) -> np.ndarray:
        """[E, N * K], the rows of the heads `chosen`, by a projection of index and observation."""
        count, width = chosen.shape[1], view.observations.shape[2]
        if len(self._weights) != count + width:
            self._weights = np.random.default_rng(0).random(count + width)
        # Rounding hides that a product's last bits depend on the shape of the array.
        seen = (view.observations @ self._weights[count:]).repeat(self._heads, 1)
        codes, masks = (
            (seen + self._weights[:count]).round(9),
            view.action_mask.reshape(*seen.shape, -1),
        )
        rows = np.full(chosen.shape, END)
        rows[chosen], known = table.find(codes[chosen], masks[chosen])
        self.seen, self.known = self.seen + int(np.count_nonzero(chosen)), self.known + known
        return rows

    def _record(
        self, table: Table, envs: np.ndarray, chosen: np.ndarray, outcomes: np.ndarray
    ) -> None:
        """Note what came of the latest choices of the heads `chosen`."""
        rows = self.rows[envs]
        chosen = chosen & (rows > UNKNOWN)
        planned = self.leads[envs][chosen.nonzero()[0]]
        table.record(rows[chosen], self.actions[envs][chosen], outcomes[chosen], planned=planned)
