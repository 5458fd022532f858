"""RLlib's Policy, around a `Team`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.spaces.space_utils import batch, unbatch

from rllib_vdn_qmix.analysis.export import export_onnx
from rllib_vdn_qmix.checkpoint.blueprint import NETWORK_CODE, Blueprint
from rllib_vdn_qmix.checkpoint.errors import require
from rllib_vdn_qmix.checkpoint.results import find_checkpoint
from rllib_vdn_qmix.checkpoint.storage import WEIGHTS_PATH, Folder
from rllib_vdn_qmix.checkpoint.team import Memory, Team
from rllib_vdn_qmix.core.explorers import make_explorer
from rllib_vdn_qmix.core.options import ExplorationOptions
from rllib_vdn_qmix.core.progress import Progress
from rllib_vdn_qmix.core.weights import Weights
from rllib_vdn_qmix.envs.info import Step
from rllib_vdn_qmix.rllib.connectors import Connectors, EpisodeLog
from rllib_vdn_qmix.rllib.module import team_spec

ACTING_CODE = (*NETWORK_CODE, "env_to_module_connector")


class _ConnectedTeam(Team):
    """A team as an RLModule, behind the user's connectors if there are any."""

    def __init__(self, blueprint: Blueprint, name: str) -> None:
        super().__init__(blueprint, name)
        plan, build = blueprint.plan, blueprint.build_connectors
        require("env_to_module_connector", build)
        spec = team_spec(plan, name, blueprint.options, inference_only=True, model=self.model)
        self.module = spec.build()
        self.connectors = Connectors(build, plan.info) if build else None
        if self.connectors:
            self.connectors.freeze()

    def _connect(
        self,
        log: EpisodeLog | None,
        last_actions: np.ndarray,
        observations: Mapping,
        infos: Mapping,
    ) -> tuple[EpisodeLog | None, Mapping]:
        """Rewards are unknown here, so connectors read them as 0."""
        if not self.connectors:
            return log, observations
        plan = self.blueprint.plan
        step = Step(
            [agent for agent in plan.info.agents if agent in observations], observations, infos
        )
        if log is None:
            log = EpisodeLog(plan.info, plan.policies)
            log.begin(step)
        else:
            acted = log.episode.get_agents_that_stepped()
            actions = self._decode(last_actions.clip(0), [a in acted for a in self.agents])
            # The episode needs an action from other teams' agents too, which only they know.
            others = {a: plan.info.action_spaces[a].sample() for a in acted - actions.keys()}
            log = log.fork(self.blueprint.lookback_steps)
            log.add(actions | others, step)
        return log, self.connectors(log, step.present, rl_module=self.module, explore=False)


class TeamPolicy(Policy):
    """A trained team as an RLlib Policy. Get one from `algo.get_policy()` or `from_checkpoint`.

    RLlib's methods see the team as one agent whose spaces are Tuples in the order of `agents`.

    Attributes:
        agents: The ids of the team's agents.
        team: The `Team` inside.
    """

    def __init__(self, blueprint: Blueprint, team_id: str) -> None:
        self.team, self.team_id = _ConnectedTeam(blueprint, team_id), team_id
        self.agents, self.progress, info = self.team.agents, Progress(), blueprint.plan.info
        super().__init__(
            gym.spaces.Tuple([info.observation_spaces[agent] for agent in self.agents]),
            gym.spaces.Tuple([info.action_spaces[agent] for agent in self.agents]),
            {"framework": "torch"},
        )
        self.module, self.connectors = self.team.module, self.team.connectors
        self.on_set_weights: Callable[[Weights], None] | None = None

    @property
    def global_timestep(self) -> int:
        """The env steps that it was trained for, which decide how much it explores."""
        return int(self.progress.env_steps)

    @global_timestep.setter
    def global_timestep(self, steps: int) -> None:
        self.progress = self.progress._replace(env_steps=steps)

    @staticmethod
    def from_checkpoint(
        checkpoint: Any, policy_ids: Any = None, *, team: str | None = None, **code: Any
    ) -> Any:
        """The policy of the team that was trained, or of the team or policy id given.

        A list of ids gives a dict by id. Needs neither the env nor a running Ray.
        `mixer`, `encoder`, `agent_network` and `env_to_module_connector` replace the saved ones.
        """
        if others := code.keys() - ACTING_CODE:
            raise TypeError(f"A policy takes only {list(ACTING_CODE)}, not {sorted(others)}.")
        if policy_ids is not None and team is not None:
            raise TypeError("Give policy_ids or team, not both.")
        if policy_ids is not None and not isinstance(policy_ids, str):
            return {
                name: TeamPolicy.from_checkpoint(checkpoint, name, **code) for name in policy_ids
            }
        folder = Folder(find_checkpoint(checkpoint))
        blueprint = Blueprint.load(folder, code)
        policy = TeamPolicy(blueprint, blueprint.plan.team_of(team or policy_ids))
        policy.set_weights(folder.load("state", *WEIGHTS_PATH, policy.team_id))
        counts = folder.load("state", "experience", without="replays")
        policy.progress = Progress(counts["env_steps"], counts["rewarded_steps"])
        if policy.connectors:
            policy.connectors.set_state(folder.load("state", "env_runner", "connectors"))
        return policy

    def act(
        self, observations: Any, memory: Memory | None = None, infos: Any = None
    ) -> tuple[Any, Memory]:
        """As `Team.act`."""
        return self.team.act(observations, memory, infos)

    def joint_q(
        self, observations: Any, memory: Memory | None = None, state: Any = None, infos: Any = None
    ) -> np.ndarray:
        """As `Team.joint_q`."""
        return self.team.joint_q(observations, memory, state, infos)

    def compute_single_action(
        self,
        obs: Any = None,
        state: Sequence[Any] | None = None,
        *,
        info: Any = None,
        explore: bool | None = None,
        timestep: int | None = None,
        input_dict: Any = None,
        **_: Any,
    ) -> tuple[Any, list[Any], dict[str, Any]]:
        """As `act`, but `explore=True` explores as training did. `state` holds last actions."""
        if input_dict is not None:
            obs, info = input_dict["obs"], input_dict.get("infos")
            state = [value for key, value in input_dict.items() if key.startswith("state_in")]
        team, memory = self.team, Memory(*state) if state else None
        progress = self.progress if timestep is None else self.progress._replace(env_steps=timestep)
        explorer = make_explorer(team.blueprint.exploration, explore=bool(explore))
        actions, seen = team.decide(obs, memory, info, explorer=explorer, progress=progress)
        values = team.model.in_reward_units(seen.values, seen.action_mask, seen.present)
        return actions, list(seen.memory[: self.num_state_tensors()]), {"q_values": values}

    def compute_actions(
        self,
        obs_batch: Any,
        state_batches: Sequence[Any] | None = None,
        prev_action_batch: Any = None,
        prev_reward_batch: Any = None,
        info_batch: Any = None,
        episodes: Any = None,
        explore: bool | None = None,
        timestep: int | None = None,
        **_: Any,
    ) -> tuple[Any, list[Any], dict[str, Any]]:
        """`obs_batch` is a list of the team's observations, or one whose arrays are batched."""
        rows = obs_batch if isinstance(obs_batch, (list, np.ndarray)) else unbatch(obs_batch)
        results = [
            self.compute_single_action(
                row,
                [part[index] for part in state_batches or ()],
                info=None if info_batch is None else info_batch[index],
                explore=explore,
                timestep=timestep,
            )
            for index, row in enumerate(rows)
        ]
        actions, states, extras = zip(*results, strict=True)
        return (
            batch(list(actions)),
            [np.array(part) for part in zip(*states, strict=True)],
            batch(list(extras)),
        )

    def get_initial_state(self) -> list[Any]:
        return [*self.module.get_initial_state().values(), None][: self.num_state_tensors()]

    def num_state_tensors(self) -> int:
        return 3 if self.connectors else 2

    def is_recurrent(self) -> bool:
        return True

    def get_weights(self) -> Weights:
        require("mixer", self.team.blueprint.options.mixer)
        return self.module.get_state()

    def set_weights(self, weights: Weights) -> None:
        """On a policy from `algo.get_policy()`, this sets the algorithm's weights too."""
        self.module.set_state(weights)
        if self.on_set_weights:
            self.on_set_weights(weights)

    def get_state(self) -> dict[str, Any]:
        filters = self.connectors.get_state() if self.connectors else None
        return {
            "weights": self.get_weights(),
            "global_timestep": self.global_timestep,
            "rewarded_steps": self.progress.rewarded_steps,
            "exploration": dict(vars(self.team.blueprint.exploration)),
            "connectors": filters,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.set_weights(state["weights"])
        self.progress = Progress(state["global_timestep"], state["rewarded_steps"])
        exploration = ExplorationOptions(**state["exploration"])
        self.team.blueprint = replace(self.team.blueprint, exploration=exploration)
        if self.connectors:
            self.connectors.set_state(state["connectors"])

    def export_checkpoint(self, export_dir: Any, **_: Any) -> None:
        """Save just this policy, for the `from_checkpoint` of `Team` or `TeamPolicy`."""
        own, plain = self.get_state(), self.team.blueprint.to_plain()
        plain["plan"]["teams"] = {self.team_id: plain["plan"]["teams"][self.team_id]}
        state = {self.team_id: own["weights"]}
        for key in reversed(WEIGHTS_PATH):
            state = {key: state}
        state["experience"] = {
            "env_steps": self.global_timestep,
            "rewarded_steps": own["rewarded_steps"],
        }
        state["env_runner"] = {"connectors": own["connectors"]}
        Folder(export_dir).save({"blueprint": plain, "state": state})

    def export_model(self, export_dir: Any, onnx: int | None = None) -> None:
        """Write the agent networks as ONNX, of the opset `onnx`, and describe their inputs."""
        connectors = self.connectors.describe() if self.connectors else []
        export_onnx(self.team, export_dir, opset=onnx, connectors=connectors)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle is a snapshot, without ties to the algorithm."""
        return vars(self) | {"on_set_weights": None}
