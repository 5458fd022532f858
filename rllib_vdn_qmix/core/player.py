"""Plays one team in E envs at once."""

from typing import Any

import numpy as np
import torch

from rllib_vdn_qmix.core.acting import Advice, act, first_memory
from rllib_vdn_qmix.core.data.recorder import Recorder, View
from rllib_vdn_qmix.core.explorers.base import Explorer, Scout
from rllib_vdn_qmix.core.explorers.holding import HeldNoise
from rllib_vdn_qmix.core.heads import by_head, for_heads
from rllib_vdn_qmix.core.model import TeamModel
from rllib_vdn_qmix.core.progress import Progress

_STATE = ("_memory", "_last_actions", "_waited", "_most_at_once")


class Player:
    """Holds the agents' memory between steps, and feeds a `recorder` if it has one.

    Methods take the indices `envs` and arrays with a row for each.
    """

    def __init__(
        self,
        model: TeamModel,
        *,
        num_envs: int,
        recorder: Recorder | None,
        scout: Scout | None = None,
    ) -> None:
        self.model = model
        self.recorder, self.scout = recorder, scout
        self._is_training = False
        team = (num_envs, model.dims.num_agents)
        self._memory, self._last_actions = first_memory(model, num_envs)
        self._actions = np.zeros_like(self._last_actions)
        # Only a team whose actions have no table holds its noise.
        self._noise = None
        if model.dims.action_counts is None:
            self._noise = HeldNoise(num_envs, (team[1], *model.dims.value_shape))
        # Steps since each agent's latest turn (-inf before its first), and the largest turn so far.
        self._waited = np.zeros(team, np.float32)
        self._most_at_once = np.zeros(num_envs, np.int64)

    def begin(self, envs: np.ndarray, view: View) -> None:
        self._memory[envs] = self._most_at_once[envs] = 0
        self._last_actions[envs], self._waited[envs] = -1, -np.inf
        if self.recorder:
            self.recorder.begin(envs, view)
        if self.scout:
            self.scout.begin(envs)
        if self._noise:
            self._noise.begin(envs)

    def act(
        self,
        envs: np.ndarray,
        view: View,
        *,
        explorer: Explorer,
        progress: Progress,
        rng: np.random.Generator,
        is_training: bool = False,
        advice: Advice | None = None,
    ) -> np.ndarray:
        """The actions [E, N]. A scout has a part only in training."""
        if advice and self.recorder:
            self.recorder.note(envs, advice=advice.actions)
        model, rows, present = self.model, self._rows(envs), view.present
        memory, last_actions = self._memory[rows], self._last_actions[rows]
        self._progress = progress = model.own_progress(progress)
        led, self._is_training = None, is_training
        if self.scout and is_training:
            if (scores := self.scout.scores(envs, view, progress, rng)) is not None:
                led = self.scout.leads[envs], scores
        elif self.scout:
            self.scout.begin(envs)
        actions, values = act(
            model,
            observations=view.observations,
            action_mask=view.action_mask,
            present=present,
            memory=memory,
            last_actions=last_actions,
            explorer=explorer,
            progress=progress,
            rng=self._noise.advance(envs, rng)
            if self._noise and explorer.amount(progress)
            else rng,
            led=led,
            advice=advice,
        )
        if self.recorder and model.options.importance_weights:
            likely = explorer.agent_probabilities(
                torch.from_numpy(actions),
                values=torch.from_numpy(values),
                action_mask=torch.from_numpy(view.action_mask),
                progress=progress,
            ).numpy()
            likely[:, model.frozen] = likely[led[0] if led else []] = 0
            likely[advice.is_followed if advice else []] = 0
            self.recorder.note(envs, action_probs=likely * (present & ~view.truncated))
        if self.recorder and model.options.fingerprints:
            self.recorder.note(envs, fingerprints=model.fingerprint)
        self._memory[rows], self._last_actions[rows] = memory, last_actions
        self._actions[rows] = np.where(
            for_heads(view.truncated, actions), -1, actions * for_heads(present, actions)
        )
        self._waited[rows] = np.where(present, 0, self._waited[rows] + 1)
        self._most_at_once[rows] = np.maximum(self._most_at_once[rows], present.sum(1))
        return actions

    def observe(
        self, envs: np.ndarray, view: View, *, rewards: np.ndarray, ended: np.ndarray
    ) -> None:
        """Take in what the latest actions led to."""
        if not self.recorder:
            return
        rows = self._rows(envs)
        actions = self._actions[rows]
        if self.scout and self._is_training:
            acted = (self._waited[rows] == 0) & (by_head(actions)[..., 0] >= 0)
            self.scout.observe(
                envs, view, actions=actions, acted=acted, rewards=rewards, ended=ended
            )
        if self.model.options.mixer is not None and ended.any():
            view = self._next_turn_only(envs, view, ended)
        self.recorder.add(
            envs,
            view,
            actions=actions,
            rewards=rewards,
            last_actions=self._last_actions[rows],
            memory=self._memory[rows],
            ended=ended,
            progress=self._progress,
        )

    def get_state(self) -> dict[str, Any]:
        recorder = self.recorder.get_state() if self.recorder else None
        return {name[1:]: getattr(self, name) for name in _STATE} | {
            "recorder": recorder,
            "scout": self.scout.get_state() if self.scout else None,
            "noise": self._noise.get_state() if self._noise else None,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        for name in _STATE:
            getattr(self, name)[...] = state[name[1:]]
        if self.recorder:
            self.recorder.set_state(state["recorder"])
        if self.scout and state["scout"]:
            self.scout.set_state(state["scout"])
        if self._noise:
            self._noise.set_state(state["noise"])

    def _rows(self, envs: np.ndarray) -> np.ndarray | slice:
        return slice(None) if len(envs) == len(self._memory) else envs

    def _next_turn_only(self, envs: np.ndarray, view: View, ended: np.ndarray) -> View:
        """At a time limit, envs show every agent, even where they take turns.

        Q_tot sums over those who act, so it would bootstrap from too many. Keep as many as ever
        acted at once, starting with those who waited longest.
        """
        most = self._most_at_once[envs]
        crowded = np.flatnonzero(ended & (view.present.sum(1) > most))
        if not len(crowded):
            return view
        present, observations = view.present.copy(), view.observations.copy()
        for index in crowded:
            shown = np.flatnonzero(present[index])
            later = shown[
                np.argsort(-self._waited[envs[index], shown], kind="stable")[most[index] :]
            ]
            present[index, later] = observations[index, later] = 0
        return view._replace(present=present, observations=observations)
