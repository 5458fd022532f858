"""From observations to actions: for training, evaluation and serving alike."""

from typing import NamedTuple

import numpy as np

from rllib_vdn_qmix.core.explorers import GREEDY
from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.core.explorers.holding import Noise
from rllib_vdn_qmix.core.heads import for_heads
from rllib_vdn_qmix.core.masks import best_legal
from rllib_vdn_qmix.core.model import TeamModel
from rllib_vdn_qmix.core.progress import START, Progress

_UNSEEDED = np.random.default_rng()


class Advice(NamedTuple):
    """The `actions` [E, N] that someone else would take, or -1. `is_followed` [E] says where."""

    actions: np.ndarray
    is_followed: np.ndarray

    def favour(self, values: np.ndarray) -> np.ndarray:
        """With the advice that is followed just above the best, so that explorers work as ever."""
        is_advised = np.arange(values.shape[-1]) == self.actions[..., None]
        above = np.nextafter(values.max(-1, keepdims=True), np.inf)
        return np.where(is_advised & for_heads(self.is_followed, values), above, values)


def first_memory(model: TeamModel, *envs: int) -> tuple[np.ndarray, np.ndarray]:
    """The memory [*envs, N, H] and the last actions [*envs, N] at the start of an episode."""
    team = (*envs, model.dims.num_agents)
    last_actions = np.full((*team, *model.dims.value_shape[:-1]), -1, np.int16)
    return np.zeros((*team, model.memory_size), np.float32), last_actions


def act(
    model: TeamModel,
    *,
    observations: np.ndarray,
    action_mask: np.ndarray,
    present: np.ndarray,
    memory: np.ndarray,
    last_actions: np.ndarray,
    explorer: Explorer = GREEDY,
    progress: Progress = START,
    rng: Noise = _UNSEEDED,
    led: tuple[np.ndarray, np.ndarray] | None = None,
    advice: Advice | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """One step of E teams: their actions [E, N] and their values [E, N, A].

    The `memory` and `last_actions` of those present advance in place. Frozen agents never explore.
    `led` has a mask [E] of the teams that follow a scout, and its scores [E, N, A].
    """
    values = model.step(observations, last_actions, memory, present)
    liked = advice.favour(values) if advice else values
    scores = explorer.scores(liked, progress, rng)
    if led:
        scores = np.where(for_heads(led[0], scores), led[1], scores)
    if model.frozen:
        scores[:, model.frozen] = liked[:, model.frozen]
    actions = best_legal(scores, action_mask)
    np.copyto(last_actions, actions, where=for_heads(present, actions))
    return actions, values
