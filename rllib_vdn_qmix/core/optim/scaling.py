"""Running statistics that bring observations, states and rewards to a size networks can learn."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from rllib_vdn_qmix.core.dims import Features
from rllib_vdn_qmix.core.masks import masked
from rllib_vdn_qmix.core.options import ReturnOptions
from rllib_vdn_qmix.core.progress import START, Progress, value_at

# Up to one fewer than this many rounds with stray values are kept out of the statistics.
HELD_ROUNDS = 4
_STRAY_SQUARES_RATIO = 100
# Once this many episodes have terminated, nothing is expected beyond a time limit.
_TERMINATIONS = 10
# Per update: the rate of `truncation_excess`, and that of `beyond` per unit of 1 - gamma.
_EXCESS_RATE = 0.25
_ANCHOR_RATE = 0.5


class Moments(NamedTuple):
    """How many rows a round of sampling gave, and per column their sum and their sum of squares."""

    rows: int | np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        rows = rows.astype(np.float64)
        return cls(len(rows), rows.sum(0), np.einsum("rc,rc->c", rows, rows))

    @classmethod
    def of_features(cls, features: Features, rows: np.ndarray) -> Self:
        """Of the plain columns, and then of each set's members."""
        parts = [cls.of(rows[:, features.vector_columns])]
        for one in features.sets:
            members = (
                features.members(features.fit(rows), one)
                if len(rows)
                else np.zeros((0, 1, one.size))
            )
            parts.append(cls.of(members[members.any(2)]))
        return cls(*np.concatenate([np.broadcast_arrays(*part) for part in parts], 1))


class RunningMoments(nn.Module):
    """Moments as buffers, so that they travel with the weights.

    One stray value would swamp a sum of squares for good. So in each column, the rounds with the
    largest squares are `held` apart, and one of them counts only if the others come near it.
    """

    sums: Tensor
    held: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        # Along the axis of three: rows, total and squares.
        self.register_buffer("sums", torch.zeros(3, size, dtype=torch.float64))
        self.register_buffer("held", torch.zeros(3, HELD_ROUNDS, size, dtype=torch.float64))

    @property
    def rows(self) -> float:
        return (self.sums[0, 0] + self.held[0, :, 0].sum()).item()

    def observe(self, moments: Moments) -> tuple[Tensor, Tensor]:
        """Count `moments` in; returns the mean and the mean square of the rows so far."""
        new = self.sums.new_tensor(np.stack(np.broadcast_arrays(*moments)))
        rounds = torch.cat([new[:, None], self.held], 1)
        rounds = rounds.take_along_dim(rounds[2:].argsort(1), 1)
        self.sums += rounds[:, 0]
        self.held.copy_(rounds[:, 1:])

        squares = self.held[2]
        usual = torch.where(squares > 0, squares, torch.inf).amin(0)
        counted = self.held * (squares <= _STRAY_SQUARES_RATIO * usual)
        sums = self.sums + counted.sum(1)
        mean, mean_square = sums[1:] / sums[0].clamp(min=1)
        return mean, mean_square


class InputScaler(nn.Module):
    """Centres each column and divides it by its deviation, but never magnifies one.

    Magnifying would blow up rare one-hot features. Pixels are left to the convolutions.
    """

    shift: Tensor
    gain: Tensor

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.columns = features.vector_columns
        self.moments = RunningMoments(len(self.columns))
        self.register_buffer("shift", torch.zeros(features.size))
        self.register_buffer("gain", torch.ones(features.size))

    def observe(self, moments: Moments) -> None:
        mean, mean_square = self.moments.observe(moments)
        gain = (mean_square - mean**2).clamp(min=1).rsqrt()
        self.gain[self.columns] = gain.float()
        self.shift[self.columns] = (-mean * gain).float()

    def forward(self, rows: Tensor) -> Tensor:
        return torch.addcmul(self.shift, rows, self.gain)


class SetScaler(nn.Module):
    """As `InputScaler`, but a set's members share their statistics, whatever their number.

    Members are shrunk by their root mean square and not centred, so that empty slots stay zeros.
    """

    shift: Tensor
    gain: Tensor
    kinds: Tensor

    def __init__(self, features: Features) -> None:
        super().__init__()
        self._features, self._plain = features, len(features.vector_columns)
        # For each column, its place in the statistics. The last place leaves a column as it is.
        kinds, size = np.full(features.size, -1), self._plain
        kinds[features.vector_columns] = range(size)
        for one in features.sets:
            kinds[one.columns] = range(size, size := size + one.size)
        self.moments = RunningMoments(size)
        self.register_buffer("kinds", torch.from_numpy(kinds % (size + 1)), persistent=False)
        self.register_buffer("shift", torch.zeros(size + 1))
        self.register_buffer("gain", torch.ones(size + 1))

    def observe(self, moments: Moments) -> None:
        mean, mean_square = self.moments.observe(moments)
        mean[self._plain :] = 0
        self.gain[:-1] = (mean_square - mean**2).clamp(min=1).rsqrt()
        self.shift[:-1] = -mean * self.gain[:-1]

    def forward(self, rows: Tensor) -> Tensor:
        shift, gain = self.shift[self.kinds], self.gain[self.kinds]
        if not (growth := self._features.growth):
            return torch.addcmul(shift, rows, gain)
        fixed = self._features.size - growth
        slots = rows[:, fixed:].reshape(rows.shape[0], -1, growth) * gain[fixed:]
        return torch.cat([rows[:, :fixed] * gain[:fixed] + shift[:fixed], slots.flatten(1)], 1)


def make_scaler(features: Features) -> InputScaler | SetScaler:
    return (SetScaler if features.sets else InputScaler)(features)


class ValueScaler(nn.Module):
    """A value in the env's units is `scale` times the networks' output, plus `baseline`.

    `scale` is the root mean square of the rewards. Where rewards are steady, `baseline` is the
    constant that satisfies the Bellman equation on average, which spares the networks a long and
    unstable climb to values such as -100. It fades to 0 where they are sparse or of mixed sign,
    since their mean then says little. The rewards, and so the task, stay as they are.

    Attributes:
        gap_scale: How much further below its best action's value an agent network puts the others'
            than they are. With a long horizon these gaps are tiny beside the values of states, and
            drown in the network's errors (advantage learning, Bellemare et al. 2016).
        beyond: What truncation="average" expects after a time limit: the average reward for ever,
            which fades likewise. Where all episodes are truncated, no choice depends on it. Where
            some terminate, it would pay for stalling or for giving up, so there it fades to 0.
            Under truncation="bootstrap" it is the anchor: the mean value after a time limit.
        truncation_excess: How far the networks' mean value after a time limit exceeds `beyond`.
            It is subtracted there, because that mean is an extrapolation which would feed on
            itself. `beyond` integrates it slowly, so it is 0 at the fixed point, which is
            therefore that of plain bootstrapping.
        anchor_offset: That integral.
        anchor_gain: The derivative of `baseline` by `beyond`.
        episode_steps: The mean length of an episode; infinite until one has ended.
    """

    scale: Tensor
    baseline: Tensor
    gap_scale: Tensor
    beyond: Tensor
    truncation_excess: Tensor
    anchor_offset: Tensor
    anchor_gain: Tensor
    episode_steps: Tensor

    def __init__(self, *, enabled: bool) -> None:
        super().__init__()
        self._enabled = enabled
        self.moments = RunningMoments(3)
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("baseline", torch.zeros(()))
        self.register_buffer("gap_scale", torch.ones(()))
        for name in ("beyond", "truncation_excess", "anchor_offset", "anchor_gain"):
            self.register_buffer(name, torch.zeros(()))
        self.register_buffer("episode_steps", torch.tensor(torch.inf))

    def observe(self, moments: Moments, returns: ReturnOptions, progress: Progress = START) -> None:
        """The columns are a step's reward, and whether it terminated or truncated the episode."""
        means, mean_squares = (part.tolist() for part in self.moments.observe(moments))
        (reward, terminated, truncated), gamma = means, returns.gamma
        scale = mean_squares[0] ** 0.5 or 1
        steady_reward = reward * (reward / scale) ** 2
        ended, beyond = terminated + truncated, 0.0
        if returns.truncation == "average" and gamma < 1 and truncated:
            share = max(0, 1 - terminated * self.moments.rows / _TERMINATIONS)
            beyond = share * steady_reward / (1 - gamma)
        if returns.truncation == "bootstrap" and self._enabled:
            continuation = gamma * (1 - terminated)
            beyond = steady_reward / (1 - continuation) if continuation < 1 else 0
            beyond += self.anchor_offset.item()
        self.beyond.fill_(beyond)
        self.episode_steps.fill_(steps := 1 / ended if ended else torch.inf)
        self.gap_scale.fill_(
            value_at(returns.advantage_scale, progress._replace(episode_steps=steps))
        )
        if self._enabled:
            carried = gamma * (1 - ended)
            expected = steady_reward + gamma * truncated * beyond
            self.scale.fill_(scale)
            self.baseline.fill_(expected / (1 - carried) if carried < 1 else 0)
            self.anchor_gain.fill_(gamma * truncated / (1 - carried) if carried < 1 else 0)

    def track_truncation_value(self, mean_value: Tensor, returns: ReturnOptions) -> None:
        """Update the anchor. `mean_value` is NaN for a batch in which no episode is truncated."""
        if not self._enabled:
            return
        is_measured = mean_value.isfinite()
        excess = torch.where(is_measured, mean_value - self.beyond, self.truncation_excess)
        self.truncation_excess.lerp_(excess, _EXCESS_RATE)
        rate = _ANCHOR_RATE * (1 - returns.gamma)
        change = rate * is_measured * self.truncation_excess
        self.anchor_offset += change
        self.beyond += change
        self.baseline += self.anchor_gain * change

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.baseline, outputs, self.scale)

    def with_true_gaps(self, outputs: Tensor, action_mask: Tensor) -> Tensor:
        """Agents' `outputs` [..., A] with their gaps scaled back. Gradients pass unchanged."""
        fixed = outputs.detach()
        best = masked(fixed, action_mask).amax(-1, keepdim=True)
        return torch.addcmul(outputs, best.nan_to_num(neginf=0) - fixed, 1 - 1 / self.gap_scale)
