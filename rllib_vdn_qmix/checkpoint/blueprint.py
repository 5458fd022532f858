"""What it takes to rebuild a run's teams without its env or its config."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from rllib_vdn_qmix.checkpoint.errors import CheckpointError, require
from rllib_vdn_qmix.checkpoint.pickles import Unloadable
from rllib_vdn_qmix.checkpoint.storage import Folder
from rllib_vdn_qmix.core.dims import Network, TeamDims
from rllib_vdn_qmix.core.objectives import OBJECTIVES
from rllib_vdn_qmix.core.options import ExplorationOptions, ModelOptions
from rllib_vdn_qmix.core.sizes import obstacle
from rllib_vdn_qmix.envs.copies import Copies
from rllib_vdn_qmix.envs.info import EnvInfo
from rllib_vdn_qmix.envs.spaces.actions import ActionCoding
from rllib_vdn_qmix.training.plan import Plan, Roster

# The options that hold the user's own networks.
NETWORK_CODE = ("mixer", "encoder", "agent_network")


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """Code in it that did not load is an `Unloadable`."""

    plan: Plan
    options: ModelOptions
    exploration: ExplorationOptions
    build_connectors: Callable[..., Any] | None = None
    lookback_steps: int = 1

    @classmethod
    def load(cls, folder: Folder, given: Mapping[str, Any] = {}) -> Self:
        """The networks and connectors that are `given` replace the saved ones."""
        plain = folder.load("blueprint", lenient=True)
        plan = plain["plan"]
        require("env's spaces", plan, remedy="Open it with the Python that wrote it.")
        teams = {
            name: Roster(team["agents"], tuple(Network(**network) for network in team["networks"]))
            for name, team in plan["teams"].items()
        }
        networks = {name: given[name] for name in NETWORK_CODE if name in given}
        parts = {
            "info": EnvInfo(**plan["info"]),
            "copies": Copies(**plan["copies"]),
            "coding": ActionCoding(**plan["coding"]),
        }
        return cls(
            plan=Plan(**plan | parts | {"teams": teams, "scripted": {}}),
            options=ModelOptions(**plain["options"] | networks),
            exploration=ExplorationOptions(**plain["exploration"]),
            build_connectors=given.get("env_to_module_connector", plain["build_connectors"]),
            lookback_steps=plain["lookback_steps"],
        )

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {
            "options": vars(self.options),
            "exploration": vars(self.exploration),
            "plan": {
                "info": vars(self.plan.info),
                "connected_spaces": self.plan.connected_spaces,
                "policies": self.plan.policies,
                "teams": {name: dataclasses.asdict(team) for name, team in self.plan.teams.items()},
                "num_envs": self.plan.num_envs,
                "entities": self.plan.entities,
                "coding": self.plan.coding._asdict(),
                "copies": vars(self.plan.copies),
            },
        }

    def check_fits(self, saved: Blueprint) -> bool:
        """Raise unless weights saved under `saved` mean the same here. False if sizes differ."""
        there, here = saved._essentials(), self._essentials()
        for name in there:
            if there[name] != here.get(name) and not isinstance(there[name], Unloadable):
                raise _mismatch(name, there[name], here.get(name))
        there, here = saved._sizes(), self._sizes()
        different = next((name for name in there if there[name] != here.get(name)), None)
        if different is None:
            return True
        mismatch = _mismatch(different, there[different], here.get(different))
        if saved.plan.teams.keys() != self.plan.teams.keys():
            raise mismatch
        for name, team in self.plan.teams.items():
            old, new = saved.plan.dims(name), self.plan.dims(name)
            if new.has_sets and not old.has_sets:
                raise CheckpointError(
                    "The checkpoint was trained without sets, and this algorithm reads some. Set "
                    "entities=None, or use Algorithm.from_checkpoint."
                )
            is_renamed = team.agents != saved.plan.teams[name].agents
            tells_apart = self.options.observe_agent_id or len(old.networks) > 1
            if old.num_agents == new.num_agents and (
                (is_renamed and tells_apart) or (old != new and not old.has_sets)
            ):
                raise mismatch
            saved.check_serves(name, new, options=self.options, with_mixer=True)
        return False

    def check_serves(
        self,
        team: str,
        dims: TeamDims,
        *,
        options: ModelOptions | None = None,
        with_mixer: bool = False,
    ) -> None:
        """Raise unless the weights of `team` serve a team of those `dims`."""
        own = self.plan.dims(team)
        if own == (dims if with_mixer else dataclasses.replace(dims, state=own.state)):
            return
        if reason := obstacle(own, dims, options or self.options, with_mixer=with_mixer):
            raise CheckpointError(
                f"Team {team!r} was trained with {own.num_agents} agents, and does not match these "
                f"{dims.num_agents}: {reason}."
            )

    def _essentials(self) -> dict[str, Any]:
        options = self.options
        # Only beside central networks does double Q decide which networks there are.
        is_central = OBJECTIVES[options.objective].central_mixer is not None
        essentials: dict[str, Any] = {
            "objective": options.objective,
            "double_q": is_central and options.double_q,
        }
        for name, value in vars(options).items():
            if name not in ("weighting", "double_q", "mixer_init"):
                plain = list(value) if isinstance(value, tuple) else value
                essentials[name] = getattr(plain, "__name__", "given") if callable(plain) else plain
        heads = (codec.actions.heads for codec in self.plan.codecs.values())
        teams = map(self.plan.dims, self.plan.teams)
        return essentials | {
            "observe_last_action": set(map(options.shows_last_action, heads)),
            "fcnet_hiddens": {tuple(options.for_team(dims).fcnet_hiddens) for dims in teams},
        }

    def _sizes(self) -> dict[str, Any]:
        sizes: dict[str, Any] = {
            "the teams": {name: team.agents for name, team in self.plan.teams.items()}
        }
        for name in self.plan.teams:
            dims = self.plan.dims(name)
            sizes |= {
                f"the parameter sharing of {name!r}": [
                    network.members for network in dims.networks
                ],
                f"the observations of {name!r}": dims.observations,
                f"the heads of {name!r}, by split_actions and action_levels,": dims.heads,
                f"the state of {name!r}": dims.state,
            }
        return sizes


def _mismatch(name: str, there: Any, here: Any) -> CheckpointError:
    return CheckpointError(
        f"The checkpoint does not match this algorithm: {name} is {there} there and {here} here. "
        "Use Algorithm.from_checkpoint, which takes the config from the checkpoint."
    )
