"""A toy for continuous, mixed and very large actions."""

import numpy as np
from gymnasium import spaces
from toys import Toy

MIXED = spaces.Dict(
    {
        "gear": spaces.Discrete(3, start=1),
        "order": spaces.Box(0, 20, (), np.int32),
        "push": spaces.Tuple([spaces.Box(-3, 5, (2,)), spaces.MultiBinary(2)]),
    }
)


class Cues(Toy):
    """Each agent sees an action of its own space, and earns up to 1 a step for matching it.

    An amount pays by how near it is, as a share of its range.
    """

    def __init__(self, config):
        super().__init__(config | {"seen": config["moves"]})

    def begin(self):
        self.cues = {agent: draw(space, self.rng) for agent, space in self.action_spaces.items()}

    def observe(self, agent):
        return self.cues[agent]

    def pay(self, actions):
        spaces, cues = self.action_spaces, self.cues
        self.begin()
        return {a: 1 - misses(spaces[a], action, cues[a]).mean() for a, action in actions.items()}


def draw(space, rng):
    if isinstance(space, spaces.Dict):
        return {key: draw(part, rng) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(draw(part, rng) for part in space)
    if isinstance(space, spaces.Box):
        return np.asarray(rng.uniform(space.low, space.high), space.dtype)
    counts = 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", None)
    drawn = rng.integers(space.n if counts is None else counts, size=space.shape)
    return (drawn + getattr(space, "start", 0)).astype(space.dtype)


def misses(space, action, cue):
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        return np.concatenate([misses(space[key], action[key], cue[key]) for key in keys])
    if isinstance(space, spaces.Box):
        return np.ravel(np.abs(np.float64(action) - cue) / (space.high - space.low))
    return np.ravel(action != cue)
