"""Who plays in which team, and who shares parameters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym

from rllib_vdn_qmix.core.dims import Network, TeamDims
from rllib_vdn_qmix.core.heads import is_plain
from rllib_vdn_qmix.envs.copies import Copies
from rllib_vdn_qmix.envs.info import AgentID, EnvInfo
from rllib_vdn_qmix.envs.spaces.actions import ActionCoding
from rllib_vdn_qmix.envs.spaces.codec import AgentCodec
from rllib_vdn_qmix.envs.spaces.entities import Entities, with_entities
from rllib_vdn_qmix.envs.spaces.observations import Flattener
from rllib_vdn_qmix.envs.team_envs import TeamEnvs
from rllib_vdn_qmix.training.settings import Settings

# RLlib's name for the only module, and so for the only team.
DEFAULT_TEAM = "default_policy"


class Policies(NamedTuple):
    """Each agent's policy id. `scripted` holds the user's own frozen modules, by policy id."""

    by_agent: Mapping[AgentID, str]
    frozen: Collection[str] = ()
    scripted: Mapping[str, Any] = {}
    is_multi_agent: bool = True


@dataclass(frozen=True)
class Roster:
    """A team's agents, and their networks."""

    agents: tuple[AgentID, ...]
    networks: tuple[Network, ...]

    @property
    def trainable(self) -> bool:
        return any(network.trainable for network in self.networks)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """An env's agents, divided into teams and scripted policies.

    Attributes:
        connected_spaces: The observation spaces behind the user's connectors, if there are any.
        policies: Each agent's policy id.
        scripted: By policy id, the user's own frozen modules.
        entities: That option, with "auto" resolved.
        copies: How `num_envs` was chosen.
    """

    info: EnvInfo
    connected_spaces: Mapping[AgentID, gym.Space]
    policies: Mapping[AgentID, str]
    teams: Mapping[str, Roster]
    scripted: Mapping[str, Any]
    num_envs: int
    copies: Copies
    entities: Entities | None = None
    coding: ActionCoding = ActionCoding()

    @cached_property
    def codecs(self) -> dict[AgentID, AgentCodec]:
        agents = (agent for team in self.teams.values() for agent in team.agents)
        return {
            a: AgentCodec(a, self.info, self.connected_spaces.get(a), self.entities, self.coding)
            for a in agents
        }

    @property
    def trained_policies(self) -> list[str]:
        networks = ((team, n) for team in self.teams.values() for n in team.networks if n.trainable)
        return sorted({self.policies[team.agents[m]] for team, n in networks for m in n.members})

    def dims(self, team_id: str) -> TeamDims:
        team, info, state = self.teams[team_id], self.info, None
        observations = tuple(self.codecs[agent].features for agent in team.agents)
        if info.state_space is not None:
            state = with_entities(
                Flattener(info.state_space), self.entities, num_agents=len(info.agents)
            )
            if info.state_is_joined and not state.sets and any(row.sets for row in observations):
                state = None  # It would bring back the order of the members, and their number.
        return TeamDims(
            observations=observations,
            heads=tuple(self.codecs[agent].actions.heads for agent in team.agents),
            state=state,
            networks=team.networks,
        )

    def shape(self, *, with_state: bool = True) -> dict[str, Any]:
        """What two plans must agree in for one's networks to serve the other."""
        return {
            name: (
                team.agents,
                replace(dims := self.dims(name), state=dims.state if with_state else None),
            )
            for name, team in self.teams.items()
        }

    def team_of(self, name: str | None) -> str:
        """The team with that id or that policy; for None or the default, the one that trains."""
        found = [t for t in self.teams if t == name] or [
            team_id
            for team_id, team in self.teams.items()
            if (
                team.trainable
                if name in (None, DEFAULT_TEAM)
                else name in map(self.policies.get, team.agents)
            )
        ]
        if len(found) != 1:
            asked = "Name one" if name in (None, DEFAULT_TEAM) else f"{name!r} is none"
            raise ValueError(f"{asked} of the teams: {list(self.teams)}.")
        return found[0]

    def describe(self) -> str:
        lines = [
            f"Team {team_id!r}: {list(team.agents)}, {len(team.networks)} network(s)"
            + ("" if team.trainable else ", frozen")
            for team_id, team in self.teams.items()
        ]
        for policy in self.scripted:
            lines.append(
                f"Scripted {policy!r}: {[a for a, p in self.policies.items() if p == policy]}"
            )
        return "\n".join(lines)


def make_plan(
    settings: Settings,
    envs: TeamEnvs,
    *,
    connected: Mapping[AgentID, gym.Space] = {},
    own: Policies | None = None,
) -> Plan:
    """Without policies of the user's `own`, all agents learn, and share whatever they can."""
    info = envs.info
    entities = _entities(settings, info, has_connectors=bool(connected))
    coding = ActionCoding(settings.split_actions, settings.action_levels)
    given = own or Policies(dict.fromkeys(info.agents, DEFAULT_TEAM), is_multi_agent=False)
    policies, teams = given.by_agent, {}
    for team_id, agents in _rosters(settings, info, given).items():
        members: dict[Any, list[int]] = {}
        for index, agent in enumerate(agents):
            codec = AgentCodec(agent, info, connected.get(agent), entities, coding)
            kind = policies[agent] if given.is_multi_agent else _layout(codec)
            members.setdefault(kind if settings.share_parameters else agent, []).append(index)
        networks = (
            Network(tuple(m), policies[agents[m[0]]] not in given.frozen) for m in members.values()
        )
        teams[team_id] = Roster(agents, tuple(networks))
    plan = Plan(
        info=info,
        connected_spaces=connected,
        policies=policies,
        teams=teams,
        scripted=given.scripted,
        num_envs=envs.num_envs,
        copies=envs.copies,
        entities=entities,
        coding=coding,
    )
    _check(plan, settings, given)
    return plan


def _entities(settings: Settings, info: EnvInfo, *, has_connectors: bool) -> Entities | None:
    if settings.entities != "auto":
        return settings.entities
    is_own = settings.encoder or settings.agent_network or isinstance(settings.mixer, type)
    return None if is_own or has_connectors else info.entities


def _layout(codec: AgentCodec) -> Any:
    """What agents that share a network must have in common. Other rows are padded."""
    features, heads = codec.features, codec.actions.heads
    return (features, heads) if features.sets else (features.images, is_plain(heads) or heads)


def _rosters(settings: Settings, info: EnvInfo, given: Policies) -> dict[str, tuple[AgentID, ...]]:
    policies = {a: policy for a, policy in given.by_agent.items() if policy not in given.scripted}
    declared: Mapping[Any, Sequence[AgentID]] = settings.teams or info.groups
    rosters = {}
    taken: set[AgentID] = set()
    for name, agents in declared.items():
        if not set(agents) <= set(info.agents) - taken or len(set(agents)) < len(agents):
            raise ValueError(
                f"Team {name!r} lists {list(agents)}, but the env's agents are "
                f"{list(info.agents)}. Use the env's own ids, of the same type, and each only once."
            )
        taken.update(agents)
        if members := tuple(agent for agent in agents if agent in policies):
            rosters[str(name)] = members

    others: dict[str, tuple[AgentID, ...]] = {}
    for agent, policy in policies.items():
        if agent in taken:
            continue
        if policy not in given.frozen and not declared:
            name = DEFAULT_TEAM
        else:
            name = policy if given.is_multi_agent and policy in given.frozen else str(agent)
        if name in rosters:
            raise ValueError(
                f"Agent {agent!r} is in no team, and the name {name!r} is taken. Add it to one."
            )
        others[name] = (*others.get(name, ()), agent)
    return rosters | others


def _check(plan: Plan, settings: Settings, given: Policies) -> None:
    trained = [team for team in plan.teams.values() if team.trainable]
    if not trained:
        raise ValueError(
            "No agent is trained. List at least one agent's policy in policies_to_train."
        )
    if settings.mixer is not None and all(len(team.agents) == 1 for team in trained):
        raise ValueError(
            f"Every team has one agent, so there is nothing to mix:\n{plan.describe()}\n"
            "Put agents together with teams={name: [agent ids]}, or use IndependentQ."
        )
    if settings.encoder and any(codec.features.sets for codec in plan.codecs.values()):
        raise ValueError(
            "An encoder cannot read sets. Remove it, or write an agent_network, which finds them "
            "in dims.observation.sets."
        )
    for entry in (plan.entities or {}).get("observation", ()):
        if unknown := [agent for agent in entry.get("agents", ()) if agent not in plan.info.agents]:
            raise ValueError(f"entities lists {unknown}, but the agents are {plan.info.agents}.")
    teams = map(plan.dims, plan.teams)
    has_sets = any(dims.has_sets or dims.mixer_state.sets for dims in teams)
    if not has_sets and settings.entity_embed_dim != Settings.entity_embed_dim:
        raise ValueError("entity_embed_dim has no effect, as nothing is a set. Declare entities.")
    choices = (choice for codec in plan.codecs.values() for choice in codec.actions.choices)
    if settings.action_levels != Settings.action_levels and not any(c.ordered for c in choices):
        raise ValueError("action_levels has no effect, as no action is a Box. Remove it.")
    homes: dict[str, str] = {}
    for team_id, team in plan.teams.items():
        for agent in team.agents if given.is_multi_agent and settings.share_parameters else ():
            if homes.setdefault(policy := plan.policies[agent], team_id) != team_id:
                raise ValueError(
                    f"Policy {policy!r} is in the teams {homes[policy]!r} and {team_id!r}, but "
                    "teams cannot share parameters. Give each team its own policies."
                )
        for network in team.networks:
            agents = [team.agents[member] for member in network.members]
            if len({_layout(plan.codecs[agent]) for agent in agents}) > 1:
                raise ValueError(
                    f"Agents {agents} share a policy, but see images or sets of different shapes, "
                    "or have split heads or amounts that differ. Give them separate policies."
                )
