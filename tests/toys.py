"""Small real envs, and helpers that several test files use."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_vdn_qmix.rllib.env_runner import TeamEnvRunner
from rllib_vdn_qmix.rllib.variants import VARIANTS

CONFIGS = [algorithm.config_class for algorithm in VARIANTS.values()]


def box(*shape, dtype=np.float32, high=np.inf):
    return spaces.Box(0 if dtype == np.uint8 else -high, high, shape, dtype)


class Toy(MultiAgentEnv):
    """By default, two agents for one step, each earning 0.5 for action 0.

    A subclass overrides the attributes and the small methods; `env_config` sets attributes. The
    env checks that it gets exactly one action, in its own space, from each agent that it showed.
    """

    ids = ("a", "b")
    seen = box(1)
    moves = spaces.Discrete(3)
    length = 1
    truncates = False

    def __init__(self, config=None):
        super().__init__()
        vars(self).update(config or {})
        self.agents = self.possible_agents = list(self.ids)
        self.observation_spaces, self.action_spaces = (
            space if type(space) is dict else dict.fromkeys(self.ids, space)
            for space in (self.seen, self.moves)
        )

    def begin(self):
        pass

    def acting(self):
        return self.ids

    def observe(self, agent):
        return np.ones(self.observation_spaces[agent].shape, np.float32)

    def info(self, agent):
        return {}

    def pay(self, actions):
        return {agent: 0.5 * (action == 0) for agent, action in actions.items()}

    def reset(self, *, seed=None, options=None):
        self.rng, self.t = np.random.default_rng(seed), 0
        self.begin()
        return self._show()

    def step(self, actions):
        assert actions.keys() == self.shown, (actions, self.shown)
        assert all(self.action_spaces[agent].contains(a) for agent, a in actions.items()), actions
        rewards = self.pay(actions)
        self.t += 1
        over = self.t >= self.length
        observations, infos = self._show()
        flags = {"__all__": over and not self.truncates}, {"__all__": over and self.truncates}
        return observations, rewards, *flags, infos

    def _show(self):
        self.shown = set(acting := self.acting())
        return {a: self.observe(a) for a in acting}, {a: self.info(a) for a in acting}


class Cue(Toy):
    """Each agent sees a random target, one-hot, and earns 0.5 for naming it."""

    seen = box(3)
    length = 4

    def begin(self):
        self.targets = dict(zip(self.ids, self.rng.integers(3, size=len(self.ids)), strict=True))

    def observe(self, agent):
        return np.eye(3, dtype=np.float32)[self.targets[agent]]

    def pay(self, actions):
        rewards = {agent: 0.5 * (a == self.targets[agent]) for agent, a in actions.items()}
        self.begin()
        return rewards


class Recall(Cue):
    """The targets show only at the start, and are asked for at the last step."""

    def observe(self, agent):
        return super().observe(agent) * (self.t == 0)

    def pay(self, actions):
        return super().pay(actions) if self.t == self.length - 1 else dict.fromkeys(actions, 0.0)


class Doomed(Cue):
    """Raises at its 30th step, and for good from its 91st, unless the file `flag` exists."""

    steps = 0

    def pay(self, actions):
        self.steps += 1
        mark = Path(f"{self.flag}.broken")
        if self.steps > 90:
            mark.touch()
        if not Path(self.flag).exists() and (self.steps == 30 or mark.exists()):
            raise ConnectionError("the simulator hung up\nwhile loading the map")
        return super().pay(actions)


def quick(config_class, env, env_config=None, **options):
    """A seeded config with small networks, which learns a toy in a thousand steps or two."""
    small = {"fcnet_hiddens": [16], "memory_size": 16, "train_batch_size": 64, "lr": 5e-3}
    early = {"epsilon": [[0, 1], [1000, 0.3]], "num_steps_sampled_before_learning_starts": 100}
    config = config_class().environment(env, env_config=env_config or {})
    config.debugging(seed=0, log_level="ERROR").evaluation(evaluation_duration=24)
    return config.update_from_dict(small | early | options)


def make_default_config(config_class, env, **env_config):
    """Return a seeded config in which every training option has its default."""
    config = config_class().environment(env, env_config=env_config)
    return config.debugging(seed=0, log_level="ERROR").evaluation(evaluation_duration=100)


def train(algorithm, steps):
    while (result := algorithm.train())["num_env_steps_sampled_lifetime"] < steps:
        pass
    return result


def greedy_return(algorithm):
    return algorithm.evaluate()["env_runners"]["episode_return_mean"]


def play(policy, env, seed=0):
    """One greedy episode through `act`: the return, and the actions taken."""
    (observations, infos), memory, total, taken = env.reset(seed=seed), None, 0, []
    while True:
        actions, memory = policy.act(observations, memory, infos)
        taken.append(actions)
        observations, rewards, terminated, truncated, infos = env.step(actions)
        total += sum(rewards.values())
        if any(flags.get("__all__", all(flags.values())) for flags in (terminated, truncated)):
            return total, taken


def make_runner(config):
    """An env runner on its own, which needs no running Ray."""
    config.validate()
    return TeamEnvRunner(config=config)


def recorded(config, team="default_policy", **sample):
    """What a runner hands to replay after random play."""
    return make_runner(config).play(random_actions=True, **sample).sequences[team]


def assert_same_weights(first, second):
    assert first.keys() == second.keys()
    for team in first:
        for name, weights in first[team].items():
            np.testing.assert_array_equal(weights, second[team][name], err_msg=name)


def run_python(script, *arguments, timeout=200):
    """What `script` prints in a new process."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout
