"""Plays teams in envs."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rllib_vdn_qmix.core.acting import Advice
from rllib_vdn_qmix.core.data.recorder import Recorder, View
from rllib_vdn_qmix.core.data.sequences import GROWING_FIELDS
from rllib_vdn_qmix.core.dims import as_index, widen
from rllib_vdn_qmix.core.explorers import GREEDY, make_explorer
from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.core.heads import by_head, corner
from rllib_vdn_qmix.core.model import TeamModel
from rllib_vdn_qmix.core.player import Player
from rllib_vdn_qmix.core.progress import START, Progress, value_at
from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.envs.team_envs import Hooks, Scripted, TeamEnvs
from rllib_vdn_qmix.training.advisers import Adviser
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.rollout import Outcome, Peak, Rollout
from rllib_vdn_qmix.training.settings import Settings

# A checkpoint holds an episode in progress as its seed and its actions, up to this many.
LONGEST_RESUMED_EPISODE = 10_000
# An episode that has not ended after this many steps is taken never to end.
_ENDLESS_STEPS = 10_000
# A teacher plays one episode of so many.
_DEMONSTRATED_EPISODES = 3
_NOBODY: dict[Any, Any] = {}


class Behaviour(NamedTuple):
    """How to act from `progress` on. The run goes `pace` steps on with each one played here.

    A `rule` acts in the teams' place. A `teacher` is asked too, and plays some episodes.
    """

    explorer: Explorer = GREEDY
    progress: Progress = START
    pace: int = 0
    rule: Adviser | None = None
    teacher: Adviser | None = None


GREEDILY = Behaviour()


class Sampler:
    """Plays the `plan`'s teams with their `models`. With `records`, it gives sequences too.

    Attributes:
        players: By team, its player and its agents' columns in the env's arrays.
    """

    def __init__(
        self,
        envs: TeamEnvs,
        plan: Plan,
        models: Mapping[str, TeamModel],
        settings: Settings,
        *,
        rng: np.random.Generator,
        records: bool = True,
        hooks: Hooks | None = None,
        scripted: Callable[[np.ndarray], Scripted] | None = None,
    ) -> None:
        envs.checks_numbers = not settings.disable_env_checking
        envs.hooks = hooks
        envs.prepare(plan.codecs)
        self.envs, self.plan, self.settings = envs, plan, settings
        self.players = {team: self._make_player(team, models[team], records) for team in plan.teams}
        self._scripted = scripted
        self._all = np.arange(envs.num_envs)
        self._running = np.zeros(envs.num_envs, bool)
        self._returns = np.zeros_like(envs.rewards)
        self._seeds = np.zeros(envs.num_envs, np.int64)
        self._is_endless = False
        self._is_demonstrated = np.zeros(envs.num_envs, bool)
        self._numbers = np.zeros(envs.num_envs, np.int64)
        self._moves: list[list[Any]] = [[] for _ in self._all]
        self.reseed(rng)

    def reseed(self, rng: np.random.Generator) -> None:
        self.rng, (self._own_rng,) = rng, rng.spawn(1)
        self.abandon_episodes()

    def abandon_episodes(self) -> None:
        self._running[:] = False

    def play_steps(
        self, steps: int, behaviour: Behaviour, *, finish: bool = False, num_envs: int | None = None
    ) -> Rollout:
        """Play all envs, or `num_envs`, for `steps` steps or more; with `finish`, to their ends."""
        rollout = self._new_rollout()
        while rollout.steps < steps:
            self._advance(self._all[:num_envs], behaviour, rollout)
        while finish and self._running.any():
            self._advance(np.flatnonzero(self._running), behaviour, rollout)
        return self._complete(rollout)

    def play_episodes(
        self,
        count: int,
        behaviour: Behaviour = GREEDILY,
        *,
        max_steps: float = math.inf,
        watch: Callable[[], None] = lambda: None,
    ) -> Rollout:
        """Play `count` new episodes. All that start are finished, so long ones count too.

        Those that reach `max_steps` are cut short. `watch` follows each reset and step.
        """
        self.abandon_episodes()
        rollout = self._new_rollout()
        self._play_out(count, behaviour, rollout, max_steps=max_steps, watch=watch)
        return self._complete(rollout)

    def play_whole_episodes(self, steps: int, behaviour: Behaviour) -> Rollout:
        """Play new episodes to their ends, for at least `steps` steps in all.

        If none has ended in training, one episode finds out whether they end at all. If not, this
        is `play_steps` from then on.
        """
        models = (player.model for player, _ in self.players.values())
        episode_steps = min(model.own_progress(START).episode_steps for model in models)
        is_known = episode_steps < math.inf
        if self._is_endless and not is_known:
            return self.play_steps(steps, behaviour)
        self.abandon_episodes()
        rollout = self._new_rollout()
        max_steps = max(_ENDLESS_STEPS, 10 * episode_steps if is_known else 0)
        while rollout.steps < steps:
            count = math.ceil((steps - rollout.steps) / episode_steps) or 1
            self._play_out(min(count, len(self._all)), behaviour, rollout, max_steps=max_steps)
            self._is_endless = not (is_known or rollout.outcomes)
            if self._is_endless:
                return self.play_steps(steps, behaviour)
            episode_steps = rollout.steps / len(rollout.outcomes + rollout.cut_short)
        return self._complete(rollout)

    def get_state(self) -> dict[str, Any]:
        resumable = self._running & (self.envs.steps <= LONGEST_RESUMED_EPISODE)
        moves = [moves if keep else [] for moves, keep in zip(self._moves, resumable, strict=True)]
        state = {
            "rng": self.rng.bit_generator.state,
            "running": resumable,
            "seeds": self._seeds,
            "actions": [np.array([row for row, _ in made], np.int16) for made in moves],
            "scripted": [[own for _, own in made] if self._scripted else [] for made in moves],
            "returns": self._returns,
            "arrays": {name: getattr(self.envs, name) for name in self.envs.ARRAYS},
            "players": {team: player.get_state() for team, (player, _) in self.players.items()},
        }
        return copy.deepcopy(state)

    def set_state(self, state: dict[str, Any], *, compare_observations: bool) -> None:
        """Bring the envs back to where they were, by playing the saved seeds and actions.

        An env that does not arrive at the saved numbers starts a new episode instead.
        """
        state = copy.deepcopy(state)
        self.rng.bit_generator.state = state["rng"]
        self._running, self._seeds = state["running"], state["seeds"]
        self._moves = [
            list(zip(actions, scripted or [{}] * len(actions), strict=True))
            for actions, scripted in zip(state["actions"], state["scripted"], strict=True)
        ]
        self._replay()
        for name in GROWING_FIELDS:
            self.envs.widen(name, state["arrays"][name].shape[-1])
            state["arrays"][name] = widen(state["arrays"][name], getattr(self.envs, name).shape[-1])
        found = {name: getattr(self.envs, name) for name in self.envs.ARRAYS}
        checks = [(self._returns, state["returns"])]
        for name, array in found.items():
            if compare_observations or name != "observations":
                checks.append((array, state["arrays"][name]))
        for array, saved in checks:
            self._running &= (array == saved).reshape(len(array), -1).all(1)
        self.envs.observations[self._running] = state["arrays"]["observations"][self._running]
        for team, (player, _) in self.players.items():
            player.set_state(state["players"][team])

    def _make_player(
        self, team_id: str, model: TeamModel, records: bool
    ) -> tuple[Player, slice | np.ndarray]:
        team, count, recorder = self.plan.teams[team_id], self.envs.num_envs, None
        scout = None
        if team.trainable and records:
            scout = make_explorer(self.settings, explore=self.settings.explore).scout(
                model.dims, count
            )
            recorder = Recorder(
                model.dims,
                model.options,
                num_envs=count,
                max_steps=self.settings.max_seq_len,
                returns=self.settings,
                is_advised=self.settings.is_advised,
            )
        columns = as_index([self.plan.info.agents.index(agent) for agent in team.agents])
        return Player(model, num_envs=count, recorder=recorder, scout=scout), columns

    def _replay(self) -> None:
        """Episodes start staggered and end together, as a simulator steps all envs at once."""
        lengths = np.array([len(moves) for moves in self._moves])
        self._returns[:] = 0
        for left in range(lengths.max(), -1, -1):
            if len(starting := np.flatnonzero(self._running & (lengths == left))):
                self.envs.reset(starting, self._seeds[starting])
            envs = np.flatnonzero(self._running & (lengths >= left))
            if not left or not len(envs):
                continue
            actions = np.array([self._moves[env][-left][0] for env in envs])
            legal = np.take_along_axis(self.envs.action_mask[envs], actions[..., None], -1)[..., 0]
            scripted = {env: self._moves[env][-left][1] for env in envs.tolist()}
            fits = (by_head(legal).all(2) | ~self.envs.present[envs]).all(1)
            fits &= [self.envs.scripted_present(env) <= own.keys() for env, own in scripted.items()]
            stepped = self.envs.step(envs[fits], actions[fits], scripted)
            self._returns[stepped] += self.envs.rewards[stepped]
            self._running[envs] = False
            self._running[stepped] = ~(self.envs.terminated | self.envs.truncated)[stepped]

    @property
    def _is_led(self) -> np.ndarray:
        """[E], where a scout plays the episode."""
        scouts = (player.scout for player, _ in self.players.values())
        return np.any([np.zeros_like(self._running), *(s.leads for s in scouts if s)], 0)

    def _new_rollout(self) -> Rollout:
        return Rollout({}, [], [], [], 0, np.zeros(self._returns.shape[1], np.int64))

    def _complete(self, rollout: Rollout) -> Rollout:
        for team, (player, _) in self.players.items():
            if player.recorder and (sequences := player.recorder.take()):
                rollout.sequences[team] = sequences
        rollout.unfinished = self._so_far(self._running)
        return rollout

    def _so_far(self, chosen: np.ndarray) -> list[Outcome]:
        return [
            Outcome(
                self._returns[env].copy(),
                int(self.envs.steps[env]),
                {},
                False,
                int(self._numbers[env]),
            )
            for env in np.flatnonzero(self._running & chosen)
        ]

    def _play_out(
        self,
        count: int,
        behaviour: Behaviour,
        rollout: Rollout,
        *,
        max_steps: float,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        """Add `count` episodes to `rollout`."""
        count += len(rollout.outcomes) + len(rollout.cut_short)
        while (missing := count - len(rollout.outcomes) - len(rollout.cut_short)) > 0:
            running = np.flatnonzero(self._running)
            if len(starting := np.flatnonzero(~self._running)[: missing - len(running)]):
                self._begin(starting)
                watch()
            self._advance(np.flatnonzero(self._running), behaviour, rollout)
            watch()
            rollout.cut_short += self._so_far(too_long := self.envs.steps >= max_steps)
            self._running[too_long] = False

    def _corner(self, player: Player) -> tuple[Any, ...]:
        return corner(player.model.dims.value_shape, self.envs.action_mask.shape[2:])

    def _view(self, envs: np.ndarray, player: Player, columns: slice | np.ndarray) -> View:
        arrays, dims = self.envs, player.model.dims
        rows = arrays.rows(envs)
        width = None if "observations" in dims.growing else dims.observation.size
        return View.of(
            arrays.observations[rows][:, columns, :width],
            arrays.state[rows, : None if dims.state else 0],
            arrays.action_mask[rows][:, columns, *self._corner(player)],
            present=arrays.present[rows][:, columns],
            cut=arrays.cut[rows][:, columns],
            mixed=player.model.options.mixer is not None,
        )

    def _begin(self, envs: np.ndarray) -> None:
        self._seeds[envs] = self.rng.integers(2**31 - 2**16, size=len(envs))
        self.envs.reset(envs, self._seeds[envs])
        self._running[envs], self._returns[envs] = True, 0
        self._is_demonstrated[envs] = False
        self._numbers[envs] = self._numbers.max() + 1 + np.arange(len(envs))
        for env in envs.tolist():
            self._moves[env] = []
        for player, columns in self.players.values():
            player.begin(envs, self._view(envs, player, columns))

    def _advance(self, envs: np.ndarray, behaviour: Behaviour, rollout: Rollout) -> None:
        """One step in each of `envs`."""
        if not self._running[envs].all():
            self._begin(envs[~self._running[envs]])
        arrays, (explorer, start, pace, rule, teacher) = self.envs, behaviour
        progress = start._replace(env_steps=start.env_steps + pace * rollout.steps)
        actions = np.zeros((len(envs), *arrays.action_mask.shape[1:-1]), np.int16)
        if teacher:
            advised = teacher(envs)[1]
            is_followed = self._seeds[envs] % _DEMONSTRATED_EPISODES == 0
            self._is_demonstrated[envs] |= is_followed
        for player, columns in self.players.values():
            own = slice(None), columns, *self._corner(player)[:-1]
            actions[own] = player.act(
                envs,
                self._view(envs, player, columns),
                explorer=explorer,
                progress=progress,
                # Outside training, how one plays must not change which episodes come next.
                rng=self.rng if pace else self._own_rng,
                is_training=pace > 0,
                advice=Advice(advised[own], is_followed) if teacher else None,
            )
        scripted = self._scripted(envs) if self._scripted else {}
        if rule:
            scripted = {env: scripted.get(env, {}) | own for env, own in rule(envs)[0].items()}
        for env, row in zip(envs.tolist(), actions.tolist(), strict=True):
            if len(moves := self._moves[env]) < LONGEST_RESUMED_EPISODE:
                moves.append((row, scripted.get(env, _NOBODY)))
        acted = arrays.present.copy()

        self._running[envs] = False
        envs = arrays.step(envs, actions, scripted)
        if not len(envs):
            return
        rewards, ended = arrays.rewards[envs], (arrays.terminated | arrays.truncated)[envs]
        self._running[envs] = ~ended
        self._returns[envs] += rewards
        rollout.steps += len(envs)
        rollout.turns += acted[envs].sum(0)
        if weight := self.settings.shaped_reward_weight:
            if arrays.shaped_rewards is None:
                raise EnvError(
                    "shaped_reward_weight is set, but the env gives no shaped rewards. Remove it, "
                    "or return them as BatchedStep(shaped_rewards=...)."
                )
            rewards = rewards + value_at(weight, progress) * arrays.shaped_rewards[envs]
        rewards = self.settings.clipped(rewards)
        if (size := np.abs(rewards).max()) > rollout.peak.size:
            rollout.peak = Peak(size, self._describe_largest(envs, rewards))
        for player, columns in self.players.values():
            view = self._view(envs, player, columns)
            player.observe(envs, view, rewards=rewards[:, columns], ended=ended)
        for env in envs[ended & ~self._is_led[envs]].tolist() if ended.any() else ():
            length, terminated = int(arrays.steps[env]), bool(arrays.terminated[env])
            outcome = Outcome(
                self._returns[env].copy(),
                length,
                arrays.final_infos(env),
                terminated,
                int(self._numbers[env]),
            )
            (rollout.demonstrated if self._is_demonstrated[env] else rollout.outcomes).append(
                outcome
            )

    def _describe_largest(self, envs: np.ndarray, rewards: np.ndarray) -> str:
        row, column = np.unravel_index(np.abs(rewards).argmax(), rewards.shape)
        env, agent = envs[row], self.envs.info.agents[column]
        return (
            f"Agent {agent!r} got a reward of {rewards[row, column]:g} in episode "
            f"{self._numbers[env]} (reset with seed {self._seeds[env]}), at step "
            f"{self.envs.steps[env]}"
        )
