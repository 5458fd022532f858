"""Rules of thumb, for `demonstrations=`."""

from typing import Any

import numpy as np


def towards(offset: np.ndarray) -> int:
    """simple_spread's move along the longer axis: none, left, right, down or up."""
    axis = int(np.abs(offset).argmax())
    return 0 if abs(offset[axis]) < 0.05 else 1 + 2 * axis + int(offset[axis] > 0)


def own_landmark(observations: dict[str, np.ndarray], infos: Any) -> dict[str, int]:
    """In simple_spread, each agent steers for the landmark of its own number."""
    return {
        agent: towards(seen[4 + 2 * number : 6 + 2 * number] - 0.3 * seen[:2])
        for number, (agent, seen) in enumerate(observations.items())
    }


def always_left(observations: dict[str, np.ndarray], infos: Any) -> dict[str, int]:
    """Far worse than random play."""
    return dict.fromkeys(observations, 1)
