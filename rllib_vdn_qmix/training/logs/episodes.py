"""Checks that the rows of logs make whole episodes, and turns those into sequences."""

from collections.abc import Iterator, Mapping

import numpy as np

from rllib_vdn_qmix.core.acting import Advice
from rllib_vdn_qmix.core.data.recorder import Recorder, View
from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.explorers import GREEDY
from rllib_vdn_qmix.core.heads import corner, for_heads, real_actions
from rllib_vdn_qmix.core.model import TeamModel
from rllib_vdn_qmix.core.player import Player
from rllib_vdn_qmix.core.progress import START
from rllib_vdn_qmix.training.logs.files import LogFiles
from rllib_vdn_qmix.training.logs.rows import Rows, log_error, read_rows
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.settings import Settings

_MOST_EPISODES_AT_ONCE = 512


def logged_sequences(
    files: LogFiles, plan: Plan, settings: Settings, models: Mapping[str, TeamModel]
) -> Iterator[dict[str, Sequences]]:
    """All the logs, some episodes at a time, for the teams that have `models`.

    Those play along, so that sequences are cut, and carry memory, as in training.
    """
    first_step = None
    for chunk in files.chunks():
        parts = [read_rows(file, table, plan) for file, table in chunk]
        rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        numbers = np.unique(rows.episode.astype(str), return_inverse=True)[1]
        order = np.lexsort((rows.step, rows.agent, numbers))
        rows, numbers = rows.take(order), numbers[order]
        first_step = min(int(rows.step.min()), 1) if first_step is None else first_step
        _check(rows, numbers, first_step)
        for start in range(0, numbers[-1] + 1, _MOST_EPISODES_AT_ONCE):
            own = (numbers >= start) & (numbers < start + _MOST_EPISODES_AT_ONCE)
            played = _Episodes(rows.take(own), numbers[own] - start, first_step, plan)
            found = {team: played.replay(team, model, settings) for team, model in models.items()}
            yield {team: sequences for team, sequences in found.items() if sequences}


def _check(rows: Rows, numbers: np.ndarray, first_step: int) -> None:
    """The rows are in the order of episode, agent and step."""

    def refuse(is_bad: np.ndarray, problem: str, *, steps: np.ndarray = rows.step) -> None:
        for row in np.flatnonzero(is_bad)[:1]:
            raise log_error(rows.file[row], rows.episode[row], steps[row], problem)

    refuse(rows.step < first_step, "other episodes start at step 1. Count all from 0, or from 1")
    goes_on = np.append((np.diff(numbers) == 0) & (np.diff(rows.agent) == 0), False)
    leap, acts = np.append(np.diff(rows.step), 0), rows.acts
    refuse(goes_on & (leap == 0), "an agent has a duplicate row. Keep one for each agent and step")

    moments, moment = np.unique(np.stack([numbers, rows.step]), axis=1, return_inverse=True)
    is_first = np.append(True, np.diff(moments[0]) > 0)
    expected = np.where(is_first, first_step, np.roll(moments[1], 1) + 1)[moment]
    refuse(rows.step > expected, "there is a gap: no agent has a row", steps=expected)
    takes_turns = np.bincount(moments[0], np.bincount(moment, acts) > 1)[numbers] == 0
    refuse(
        goes_on & (leap > 1) & ~takes_turns,
        "there is a gap: an agent has no row. If it waited, give it one with no observation",
        steps=rows.step + 1,
    )

    is_done = rows.terminated | rows.truncated
    follows_done = np.roll(goes_on & is_done, 1)
    refuse(
        follows_done & (acts | goes_on),
        "an agent goes on after it was terminated or truncated. Give each episode its own id",
    )
    is_last_step = np.append(is_first[1:], True)[moment]
    has_end = np.bincount(numbers, is_done)[numbers] > 0
    refuse(
        ~goes_on & ~is_done & ~follows_done & ~(takes_turns & has_end & ~is_last_step),
        "there is a gap: an agent has no more rows, but is neither terminated nor truncated. Set "
        "truncated where a log just stops",
        steps=rows.step + 1,
    )
    refuse(
        rows.sees & ~acts & goes_on,
        "an agent has an observation but no action, which only the row after a truncation may",
    )
    if rows.state.shape[1]:
        refuse(acts & (np.bincount(moment, rows.has_state) == 0)[moment], "no row has the state")


class _Episodes:
    """Whole episodes as arrays by moment and agent. Each has one moment more than it has steps."""

    def __init__(self, rows: Rows, numbers: np.ndarray, first_step: int, plan: Plan) -> None:
        self._plan, acts, steps = plan, rows.acts, rows.step - first_step
        is_after = np.append(False, (np.diff(numbers) == 0) & (np.diff(rows.agent) == 0))
        is_after &= np.roll(rows.terminated | rows.truncated, 1)
        self._lengths = np.zeros(numbers[-1] + 1, int)
        np.maximum.at(self._lengths, numbers[~is_after], steps[~is_after] + 1)
        self._starts = np.cumsum(self._lengths + 1) - self._lengths - 1
        shape = (int(self._lengths.sum()) + len(self._lengths), len(plan.codecs))
        moment = self._starts[numbers] + np.minimum(steps, self._lengths[numbers])
        # Each place's row, or -1. One who is truncated is shown again: as it is, or as it was.
        self._row, self._cut = np.full(shape, -1), np.zeros(shape, bool)
        latest = np.maximum.accumulate(np.where(rows.sees, np.arange(len(acts)), 0))
        cut = np.flatnonzero(rows.truncated & ~rows.terminated & ~is_after)
        cut = cut[
            (rows.agent[latest[cut]] == rows.agent[cut]) & (numbers[latest[cut]] == numbers[cut])
        ]
        after = np.minimum(cut + 1, len(acts) - 1)
        shown = np.where(is_after[after] & rows.sees[after], after, latest[cut])
        self._row[moment[cut] + 1, rows.agent[cut]] = shown
        self._cut[moment[cut] + 1, rows.agent[cut]] = True
        self._row[moment[acts], rows.agent[acts]] = np.flatnonzero(acts)
        self._rewards = np.zeros(shape, np.float32)
        self._rewards[moment[~is_after], rows.agent[~is_after]] = rows.reward[~is_after]
        state_row = np.full(shape[0], -1)
        state_row[moment[rows.has_state]] = np.flatnonzero(rows.has_state)
        known = np.maximum.accumulate(np.where(state_row >= 0, np.arange(shape[0]), 0))
        self._rows, self._state_row = rows, state_row[known]

    def replay(self, team: str, model: TeamModel, settings: Settings) -> Sequences | None:
        agents, count = list(self._plan.codecs), len(self._lengths)
        columns = [agents.index(agent) for agent in self._plan.teams[team].agents]
        recorder = Recorder(
            model.dims,
            model.options,
            num_envs=count,
            max_steps=settings.max_seq_len,
            returns=settings,
            is_advised=True,
        )
        player, envs = Player(model, num_envs=count, recorder=recorder), np.arange(count)
        progress, rng = START._replace(episode_steps=self._lengths.mean()), np.random.default_rng()
        view, actions = self._view(self._starts, columns, model, is_last=envs < 0)
        player.begin(envs, view)
        for step in range(1, self._lengths.max() + 1):
            advice = Advice(actions, np.ones(len(envs), bool))
            player.act(envs, view, explorer=GREEDY, progress=progress, rng=rng, advice=advice)
            moments, ended = self._starts[envs] + step, self._lengths[envs] == step
            view, actions = self._view(moments, columns, model, is_last=ended)
            rewards = settings.clipped(self._rewards[moments - 1][:, columns])
            player.observe(envs, view, rewards=rewards, ended=ended)
            envs, actions, view = envs[~ended], actions[~ended], View(*(a[~ended] for a in view))
        return recorder.take()

    def _view(
        self, moments: np.ndarray, columns: list[int], model: TeamModel, *, is_last: np.ndarray
    ) -> tuple[View, np.ndarray]:
        rows, dims, index = self._rows, model.dims, self._row[moments]
        seen = rows.observations[index] * (index >= 0)[..., None]
        state = rows.state[self._state_row[moments]]
        if self._plan.info.state_is_joined:
            sizes = (codec.features.size for codec in self._plan.codecs.values())
            state = np.concatenate([seen[:, n, :size] for n, size in enumerate(sizes)], 1)
        index, part = index[:, columns], corner(dims.value_shape, rows.action_mask.shape[1:])
        cut = self._cut[moments][:, columns] & ~is_last[:, None]
        present = (index >= 0) & ~cut
        real = real_actions(dims.heads)
        masks = rows.action_mask[index][:, :, *part]
        is_given = for_heads(index >= 0, masks[..., 0]) & masks.any(-1)
        view = View.of(
            seen[:, columns, : dims.observation.size],
            state[:, : None if dims.state else 0],
            np.where(is_given[..., None], masks, real),
            present=present,
            cut=cut,
            mixed=model.options.mixer is not None,
        )
        actions = rows.actions[index][:, :, *part[:-1]]
        return view, np.where(for_heads(present, actions), actions, -1)
