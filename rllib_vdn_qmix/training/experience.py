"""The teams' replays, and the pace: which updates the sampled steps have made due."""

import copy
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.data.ragged import RaggedReplay
from rllib_vdn_qmix.core.data.replay import Replay
from rllib_vdn_qmix.core.data.samplers import REPLAY_SAMPLERS
from rllib_vdn_qmix.core.data.sequences import PIECE_BYTES, Sequences
from rllib_vdn_qmix.core.optim.scaling import Moments
from rllib_vdn_qmix.core.progress import Progress, value_at
from rllib_vdn_qmix.core.statistics import measure
from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.training.guidance import Guidance
from rllib_vdn_qmix.training.optimizer import Learnt
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.rollout import Rollout
from rllib_vdn_qmix.training.settings import Settings
from rllib_vdn_qmix.training.trainer import Update, UpdateRound

# Imitation takes few steps but many updates, so under demonstrations the first steps pay for more.
_IMITATION_STEPS, _IMITATION_PACE = 2000, 5


class Experience:
    """Counts the run's `progress`. Teams share `replay_capacity_bytes` equally."""

    def __init__(self, settings: Settings, plan: Plan) -> None:
        self._settings = settings
        self._dims = {name: plan.dims(name) for name, team in plan.teams.items() if team.trainable}
        capacities = {
            "capacity_steps": settings.replay_capacity_steps,
            "capacity_bytes": settings.replay_capacity_bytes // len(self._dims),
        }
        self.replays = {
            name: RaggedReplay(dims.growing, **capacities) if dims.growing else Replay(**capacities)
            for name, dims in self._dims.items()
        }
        sampler = REPLAY_SAMPLERS[settings.replay_sampler]
        self.samplers = {name: sampler(replay, settings) for name, replay in self.replays.items()}
        self.progress = Progress()
        self.largest_reward = 0.0
        self._guidance = None if settings.demonstrations is None else Guidance()
        self._follow_guidance()
        self._learnt_until: float = settings.num_steps_sampled_before_learning_starts
        self._rng = np.random.default_rng(settings.seed)
        self._moments: list[tuple[str, dict[str, Moments]]] = []

    @property
    def stored_steps(self) -> int:
        return max(replay.steps for replay in self.replays.values())

    def add(self, rollouts: Sequence[Rollout]) -> None:
        for rollout in rollouts if self._settings.disable_env_checking else ():
            for new in rollout.sequences.values():
                _check_finite(new)
        for team in self.replays:
            for new in (r.sequences[team] for r in rollouts if team in r.sequences):
                self.store(team, new)
        before, steps = self.progress.env_steps, sum(rollout.steps for rollout in rollouts)
        self.progress = self.progress._replace(env_steps=before + steps)
        if self._guidance:
            self._guidance.add(rollouts)
            self._follow_guidance()
            early = min(steps, max(0, _IMITATION_STEPS - before))
            self._learnt_until -= (_IMITATION_PACE - 1) * early

    def store(self, team: str, new: Sequences) -> None:
        """As `add`, but the steps do not count as sampled."""
        self.replays[team].add(new)
        self._moments.append((team, measure(new, self._dims[team], self._settings, self._settings)))
        rewards = new.rewards[new.is_step]
        rewarded = self.progress.rewarded_steps + int(rewards.any(1).sum())
        self.progress = self.progress._replace(rewarded_steps=rewarded)
        self.largest_reward = max(self.largest_reward, float(np.abs(rewards).sum(1).max()))

    def learn_at_once(self, steps: float = 0) -> None:
        """Wait for no more steps, and owe the updates of that many."""
        self._learnt_until = min(self._learnt_until, self.progress.env_steps) - steps

    def statistics(self) -> UpdateRound:
        """What the scalers have yet to hear of, without any update."""
        moments, self._moments = self._moments, []
        return UpdateRound([], moments)

    def rounds(self) -> Iterator[UpdateRound]:
        """Work for the trainer, in rounds of a modest size, until no update is due.

        Updates that fall due before the first sequence is complete are made up for.
        """
        updates = []
        size = 0
        moments = self.statistics().moments
        while any(self.replays.values()):
            latest = self.progress._replace(env_steps=self._learnt_until)
            period = value_at(self._settings.env_steps_per_update, latest)
            due = latest._replace(env_steps=latest.env_steps + period)
            if due.env_steps > self.progress.env_steps + 1e-6:
                break
            self._learnt_until = due.env_steps
            due = due._replace(env_steps=max(due.env_steps, 0))
            updates.append(Update(due, batches := self.batches(due)))
            size += sum(batch.sequences.nbytes for batch in batches.values())
            if size >= PIECE_BYTES:
                yield UpdateRound(updates, moments)
                moments, updates, size = [], [], 0
        if moments or updates:
            yield UpdateRound(updates, moments)

    def batches(self, progress: Progress) -> dict[str, Batch]:
        """One for each team that has anything to learn from."""
        count, steps = self._settings.train_batch_sequences, self._settings.train_batch_size
        return {
            team: self.samplers[team].sample(count or replay.count_for(steps), progress, self._rng)
            for team, replay in self.replays.items()
            if replay
        }

    def record_errors(self, work: UpdateRound, learnt: Sequence[dict[str, Learnt]]) -> None:
        """Tell the replay samplers what the trainer found in their batches."""
        for update, by_team in zip(work.updates, learnt, strict=True):
            for team, (_, errors) in by_team.items():
                if errors is not None:
                    self.samplers[team].update(update.batches[team], errors)

    def get_state(self, *, with_replay: bool) -> dict[str, Any]:
        kept = self.replays if with_replay else {}
        return {
            "env_steps": self.progress.env_steps,
            "rewarded_steps": self.progress.rewarded_steps,
            "guidance": self._guidance and dataclasses.asdict(self._guidance),
            "learnt_until": self._learnt_until,
            "largest_reward": self.largest_reward,
            "stored_steps": self.stored_steps,
            "rng": self._rng.bit_generator.state,
            "replays": {team: replay.get_state() for team, replay in kept.items()},
            "samplers": {team: self.samplers[team].get_state() for team in kept},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.progress = self.progress._replace(
            env_steps=state["env_steps"],
            rewarded_steps=state["rewarded_steps"],
        )
        self._learnt_until, self.largest_reward = state["learnt_until"], state["largest_reward"]
        self._moments = []
        if self._guidance and state["guidance"]:
            self._guidance = Guidance(**copy.deepcopy(state["guidance"]))
            self._follow_guidance()
        self._rng.bit_generator.state = state["rng"]
        for team, replay in self.replays.items():
            replay.set_state(state["replays"].get(team, []))
            self.samplers[team].set_state(state["samplers"].get(team, {}))
        if not self.replays.keys() <= state["replays"].keys():
            # Enough not to overfit, yet little enough to learn between PBT's frequent restores.
            least = self._settings.num_steps_sampled_before_learning_starts
            refill = max(least, self._settings.train_batch_size, state["stored_steps"] // 10)
            self._learnt_until = self.progress.env_steps + refill

    def _follow_guidance(self) -> None:
        if self._guidance:
            self.progress = self.progress._replace(guidance=self._guidance.weight)


def _check_finite(new: Sequences) -> None:
    for name in ("observations", "state", "rewards"):
        if not math.isfinite(getattr(new, name).sum(dtype=float)):
            raise EnvError(
                f"The env's {name} hold a number that is NaN or infinite. Leave out "
                "disable_env_checking to see at which step, and of which agent."
            )
