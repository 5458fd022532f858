"""Toys whose observations are sets."""

import numpy as np
from gymnasium import spaces
from ray.rllib.utils.spaces.repeated import Repeated
from toys import Toy, box, quick

PICKS = {"observation": [{"key": "jobs", "first_action": 1}]}


class Jobs(Toy):
    """Each agent sees up to `most` jobs. Taking the urgent one pays, or 0 if there is none."""

    most, length = 4, 3
    moves = spaces.Discrete(7)
    seen = spaces.Dict(
        clock=box(1), jobs=spaces.Sequence(spaces.Dict(size=box(1), urgent=spaces.Discrete(2)))
    )

    def begin(self):
        self.counts = {agent: self.rng.integers(self.most + 1) for agent in self.ids}
        self.best = {agent: self.rng.integers(n + 1) for agent, n in self.counts.items()}

    def observe(self, agent):
        jobs = tuple(
            {"size": self.rng.random(1, np.float32), "urgent": int(index + 1 == self.best[agent])}
            for index in range(self.counts[agent])
        )
        return {"clock": np.float32([self.t]), "jobs": jobs}

    def info(self, agent):
        return {"action_mask": np.arange(7) <= self.counts[agent]}

    def pay(self, actions):
        rewards = {agent: float(a == self.best[agent]) for agent, a in actions.items()}
        self.begin()
        return rewards


class JobsInState(Jobs):
    state_space = Repeated(box(1), max_len=50)

    def state(self):
        return [np.float32([best]) for best in self.best.values() if best]


class Rows(Jobs):
    """The same jobs, as the rows of an array."""

    seen = spaces.Dict(jobs=box(6, 2))

    def observe(self, agent):
        rows = [[1, job["urgent"]] for job in super().observe(agent)["jobs"]]
        return {"jobs": np.float32(rows + [[0, 0]] * (6 - len(rows)))}


def jobs_config(config_class, env=Jobs, **options):
    return quick(config_class, env, gamma=0.3, entities=PICKS, observe_agent_id=False, **options)
