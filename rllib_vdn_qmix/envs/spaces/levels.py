"""The amounts among which an agent chooses, for each entry of a Box."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from rllib_vdn_qmix.envs.info import EnvError

LEVELS = 33
# An entry of an integer type keeps all its values if there are no more than these, or than levels.
MOST_WHOLE_NUMBERS = 101


def levels_of(space: spaces.Box, count: int) -> Iterator[np.ndarray]:
    """Evenly spaced from the lowest to the highest, in the space's own dtype."""
    if not space.is_bounded():
        raise EnvError(
            f"The actions {space} have no bounds. Give the Box a finite low and high: the least "
            "and the most that an agent should ever choose."
        )
    for low, high in zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True):
        if isinstance(low, float):
            share = np.linspace(0, 1, count if low < high else 1)
            yield (low * (1 - share) + high * share).clip(low, high).astype(space.dtype)
            continue
        gaps = high - low if high - low < max(count, MOST_WHOLE_NUMBERS) else count - 1
        steps = (((high - low) * n + gaps // 2) // max(gaps, 1) for n in range(gaps + 1))
        yield np.array([low + step for step in steps], space.dtype)
