"""From a config to one runner's envs."""

from collections.abc import Mapping
from typing import Literal

from ray.rllib.env.env_context import EnvContext

from rllib_vdn_qmix.core.objectives import needs_state
from rllib_vdn_qmix.envs.copies import USUAL_COPIES, usual_if_auto
from rllib_vdn_qmix.envs.failures import Failures
from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.envs.registry import Creator, make_envs
from rllib_vdn_qmix.envs.team_envs import TeamEnvs, close_all
from rllib_vdn_qmix.rllib.env_kinds import adapt
from rllib_vdn_qmix.rllib.ray_internals import ConfigBase
from rllib_vdn_qmix.training.logs.spaces import NoEnvs
from rllib_vdn_qmix.training.settings import Settings


class EnvMaker:
    """Makes the number of envs that is `asked` for, but no more than `most`."""

    def __init__(
        self,
        config: ConfigBase,
        creator: Creator,
        worker_index: int,
        asked: int | Literal["auto"],
        most: int | None,
    ) -> None:
        self._config, self._creator, self._worker_index = config, creator, worker_index
        self._asked, self._most = asked, min(usual_if_auto(asked), most or config.most_envs)

    def context(self, index: int) -> EnvContext:
        made = self._config.env_context(worker_index=self._worker_index, vector_index=index)
        made.num_envs = self._most
        return made

    def make(
        self, settings: Settings, failures: Failures, *, probe: bool, reads_state: bool
    ) -> TeamEnvs:
        config = self._config
        with_state = needs_state(settings) and not config.in_evaluation
        # A mixer that is to learn from logs without a state must do without one.
        with_state = reads_state or (with_state and bool(config.logs.get("state_size", True)))
        if config.has_only_logs:
            envs: TeamEnvs = NoEnvs(
                config.observation_space,
                config.action_space,
                logged=config.logs["agents"],
                state_size=config.logs["state_size"] * with_state,
                mask_key=config.action_mask_key,
            )
        else:
            envs = make_envs(
                lambda index: self._creator(self.context(index)),
                num_envs=self._asked,
                most_envs=self._most,
                probe=probe and not (config.in_evaluation or config.disable_env_checking),
                with_state=with_state,
                mask_key=config.action_mask_key,
                failures=failures,
                adapt=adapt,
            )
        if misfit := self._misfit(envs, settings, with_state=with_state):
            close_all(envs.envs)
            raise EnvError(misfit)
        return envs

    def _misfit(self, envs: TeamEnvs, settings: Settings, *, with_state: bool) -> str | None:
        config, count = self._config, envs.num_envs
        # A simulator may bring its own number of envs, unless the user has asked for another.
        if count != self._most and self._asked not in ("auto", USUAL_COPIES, 1, count):
            return (
                f"num_envs_per_env_runner is {config.num_envs_per_env_runner}, but the simulator "
                f"has {count} envs. Make it with env_config.num_envs."
            )
        entities = settings.entities
        names_state = isinstance(entities, Mapping) and entities.get("state")
        if names_state and with_state and envs.info.state_space is None:
            return "entities describes a state, but the env has none. Remove that part."
        return None
