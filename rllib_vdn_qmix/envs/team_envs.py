"""The batched interface through which every env is played: arrays for E envs and all M agents."""

import contextlib
import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from rllib_vdn_qmix.core.dims import widen, widest
from rllib_vdn_qmix.core.heads import Head, by_head, corner, real_actions
from rllib_vdn_qmix.envs.copies import Copies
from rllib_vdn_qmix.envs.info import AgentID, EnvError, EnvInfo, Step
from rllib_vdn_qmix.envs.layers import layers, name_of
from rllib_vdn_qmix.envs.spaces.codec import AgentCodec
from rllib_vdn_qmix.envs.spaces.observations import Flattener

type Scripted = Mapping[int, dict[AgentID, Any]]


class Hooks(Protocol):
    """Sees every step of every env; returns the observations that the agents get to see."""

    changes_observations: bool

    def before_reset(self, env: int) -> None: ...

    def on_reset(self, env: int, step: Step) -> Mapping[AgentID, Any]: ...

    def on_step(
        self, env: int, actions: dict[AgentID, Any], step: Step
    ) -> Mapping[AgentID, Any]: ...


class TeamEnvs:
    """E envs. `reset` and `step` write into the arrays below, in the rows of the envs given.

    Attributes:
        envs: The objects that the user's creator returned.
        copies: How many envs were chosen, and why.
        hooks: They may be taken away at any time, and set where no episode is in progress.
        observations: [E, M, O], zeros for an absent agent.
        state: [E, S].
        action_mask: [E, M, A].
        present: [E, M], who acts next; after a truncation, whom to bootstrap from.
        cut: [E, M], who was just truncated while the others go on. It has its last observation.
        rewards: [E, M].
        shaped_rewards: [E, M], or None until a step has offered some.
        terminated, truncated: [E].
        steps: [E], the length of the episode so far.
    """

    ARRAYS = ("observations", "state", "action_mask", "present")

    checks_numbers = True
    info: EnvInfo
    envs: list[Any]
    copies: Copies
    hooks: Hooks | None = None
    shaped_rewards: np.ndarray | None = None

    @property
    def num_envs(self) -> int:
        raise NotImplementedError

    @property
    def unwrapped(self) -> TeamEnvs:
        """RLlib's examples reach the envs as `env_runner.env.unwrapped.envs`."""
        return self

    @property
    def splits_reward(self) -> bool:
        """Whether the agents' rewards have been shares of one that the env gave the whole team."""
        return getattr(self.envs[0], "splits_reward", False)

    def prepare(self, codecs: Mapping[AgentID, AgentCodec]) -> None:
        """Allocate the arrays. An agent without a codec is scripted: only its rewards are kept."""
        self._codecs = codecs
        self._columns = {agent: column for column, agent in enumerate(self.info.agents)}
        self._state = None if self.info.state_space is None else Flattener(self.info.state_space)
        row = widest([codec.features for codec in codecs.values()])
        size = (self.num_envs, len(self.info.agents))
        heads = [codecs[a].actions.heads if a in codecs else (Head(1),) for a in self.info.agents]
        self._real_actions = real_actions(heads)
        within = self._real_actions.shape[1:]
        self._parts = {
            a: (self._columns[a], *corner(c.actions.shape, within)) for a, c in codecs.items()
        }
        self._any_masks = False

        self.observations = np.zeros((*size, row.size), row.dtype)
        self.state = np.zeros((self.num_envs, 0), np.float32)
        if self._state:
            features = self._state.features
            self.state = np.zeros((self.num_envs, features.size), features.dtype)
        self.action_mask = self._real_actions[None].repeat(self.num_envs, 0)
        self.present, self.cut = np.zeros((2, *size), bool)
        self.rewards = np.zeros(size)
        self.terminated, self.truncated = np.zeros((2, self.num_envs), bool)
        self.steps = np.zeros(self.num_envs, np.int64)
        self._refer_to_arrays()

    def widen(self, name: str, width: int) -> None:
        """Make room in `observations` or `state` for larger sets."""
        if width > getattr(self, name).shape[-1]:
            setattr(self, name, widen(getattr(self, name), width))
            self._refer_to_arrays()

    def reset(self, envs: np.ndarray, seeds: np.ndarray) -> None:
        self.steps[envs] = self.terminated[envs] = self.truncated[envs] = 0
        if self.hooks:
            for env in envs.tolist():
                self.hooks.before_reset(env)
        self._reset(envs, seeds)
        self._check(envs)

    def step(self, envs: np.ndarray, actions: np.ndarray, scripted: Scripted) -> np.ndarray:
        """Play `actions` [len(envs), M], but for the `scripted` ones, which are by env and agent.

        Returns the envs that did step. The others failed, and need a reset.
        """
        self.steps[self.rows(envs)] += 1
        stepped = self._step(envs, actions, scripted)
        self._check(stepped)
        return stepped

    def rows(self, envs: np.ndarray) -> Any:
        """An index for the rows of `envs` that copies nothing if they are all."""
        return slice(None) if len(envs) == self.num_envs else envs

    def own_part(self, agent: AgentID) -> tuple[Any, ...]:
        """The index of an agent's mask in one env's. Without its last entry, of its action."""
        return self._parts[agent]

    def own_actions(self, agent: AgentID, actions: np.ndarray) -> np.ndarray:
        """One agent's, of everybody's `actions` [E, M]."""
        index: Any = slice(None), *self.own_part(agent)[:-1]
        return actions[index]

    def scripted_present(self, env: int) -> set[AgentID]:
        there = self.present[env]
        return {a for a, column in self._columns.items() if there[column] and a not in self._codecs}

    def seen(self, env: int) -> Mapping[AgentID, Any]:
        """The latest observations in one env, in the agents' own spaces."""
        raise NotImplementedError

    def step_of(self, env: int) -> Step:
        """What one env returned last, before any connector."""
        raise NotImplementedError

    def final_infos(self, env: int) -> dict[str, float]:
        """The numeric infos of an episode that has just ended."""
        raise NotImplementedError

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """What that method returns in each env, or that attribute, as in a Gymnasium vector env."""
        found = (getattr(_holder(env, name), name) for env in self.envs)
        return tuple(one(*args, **kwargs) if callable(one) else one for one in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set it in each env. A list or a tuple holds a value for each."""
        if not isinstance(values, (list, tuple)):
            values = [values] * len(self.envs)
        if len(values) != len(self.envs):
            raise ValueError(
                f"set_attr({name!r}) got {len(values)} values for {len(self.envs)} envs. Give one "
                "for each env, or one for all that is no list or tuple."
            )
        for env, value in zip(self.envs, values, strict=True):
            setattr(_holder(env, name), name, value)

    def close(self) -> None:
        close_all(self.envs)

    def _refer_to_arrays(self) -> None:
        named = {"observation": self.observations, "reward": self.rewards, "state": self.state}
        self._floats = [(k, a) for k, a in named.items() if a.size and a.dtype.kind == "f"]

    def _reset(self, envs: np.ndarray, seeds: np.ndarray) -> None:
        raise NotImplementedError

    def _step(self, envs: np.ndarray, actions: np.ndarray, scripted: Scripted) -> np.ndarray:
        raise NotImplementedError

    def _method(self, env: int, name: str | None = None) -> str:
        """The user's method that gave the latest values, for an error."""
        return f"{name_of(self.envs[0])}.{name or ('step' if self.steps[env] else 'reset')}()"

    def _place(self, env: int, name: str | None = None) -> str:
        return f"At step {self.steps[env]}, in what {self._method(env, name)} returned"

    def _check(self, envs: np.ndarray) -> None:
        for name, array in self._floats if self.checks_numbers else ():
            if not math.isfinite(np.add.reduce(array, None)):
                for env, column, *_ in np.argwhere(~np.isfinite(array[envs]))[:1]:
                    owner = "the env" if name == "state" else f"agent {self.info.agents[column]!r}"
                    method = self._method(envs[env], "state" if name == "state" else None)
                    raise EnvError(
                        f"The {name} of {owner} at step {self.steps[envs[env]]} is NaN or "
                        f"infinite. {method} must return finite numbers."
                    )
        if not self._any_masks:
            return
        for index, column in np.argwhere(~by_head(self.action_mask[envs].any(-1)).all(2)):
            env = envs[index]
            if self.present[env, column] and not self.truncated[env]:
                raise EnvError(
                    f"Agent {self.info.agents[column]!r} has no legal action at step "
                    f"{self.steps[env]}: its action mask from {self._method(env)} is all zeros. "
                    "Allow a no-op, or leave the agent out of the observations."
                )
            self.action_mask[env, column] = self._real_actions[column]


def close_all(envs: Sequence[Any]) -> None:
    """Close them all, even if one raises."""
    with contextlib.ExitStack() as stack:
        for env in envs:
            if callable(getattr(env, "close", None)):
                stack.callback(env.close)


def _holder(env: Any, name: str) -> Any:
    """The outermost layer that has `name` itself: wrappers hand on reading, but not writing."""
    found = list(layers(env))
    holders = (e for e in found if inspect.getattr_static(e, name, found) is not found)
    return next(holders, env)
