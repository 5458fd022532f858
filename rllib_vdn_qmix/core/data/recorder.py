"""Turns one team's play in E envs into sequences for replay."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rllib_vdn_qmix.core.controllers import SequenceLengthController
from rllib_vdn_qmix.core.data.sequences import PIECE_BYTES, Sequences, learner_present
from rllib_vdn_qmix.core.dims import FINGERPRINT_SIZE, TeamDims, widen
from rllib_vdn_qmix.core.heads import for_heads
from rllib_vdn_qmix.core.options import ModelOptions, ReturnOptions
from rllib_vdn_qmix.core.progress import Progress

_SHORTEST_CUT_STEPS = 4
_NEGLIGIBLE_DISCOUNT = 1e-4
_LONGEST_WAIT_STEPS = 4096


class View(NamedTuple):
    """What a team has before it in some envs: [E, N, O], [E, S], [E, N, A], [E, N] and [E, N].

    `truncated` marks present agents whose own time is up, while the episode goes on.
    """

    observations: np.ndarray
    state: np.ndarray
    action_mask: np.ndarray
    present: np.ndarray
    truncated: np.ndarray

    @classmethod
    def of(
        cls,
        observations: np.ndarray,
        state: np.ndarray,
        action_mask: np.ndarray,
        *,
        present: np.ndarray,
        cut: np.ndarray,
        mixed: bool,
    ) -> View:
        """An agent that is `cut` alone is bootstrapped from, unless its mixed team goes on."""
        if cut.any():
            gone = cut & learner_present(present, mixed=mixed)
            cut = cut & ~gone
            observations, present = observations * ~gone[..., None], present | cut
        return cls(observations, state, action_mask, present, cut)


@dataclass
class _Tail:
    """A cut sequence, held back until its `waiting` agents [N] have their next turn."""

    env: int
    sequence: Sequences
    waiting: np.ndarray


class Recorder:
    """Keeps a tape per env. Methods take the indices `envs` and arrays with a row for each."""

    def __init__(
        self,
        dims: TeamDims,
        options: ModelOptions,
        *,
        num_envs: int,
        max_steps: int | SequenceLengthController,
        returns: ReturnOptions,
        is_advised: bool = False,
    ) -> None:
        """A controller's sequence lengths are also limited to `PIECE_BYTES` per sequence."""
        if isinstance(max_steps, SequenceLengthController):
            size_limit = max(PIECE_BYTES // dims.step_bytes, _SHORTEST_CUT_STEPS)
            self._lengths = max_steps.limit_to(size_limit)
        else:
            self._lengths = SequenceLengthController(
                short_steps=max_steps, long_steps=max_steps, max_steps=max_steps
            )
        self._mixed, self._returns = options.mixer is not None, returns
        self._growing = dims.growing
        team = (num_envs, 2, dims.num_agents)
        state_size, state_dtype = (dims.state.size, dims.state.dtype) if dims.state else (0, "f4")
        self._tape: dict[str, np.ndarray] = {
            "observations": np.zeros((*team, dims.observation.size), dims.observation.dtype),
            "state": np.zeros((num_envs, 2, state_size), state_dtype),
            "action_mask": np.zeros((*team, *dims.value_shape), bool),
            "present": np.zeros(team, bool),
            "last_actions": np.zeros((*team, *dims.value_shape[:-1]), np.int16),
            "actions": np.zeros((*team, *dims.value_shape[:-1]), np.int16),
            "rewards": np.zeros(team, np.float32),
            "fingerprints": np.zeros((num_envs, 2, FINGERPRINT_SIZE * options.fingerprints), "f4"),
            "action_probs": np.zeros(
                (num_envs, 2, dims.num_agents * options.importance_weights), "f4"
            ),
        }
        advice = self._tape["actions"].shape if is_advised else (num_envs, 2, 0)
        self._tape["advice"] = np.zeros(advice, np.int16)
        self._steps = np.zeros(num_envs, np.int64)
        self._first_step = np.zeros(num_envs, np.int64)
        self._memory = np.zeros((num_envs, dims.num_agents, options.remembered), np.float32)
        self._tails: list[_Tail] = []
        self._done: list[Sequences] = []

    def begin(self, envs: np.ndarray, view: View) -> None:
        """Start episodes. Whatever an unfinished one left on the tape is dropped."""
        self._steps[envs] = self._first_step[envs] = self._memory[envs] = 0
        self._tails = [tail for tail in self._tails if tail.env not in envs]
        self._show(envs, 0, view, last_actions=-1)

    def note(self, envs: np.ndarray, **fields: Any) -> None:
        """Write `fingerprints`, `action_probs` or `advice` into the row being acted on."""
        self._write(envs, self._steps[envs], **fields)

    def add(
        self,
        envs: np.ndarray,
        view: View,
        *,
        actions: np.ndarray,
        rewards: np.ndarray,
        last_actions: np.ndarray,
        memory: np.ndarray,
        ended: np.ndarray,
        progress: Progress,
    ) -> None:
        """Record a step. `view`, `last_actions` and `memory` are as they stand after it."""
        steps = self._steps[envs]
        longest = steps.max() + 1
        if longest == self._tape["present"].shape[1]:
            more = np.clip(self._lengths.max_steps + 1 - longest, 1, longest)
            for name, tape in self._tape.items():
                self._tape[name] = np.concatenate([tape, tape[:, :more]], axis=1)
        self._write(envs, steps, actions=actions, rewards=rewards)
        self._steps[envs] = steps = steps + 1
        # Whoever is still present at an episode's end has been truncated.
        truncated = view.truncated | (view.present & ended[:, None])
        self._show(envs, steps, view._replace(truncated=truncated), last_actions=last_actions)
        if (marks := self._tape["fingerprints"]).size:
            marks[envs, steps] = marks[envs, steps - 1]

        if self._tails:
            self._follow_tails(envs, rewards, ended)
        if ended.any():
            self._emit(self._copy(envs[ended]))
        if (full := (steps >= self._cut_steps(envs, progress)) & ~ended).any():
            self._cut(envs[full], memory[full])

    def take(self) -> Sequences | None:
        """The sequences completed since the last call."""
        done, self._done = self._done, []
        return Sequences.join(done) if done else None

    def get_state(self) -> dict[str, Any]:
        tails = [[tail.env, vars(tail.sequence), tail.waiting] for tail in self._tails]
        return {
            "tape": self._tape,
            "steps": self._steps,
            "first_step": self._first_step,
            "memory": self._memory,
            "tails": tails,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._tape, self._steps, self._memory = state["tape"], state["steps"], state["memory"]
        self._first_step = state["first_step"]
        self._tails = [
            _Tail(env, Sequences(**seq), waiting) for env, seq, waiting in state["tails"]
        ]

    def _cut_steps(self, envs: np.ndarray, progress: Progress) -> np.ndarray | int:
        lengths = self._lengths
        if progress.episode_steps <= lengths.max_steps:
            return lengths.max_steps
        if (count := len(self._steps)) < lengths.long_env_period:
            # Too few envs to share the work out: they take turns.
            envs = envs + int(progress.env_steps) // (2 * count * lengths.max_steps)
        return np.where(envs % lengths.long_env_period, lengths.short_steps, lengths.long_steps)

    def _write(self, envs: np.ndarray | int, steps: np.ndarray | int, **fields: Any) -> None:
        for name, value in fields.items():
            self._tape[name][envs, steps] = value

    def _show(self, envs: np.ndarray, steps: np.ndarray | int, view: View, **more: Any) -> None:
        fields = view._asdict()
        for name in self._growing:
            self._tape[name] = widen(self._tape[name], fields[name].shape[-1])
            fields[name] = widen(fields[name], self._tape[name].shape[-1])
        truncated = for_heads(fields.pop("truncated"), view.action_mask[..., 0])
        if self._tape["advice"].size:
            more["advice"] = -1
        self._write(envs, steps, actions=-1 * truncated, **fields, **more)

    def _copy(self, envs: np.ndarray) -> Sequences:
        lengths = self._steps[envs]
        self._write(envs, lengths, rewards=0, action_probs=0)
        owners, steps = np.nonzero(np.arange(lengths.max() + 1) <= lengths[:, None])
        memory = self._memory[envs]
        return Sequences(
            lengths=lengths,
            **{name: tape[envs[owners], steps] for name, tape in self._tape.items()},
            first_step=self._first_step[envs],
            memory=memory,
            next_memory=np.zeros_like(memory),
            tail_reward=np.zeros(memory.shape[:2], np.float32),
            tail_steps=np.zeros(memory.shape[:2], np.int16),
        )

    def _emit(self, sequences: Sequences) -> None:
        """Keep the sequences in which the team acted at all."""
        acted = sequences.acting.any(1)
        kept = np.logical_or.reduceat(acted, sequences.last_rows - sequences.lengths)
        if kept.any():
            self._done.append(sequences if kept.all() else sequences.take(np.flatnonzero(kept)))

    def _cut(self, envs: np.ndarray, memory: np.ndarray) -> None:
        sequences = replace(self._copy(envs), next_memory=memory)
        present, last = learner_present(sequences.present, mixed=self._mixed), sequences.last_rows
        gone = learner_present(sequences.truncated, mixed=self._mixed)
        seen, gone = np.logical_or.reduceat([present, gone], last - sequences.lengths, axis=1)
        waiting = seen & ~gone & ~present[last]
        held = waiting.any(1)
        for index in np.flatnonzero(held):
            agents = np.broadcast_to(waiting[index], memory.shape[1]).copy()
            self._tails.append(_Tail(int(envs[index]), sequences.take(np.array([index])), agents))
        if not held.all():
            self._emit(sequences.take(np.flatnonzero(~held)) if held.any() else sequences)
        for tape in self._tape.values():
            tape[envs, 0] = tape[envs, self._steps[envs]]
        self._first_step[envs] += self._steps[envs]
        self._steps[envs], self._memory[envs] = 0, memory

    def _follow_tails(self, envs: np.ndarray, rewards: np.ndarray, ended: np.ndarray) -> None:
        open_tails = []
        for tail in self._tails:
            index = np.flatnonzero(envs == tail.env)
            if len(index) and self._follow(tail, rewards[index[0]], ended[index[0]]):
                self._emit(tail.sequence)
            else:
                open_tails.append(tail)
        self._tails = open_tails

    def _follow(self, tail: _Tail, rewards: np.ndarray, ended: bool) -> bool:
        """Take one more step into `tail`; true once nobody is worth waiting for."""
        sequence, row = tail.sequence, (tail.env, self._steps[tail.env])
        waited = sequence.tail_steps.max()
        discount = self._returns.gamma**waited
        sequence.tail_reward[0] += tail.waiting * discount * self._returns.learner_rewards(rewards)
        sequence.tail_steps[0] += tail.waiting

        back = tail.waiting & learner_present(self._tape["present"][row], mixed=self._mixed)
        if back.any():
            wide = {n: widen(getattr(sequence, n), self._tape[n].shape[-1]) for n in self._growing}
            tail.sequence = sequence = replace(sequence, **wide)
            sequence.state[-1] = self._tape["state"][row]
            for name in ("observations", "action_mask", "present", "actions"):
                getattr(sequence, name)[-1, back] = self._tape[name][row][back]
        tail.waiting &= ~back
        too_long = discount < _NEGLIGIBLE_DISCOUNT or waited >= _LONGEST_WAIT_STEPS
        return ended or too_long or not tail.waiting.any()
