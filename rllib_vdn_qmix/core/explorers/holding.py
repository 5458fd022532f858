"""Random draws that are held for a while (ez-greedy, Dabney et al. 2021)."""

from typing import Self

import numpy as np

_ZIPF_POWER, _LONGEST_STEPS = 1.5, 100

# Longer draws blur which step earned a reward.
_LONGEST_NOISE_STEPS = 2


def hold(
    scores: np.ndarray, left: np.ndarray, rng: np.random.Generator, longest: int = _LONGEST_STEPS
) -> None:
    """Advance random `scores` [..., A] and the steps `left` [...] of each, in place."""
    is_over = left == 0
    count = np.count_nonzero(is_over)
    scores[is_over] = rng.random((count, scores.shape[-1]))
    left[is_over] = rng.zipf(_ZIPF_POWER, count).clip(max=longest)
    left -= 1


class HeldNoise:
    """Stands in for a generator in E envs, but each head's draws last for a few steps.

    A motor's fresh noise would average out before it had moved anything. At any one step, the draws
    are as a generator's are.
    """

    def __init__(self, num_envs: int, shape: tuple[int, ...]) -> None:
        # Each head has one draw for itself, and then one for each choice.
        self._draws = np.zeros((num_envs, *shape[:-1], 1 + shape[-1]))
        self._left = np.zeros(self._draws.shape[:-1], int)
        self._now = self._draws

    def begin(self, envs: np.ndarray) -> None:
        self._left[envs] = 0

    def advance(self, envs: np.ndarray, rng: np.random.Generator) -> Self:
        """Go on to the next step of `envs`, whose draws it then gives."""
        self._now, left = self._draws[envs], self._left[envs]
        hold(self._now, left, rng, _LONGEST_NOISE_STEPS)
        self._draws[envs], self._left[envs] = self._now, left
        return self

    def random(self, size: tuple[int, ...]) -> np.ndarray:
        return self._now[..., :1] if size[-1] == 1 else self._now[..., 1:]

    def gumbel(self, size: tuple[int, ...]) -> np.ndarray:
        return -np.log(-np.log(self.random(size)))

    def get_state(self) -> list[np.ndarray]:
        return [self._draws, self._left]

    def set_state(self, state: list[np.ndarray]) -> None:
        self._draws[...], self._left[...] = state


type Noise = np.random.Generator | HeldNoise
