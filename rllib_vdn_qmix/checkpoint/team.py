"""A trained team, which needs neither its env nor Ray."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from rllib_vdn_qmix.checkpoint.blueprint import NETWORK_CODE, Blueprint
from rllib_vdn_qmix.checkpoint.errors import CheckpointError, require
from rllib_vdn_qmix.checkpoint.pickles import Unloadable
from rllib_vdn_qmix.checkpoint.results import find_checkpoint
from rllib_vdn_qmix.checkpoint.storage import WEIGHTS_PATH, Folder
from rllib_vdn_qmix.core.acting import act, first_memory
from rllib_vdn_qmix.core.explorers import GREEDY
from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.core.heads import corner, real_actions
from rllib_vdn_qmix.core.joint import joint_values, table_shape
from rllib_vdn_qmix.core.model import TeamModel
from rllib_vdn_qmix.core.objectives import make_objective
from rllib_vdn_qmix.core.objectives.base import Objective
from rllib_vdn_qmix.core.progress import START, Progress
from rllib_vdn_qmix.core.weights import get_weights, set_weights
from rllib_vdn_qmix.envs.adapters.normaliser import infos_by_agent
from rllib_vdn_qmix.envs.groups import pack, unpack, unpack_infos
from rllib_vdn_qmix.envs.info import AgentID
from rllib_vdn_qmix.envs.spaces.actions import joint_action
from rllib_vdn_qmix.envs.spaces.choice import Choice
from rllib_vdn_qmix.envs.spaces.observations import STATE_KEY, Flattener, has_state
from rllib_vdn_qmix.training.plan import Plan

# What some envs put beside their agents' observations.
_NOT_AGENTS = (STATE_KEY, "world_state", "__all__", "__common__")


class Memory(NamedTuple):
    """What the agents remember, [N, H] and [N], and the `episode` that connectors read.

    Where they are not the agents that were trained, `team` is the one that acts for them.
    `step` counts the episode's calls of `act`, for a mixer that observes the time.
    """

    hidden: np.ndarray
    last_actions: np.ndarray
    episode: Any = None
    team: Any = None
    step: int = 0


class Decision(NamedTuple):
    """One step of the team, in arrays: [N], [N, A], [N, A], [N] and [N, O]."""

    actions: np.ndarray
    values: np.ndarray
    action_mask: np.ndarray
    present: np.ndarray
    observations: np.ndarray
    memory: Memory


class Team:
    """A trained team, for serving. Get one from `Team.from_checkpoint(path)`.

    Attributes:
        agents: The ids of its agents, in the order of the axes of `joint_q`.
        name: The team's name.
    """

    def __init__(self, blueprint: Blueprint, name: str, *, acting_only: bool = False) -> None:
        self.blueprint, self.name = blueprint, name
        plan, options = blueprint.plan, blueprint.options
        require("encoder", options.encoder)
        require("agent_network", options.agent_network)
        self.agents, dims = plan.teams[name].agents, plan.dims(name)
        build = (
            TeamModel if acting_only or isinstance(options.mixer, Unloadable) else make_objective
        )
        with torch.random.fork_rng(devices=[]):
            self.model: TeamModel = build(dims, options).eval()
        self.rng = np.random.default_rng()
        self._mixer_error: CheckpointError | None = None
        self._codecs = [plan.codecs[agent] for agent in self.agents]
        self._row, self._real_actions = dims.observation, real_actions(dims.heads)
        self._corners = [corner(codec.actions.shape, dims.value_shape) for codec in self._codecs]

    @staticmethod
    def from_checkpoint(
        path: Any, team: str | None = None, *, env: Any = None, **code: Any
    ) -> Team:
        """Open a checkpoint of a run, or an exported policy.

        Args:
            path: A folder, a URI or a Tune Checkpoint. A folder of results means its best one.
            team: The name of a team or of a member's policy. Needed if several teams were trained.
            env: An env with other agents, or another number of them, to act in. It is reset.
            **code: A `mixer`, `encoder` or `agent_network`, in place of the saved one.
        """
        if others := code.keys() - NETWORK_CODE:
            raise TypeError(f"A team takes only {list(NETWORK_CODE)}, not {sorted(others)}.")
        blueprint = Blueprint.load(folder := Folder(find_checkpoint(path)), code)
        if blueprint.build_connectors:
            raise CheckpointError(
                "This team was trained behind RLlib's connectors, which need Ray. Open it with "
                "TeamPolicy.from_checkpoint."
            )
        opened = Team(blueprint, blueprint.plan.team_of(team))
        set_weights(opened.model, folder.load("state", *WEIGHTS_PATH, opened.name))
        if env is None:
            return opened
        # Only this needs the adapters, which take a while to import.
        from rllib_vdn_qmix.checkpoint.rosters import plan_for_env

        return opened.under(plan_for_env(blueprint.plan, opened.name, env))

    def under(self, plan: Plan) -> Team:
        """A copy for the agents and spaces of another plan, if the weights serve those."""
        dims, trained, error = plan.dims(self.name), self.blueprint, self._mixer_error
        trained.check_serves(self.name, dims)
        try:
            trained.check_serves(self.name, dims, with_mixer=isinstance(self.model, Objective))
        except CheckpointError as mixer_error:
            error = mixer_error
        other = Team(replace(trained, plan=plan), self.name, acting_only=error is not None)
        other._mixer_error = error
        set_weights(other.model, get_weights(self.model))
        return other

    def require_mixer(self) -> None:
        """Raise if the mixer did not load, or does not serve these agents."""
        require("mixer", self.blueprint.options.mixer)
        if self._mixer_error:
            raise self._mixer_error

    def act(
        self, observations: Any, memory: Memory | None = None, infos: Any = None
    ) -> tuple[Any, Memory]:
        """Greedy actions for those of the team's agents that are in `observations`.

        Takes and returns what the env does: dicts by agent or by group, tuples, or arrays with a
        row for each agent. Pass the returned memory next time, and None at the start of an episode.
        An agent whose mask allows nothing gets no action. Agents with other names, and another
        number of them, are taken if no weight depends on the team's size.
        """
        if (other := self._for_strangers(observations, memory)) is not None:
            hidden, last_actions = first_memory(other.model)
            if memory:
                known = len(memory.hidden)
                hidden[:known], last_actions[:known] = memory.hidden, memory.last_actions
            resized = Memory(hidden, last_actions, step=memory.step if memory else 0)
            actions, decision = other.decide(observations, resized, infos)
            return actions, decision.memory._replace(team=other)
        actions, decision = self.decide(observations, memory, infos)
        return actions, decision.memory

    def joint_q(
        self, observations: Any, memory: Memory | None = None, state: Any = None, infos: Any = None
    ) -> np.ndarray:
        """Q_tot of every joint action, legal or not, with one axis per agent in `agents`.

        `state` is the env's global state, which is needed if the mixer was trained on one that the
        observations do not hold.
        """
        self.require_mixer()
        model, info = self.model, self.blueprint.plan.info
        if not isinstance(model, Objective) or model.online.mixer is None:
            raise ValueError("Independent learners have no Q_tot. Train with VDN, QMIX or WQMIX.")
        table_shape(model.dims)
        by_agent = self._by_agent(observations)
        row = np.zeros(0, np.float32)
        if info.state_space is not None and model.dims.state and model.online.mixer.uses_state:
            flattener = Flattener(info.state_space)
            state = self._state_in(by_agent) if state is None else state
            flattener.write(state, row := np.zeros(flattener.width(state), np.float32))
        seen = self._see(by_agent, memory, self._infos_by_agent(infos))
        return joint_values(
            model,
            values=seen.values,
            action_mask=seen.action_mask,
            present=seen.present,
            observations=seen.observations,
            state=row,
            episode_step=memory.step if memory else 0,
        )

    def decide(
        self,
        observations: Any,
        memory: Memory | None,
        infos: Any,
        *,
        explorer: Explorer = GREEDY,
        progress: Progress = START,
    ) -> tuple[Any, Decision]:
        """As `act`, but with an explorer, and with the arrays behind the actions."""
        info = self.blueprint.plan.info
        progress = progress if explorer is GREEDY else self.model.own_progress(progress)
        if infos is None and info.masks_in_infos:
            raise ValueError("This env gives its action masks in its infos. Pass them too.")
        infos = self._infos_by_agent(infos)
        decision = self._see(self._by_agent(observations), memory, infos, explorer, progress)
        actions: Any = self._decode(decision.actions, decision.present.tolist())
        if info.numpy_methods:
            actions = {agent: Choice(a) if type(a) is int else a for agent, a in actions.items()}
        if not isinstance(observations, Mapping):
            if info.action_format == "array":  # It cannot hold a None.
                actions = {c.agent: c.actions.idle for c in self._codecs} | actions
            actions = joint_action([actions.get(a) for a in self.agents], info.action_format)
        elif info.groups:
            actions = pack(
                actions, {g: members for g, members in info.groups.items() if g in observations}
            )
        return actions, decision

    def _decode(self, indices: np.ndarray, acts: Iterable[bool]) -> dict[AgentID, Any]:
        agents = zip(self._codecs, indices, self._corners, acts, strict=True)
        return {c.agent: c.actions.action(own[at[:-1]]) for c, own, at, does in agents if does}

    def _for_strangers(self, observations: Any, memory: Memory | None) -> Team | None:
        """The team that acts in this episode, unless that is this one."""
        playing, info = memory.team if memory else None, self.blueprint.plan.info
        if not playing and (
            not isinstance(observations, Mapping)
            or observations.keys() <= info.observation_spaces.keys()
            or info.groups
            or len(info.agents) > len(self.agents)
            or self.blueprint.build_connectors
        ):
            return None
        shown = [key for key in observations if key in info.agents or key not in _NOT_AGENTS]
        strangers = [agent for agent in shown if agent not in info.agents]
        if not playing and (not strangers or (strangers != shown and not self.model.dims.has_sets)):
            return None
        if self.blueprint.options.observe_agent_id:
            raise ValueError(
                f"Got observations for {shown}, but the agents are {list(info.agents)}, and each "
                "sees its own index. To act for others, train with observe_agent_id=False."
            )
        known = (playing or self).agents if memory else ()
        agents = (*known, *(agent for agent in shown if agent not in known))
        if playing and agents == known:
            return playing
        from rllib_vdn_qmix.checkpoint.rosters import plan_for_agents

        return self.under(
            plan_for_agents(self.blueprint.plan, self.name, agents, observations[shown[0]])
        )

    def _infos_by_agent(self, infos: Any) -> Mapping[AgentID, Any]:
        info = self.blueprint.plan.info
        if not isinstance(infos, Mapping):
            is_own = isinstance(infos, (list, tuple)) and len(infos) == len(self.agents)
            return infos_by_agent(infos, self.agents if is_own else info.agents)
        if not infos.keys().isdisjoint(info.groups):
            infos = unpack_infos(infos, info.groups)
        return infos_by_agent(infos, info.agents)

    def _by_agent(self, given: Any) -> Mapping[AgentID, Any]:
        info = self.blueprint.plan.info
        if isinstance(given, Mapping):
            shown = {agent: seen for agent, seen in given.items() if seen is not None}
            return unpack(shown, info.groups) if info.groups else shown
        for agents in (self.agents, info.agents):
            if len(given) == len(agents):
                return dict(zip(agents, given, strict=True))
        raise ValueError(f"Expected a dict by agent, or one entry for each of {list(self.agents)}.")

    def _see(
        self,
        observations: Mapping,
        memory: Memory | None,
        infos: Mapping,
        explorer: Explorer = GREEDY,
        progress: Progress = START,
    ) -> Decision:
        info = self.blueprint.plan.info
        if (
            not observations.keys() <= info.observation_spaces.keys()
            and observations.keys().isdisjoint(info.agents)
        ):
            raise ValueError(
                f"Got observations for {list(observations)}, but the agents are "
                f"{list(info.agents)}."
            )
        hidden, last_actions, episode, _, step = memory or Memory(*first_memory(self.model))
        hidden, last_actions = np.array(hidden, np.float32), np.array(last_actions)
        episode, connected = self._connect(episode, last_actions, observations, infos)

        growing = (c for c in self._codecs if c.features.growth and c.agent in observations)
        width = max([self._row.size, *(c.flattener.width(connected[c.agent]) for c in growing)])
        rows = np.zeros((len(self.agents), width), np.float32)
        action_mask, present = self._real_actions.copy(), np.zeros(len(self.agents), bool)
        for index, (agent, codec) in enumerate(zip(self.agents, self._codecs, strict=True)):
            if agent not in observations:
                continue
            mask = codec.mask(observations[agent], connected[agent], infos.get(agent))
            if mask is not None:
                action_mask[index, *self._corners[index]] = mask
            if mask is None or mask.any(-1).all():
                present[index] = True
                codec.write(connected[agent], rows[index, codec.columns])
        if not math.isfinite(rows.sum()):
            agent = self.agents[np.isfinite(rows).all(1).argmin()]
            raise ValueError(f"The observation of agent {agent!r} is NaN or infinite.")
        actions, values = act(
            self.model,
            observations=rows[None],
            action_mask=action_mask[None],
            present=present[None],
            memory=hidden[None],
            last_actions=last_actions[None],
            explorer=explorer,
            progress=progress,
            rng=self.rng,
        )
        memory = Memory(hidden, last_actions, episode, step=step + 1)
        return Decision(actions[0], values[0], action_mask, present, rows, memory)

    def _connect(
        self, episode: Any, last_actions: np.ndarray, observations: Mapping, infos: Mapping
    ) -> tuple[Any, Mapping]:
        """Where a subclass applies connectors: the episode so far, and what the agents see."""
        return episode, observations

    def _state_in(self, observations: Mapping[AgentID, Any]) -> Any:
        info = self.blueprint.plan.info
        for agent, space in info.observation_spaces.items():
            if has_state(space) and agent in observations and STATE_KEY in observations[agent]:
                return observations[agent][STATE_KEY]
        if info.state_is_joined and observations.keys() >= set(info.agents):
            return np.concatenate([observations[agent] for agent in info.agents])
        raise ValueError(
            "This mixer reads the env's global state. Pass it, as in state=env.state()."
        )
