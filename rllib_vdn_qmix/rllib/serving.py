"""Hands the learners' weights to runners, policies and the user."""

import os
from typing import Any
from unittest import mock

from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.utils import force_list

from rllib_vdn_qmix.analysis.export import OLDEST_OPSET
from rllib_vdn_qmix.checkpoint.blueprint import Blueprint
from rllib_vdn_qmix.checkpoint.storage import WEIGHTS_PATH
from rllib_vdn_qmix.core.options import ExplorationOptions, ModelOptions
from rllib_vdn_qmix.core.weights import Weights, check_weights
from rllib_vdn_qmix.rllib.checkpoints import CheckpointedAlgorithm
from rllib_vdn_qmix.rllib.env_runner import CONNECTORS, PROGRESS
from rllib_vdn_qmix.rllib.policy import TeamPolicy
from rllib_vdn_qmix.rllib.runners import Runners
from rllib_vdn_qmix.training.experience import Experience
from rllib_vdn_qmix.training.plan import Plan


class ServingAlgorithm(CheckpointedAlgorithm):
    """A subclass sets these attributes when it starts."""

    experience: Experience
    _runners: Runners
    _policies: dict[str, TeamPolicy]

    @property
    def blueprint(self) -> Blueprint:
        runner = self._runners.local
        return Blueprint(
            plan=runner.plan,
            options=runner.settings.part(ModelOptions),
            exploration=runner.settings.part(ExplorationOptions),
            build_connectors=self.config.own_connectors,
            lookback_steps=self.config.episode_lookback_horizon,
        )

    @property
    def _plan(self) -> Plan:
        return self._runners.local.plan

    def get_policy(self, policy_id: str | None = None) -> TeamPolicy:
        """The policy of a team, by its id or a member's policy id. It follows further training."""
        team = self._plan.team_of(policy_id)
        if team not in self._policies:
            self._policies[team] = TeamPolicy(self.blueprint, team)
            self._policies[team].on_set_weights = lambda weights: self.set_weights({team: weights})
            self._refresh_policies()
        return self._policies[team]

    def get_module(self, module_id: str | None = None) -> Any:
        plan = self._plan
        return self._runners.local.module[
            module_id if module_id in plan.scripted else plan.team_of(module_id)
        ]

    def compute_single_action(
        self,
        observation: Any,
        state: Any = None,
        *,
        policy_id: str | None = None,
        full_fetch: bool = False,
        **options: Any,
    ) -> Any:
        result = self.get_policy(policy_id).compute_single_action(observation, state, **options)
        return result if state or full_fetch else result[0]

    def export_model(self, export_formats: Any, export_dir: Any = None) -> Any:
        """RLlib asks for an opset that torch no longer writes, unless ONNX_OPSET names another."""
        with mock.patch.dict(os.environ, ONNX_OPSET=os.getenv("ONNX_OPSET", str(OLDEST_OPSET))):
            return super().export_model(export_formats, export_dir)

    def add_module(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "Teams are fixed at build. Build a new algorithm, and warm-start it with set_weights."
        )

    remove_module = add_module

    def get_weights(self, policies: Any = None) -> dict[str, Weights]:
        """By team id, or by policy id for a scripted policy."""
        plan = self._plan
        names = policies and [
            p if p in plan.scripted else plan.team_of(p) for p in force_list(policies)
        ]
        return super().get_weights(names)

    def set_weights(self, weights: dict[str, Weights]) -> None:
        plan = self._plan
        for name in weights:
            if name not in plan.teams and name not in plan.scripted:
                raise ValueError(
                    f"There are weights for {name!r}, but the teams are {list(plan.teams)}."
                )
            if name in plan.teams:
                check_weights(self.get_policy(name).team.model, weights[name])
        self.learner_group.set_weights(weights)
        self._share_weights()

    def _runner_state(
        self, *, teams: list[str] | None = None, connectors: bool = False
    ) -> dict[str, Any]:
        """The weights for acting, of all modules or just of `teams`."""
        base = "/".join(WEIGHTS_PATH[1:])
        components = [f"{base}/{team}" for team in teams] if teams else base
        learner = self.learner_group.get_state(components, inference_only=True)[WEIGHTS_PATH[1]]
        state = {
            COMPONENT_RL_MODULE: learner[COMPONENT_RL_MODULE],
            PROGRESS: self.experience.progress,
        }
        return state | self._runners.local.get_state(CONNECTORS) if connectors else state

    def _share_weights(self) -> None:
        self._runners.set_state(self._runner_state())
        self._refresh_policies()

    def _refresh_policies(self) -> None:
        for team, policy in self._policies.items():
            policy.module.set_state(self.get_weights([team])[team])
            policy.progress = self.experience.progress
            if policy.connectors and (own := self._runners.local.connectors):
                policy.connectors.set_state(own.get_state())
