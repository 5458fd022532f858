"""One greedy episode as the team saw it: values, credit, and for small games the joint tables."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from rllib_vdn_qmix.analysis.evaluation import play
from rllib_vdn_qmix.checkpoint.team import Team
from rllib_vdn_qmix.core.credit import appraise
from rllib_vdn_qmix.core.data.recorder import View
from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.heads import by_head, for_heads
from rllib_vdn_qmix.core.joint import joint_values, table_shape
from rllib_vdn_qmix.core.objectives.base import Objective
from rllib_vdn_qmix.core.player import Player
from rllib_vdn_qmix.training.sampler import Sampler

_SMALL_GAME_STEPS, _SMALL_GAME_JOINT_ACTIONS = 3, 100


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """An episode of T steps by N `agents`, in the env's reward units. NaN marks an absent agent.

    IndependentQ has no `q_tot`, `credit` or `tables`. Only a game of up to 3 steps and 100 joint
    actions has `tables` and `payoffs`.

    Attributes:
        actions: [T, N], as indices, or [T, N, K] with split heads; -1 for an absent agent.
        values: [T, N], each agent's value of its action.
        credit: [T, N], dQ_tot/dQ_a.
        q_tot: [T].
        rewards: [T], the team's. With team_reward="own", this and the next two are [T, N].
        returns: [T], the real return from each step on, discounted by `gamma`.
        continued_returns: [T], the same plus what the team expected beyond a time limit, which is
            what its values estimate.
        tables: [T, A, A, ...], Q_tot of every joint action at each step.
        payoffs: The same shape: the real return of each legal one, with greedy play after it.
    """

    agents: tuple[Any, ...]
    gamma: float
    actions: np.ndarray
    values: np.ndarray
    credit: np.ndarray | None
    q_tot: np.ndarray | None
    rewards: np.ndarray
    returns: np.ndarray
    continued_returns: np.ndarray
    tables: np.ndarray | None
    payoffs: np.ndarray | None


def explain_episode(sampler: Sampler, team: Team, *, max_steps: int) -> Explanation:
    """The `sampler` records episodes of `max_steps` whole, and plays `team` with its weights."""
    team.require_mixer()
    model, options, start = (
        cast(Objective, team.model),
        sampler.settings,
        sampler.rng.bit_generator.state,
    )

    def play_again() -> Sequences:
        """The same episode each time, as far as the actions are the same."""
        sampler.rng.bit_generator.state = start
        sequences = play(sampler, 1, max_steps=max_steps).sequences
        if team.name not in sequences:
            raise ValueError(
                f"Nothing was recorded of team {team.name!r}: it is frozen, never acted, or was "
                "waiting for a turn at max_steps. Try another team, seed or max_steps."
            )
        return sequences[team.name]

    episode, payoffs = play_again(), None
    steps, counts = episode.env_steps(), model.dims.action_counts
    small = steps <= _SMALL_GAME_STEPS and counts and math.prod(counts) <= _SMALL_GAME_JOINT_ACTIONS
    if small and model.online.mixer is not None:
        payoffs = _payoffs(sampler, team.name, episode, play_again)

    seen, present = appraise(model, episode, options), episode.present
    values = model.in_reward_units(seen.values, episode.action_mask, present)
    taken = by_head(np.take_along_axis(values, episode.actions[..., None], -1)[..., 0]).sum(2)
    rewards = options.learner_rewards(episode.rewards)
    returns, beyond = _discounted(rewards, options.gamma), np.zeros(1)
    if present[-1].any():
        beyond = seen.best[-1] * (present[-1] if seen.q_tot is None else 1)
        beyond = beyond if rewards.shape[1] > 1 else beyond.sum() / max(1, np.count_nonzero(beyond))
    continued = returns + options.gamma ** np.arange(steps, -1, -1)[:, None] * beyond
    tables = None
    if payoffs is not None:
        rows = {name: getattr(episode, name) for name in View._fields if name != "truncated"}
        rows["values"] = seen.values
        tables = np.array(
            [
                joint_values(model, episode_step=t, **{k: v[t] for k, v in rows.items()})
                for t in range(steps)
            ]
        )
    acting = episode.acting
    of_team = (slice(steps), slice(None) if options.team_reward == "own" else 0)
    return Explanation(
        agents=team.agents,
        gamma=options.gamma,
        actions=np.where(for_heads(acting, episode.actions), episode.actions, -1)[:steps],
        values=np.where(acting, taken, np.nan)[:steps],
        credit=None if seen.credit is None else np.where(acting, seen.credit, np.nan)[:steps],
        q_tot=None if seen.q_tot is None else seen.q_tot[:steps],
        rewards=rewards[of_team],
        returns=returns[of_team],
        continued_returns=continued[of_team],
        tables=tables,
        payoffs=payoffs,
    )


class _Steered(Player):
    """Takes the `joint` action at `step`, and acts greedily otherwise."""

    step: int
    joint: tuple[int, ...]

    def act(self, envs: np.ndarray, view: View, **options: Any) -> np.ndarray:
        self.step -= 1
        if self.step == -1:
            only = np.arange(view.action_mask.shape[2]) == np.array(self.joint)[None, :, None]
            view = view._replace(action_mask=only)
        return super().act(envs, view, **options)


def _payoffs(
    sampler: Sampler, team: str, episode: Sequences, play_again: Callable[[], Sequences]
) -> np.ndarray:
    options = sampler.settings
    player, columns = sampler.players[team]
    steered = _Steered(player.model, num_envs=sampler.envs.num_envs, recorder=player.recorder)
    sampler.players = {**sampler.players, team: (steered, columns)}
    payoffs = np.full((episode.env_steps(), *table_shape(player.model.dims)), np.nan)
    for step, *joint in np.ndindex(payoffs.shape):
        if episode.action_mask[step, range(len(joint)), joint].all():
            steered.step, steered.joint = step, tuple(joint)
            played = play_again()
            rewards = options.learner_rewards(played.rewards)[step:, 0]
            payoffs[step, *joint] = rewards @ options.gamma ** np.arange(len(rewards))
    return payoffs


def _discounted(rewards: np.ndarray, gamma: float) -> np.ndarray:
    returns = rewards.astype(float)
    for step in reversed(range(len(returns) - 1)):
        returns[step] += gamma * returns[step + 1]
    return returns
