"""A team's networks as an RLModule."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.util import log_once

from rllib_vdn_qmix.core.acting import act, first_memory
from rllib_vdn_qmix.core.heads import real_actions
from rllib_vdn_qmix.core.model import TeamModel
from rllib_vdn_qmix.core.objectives import make_objective
from rllib_vdn_qmix.core.options import ModelOptions
from rllib_vdn_qmix.core.weights import Weights, get_weights, set_weights
from rllib_vdn_qmix.rllib.ray_internals import ModuleBase
from rllib_vdn_qmix.training.plan import Plan

_STATE = ("memory", "last_actions")

# Every RLModule sets off this deprecation warning in RLlib's own code.
log_once("RLModule(config=[RLModuleConfig object])")


class TeamModule(ModuleBase):
    """Holds a `TeamModel` as `model`. To act on an env's own observations, use `TeamPolicy`."""

    def setup(self) -> None:
        config: Any = self.model_config
        build = TeamModel if self.inference_only else make_objective
        self.model: Any = config.get("model") or build(config["dims"], config["options"])
        self.train(not self.inference_only)

    def get_initial_state(self) -> dict[str, np.ndarray]:
        return dict(zip(_STATE, first_memory(self.model), strict=True))

    def get_state(
        self, components: Any = None, *, inference_only: bool = False, **_: Any
    ) -> Weights:
        return get_weights(self.model, acting_only=inference_only)

    def set_state(self, state: Mapping[str, Any]) -> None:
        set_weights(self.model, state)

    def act(self, batch: dict[str, Any]) -> dict[str, Any]:
        """One greedy step of E teams, from flat observations [E, N, O].

        `state_in` and `action_mask` [E, N, A] are optional.
        """
        observations, dims = np.asarray(batch[Columns.OBS]), self.model.dims
        row = (dims.num_agents, dims.observation.size)
        if "observations" in dims.growing:
            row = (dims.num_agents, max(row[1], observations.shape[-1]))
        if observations.shape[1:] != row:
            raise ValueError(
                f"A team's module takes flat observations of the shape (envs, {row[0]} agents, "
                f"{row[1]} numbers), not {observations.shape}. To act on an env's own "
                "observations, use algo.get_policy().act(observations)."
            )
        state = dict(zip(_STATE, first_memory(self.model, len(observations)), strict=True))
        state = {name: np.array(batch.get(Columns.STATE_IN, state)[name]) for name in _STATE}
        legal = real_actions(dims.heads) & (np.asarray(batch.get("action_mask", True)) > 0)
        actions, _ = act(
            self.model,
            observations=observations,
            action_mask=legal,
            present=np.ones(observations.shape[:2], bool),
            memory=state["memory"],
            last_actions=state["last_actions"],
        )
        return {
            Columns.ACTIONS: torch.from_numpy(actions),
            Columns.STATE_OUT: {name: torch.from_numpy(array) for name, array in state.items()},
        }


def team_spec(
    plan: Plan,
    team_id: str,
    options: ModelOptions,
    *,
    inference_only: bool,
    model: TeamModel | None = None,
) -> RLModuleSpec:
    """The module is built around `model`, or else around a new one."""
    dims = plan.dims(team_id)
    return RLModuleSpec(
        module_class=TeamModule,
        observation_space=gym.spaces.Box(-np.inf, np.inf, (dims.num_agents, dims.observation.size)),
        action_space=gym.spaces.MultiDiscrete(real_actions(dims.heads).sum(-1)),
        inference_only=inference_only,
        model_config={"dims": dims, "options": options, "model": model},
    )


def module_spec(plan: Plan, options: ModelOptions, *, inference_only: bool) -> MultiRLModuleSpec:
    teams = {t: team_spec(plan, t, options, inference_only=inference_only) for t in plan.teams}
    return MultiRLModuleSpec(rl_module_specs=teams | dict(plan.scripted), inference_only=False)
