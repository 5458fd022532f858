"""Stands where the envs would, in a run that has only logs and spaces."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_vdn_qmix.envs.adapters.roster import is_tuple_team
from rllib_vdn_qmix.envs.copies import Copies
from rllib_vdn_qmix.envs.info import EnvError, EnvInfo
from rllib_vdn_qmix.envs.team_envs import TeamEnvs


class NoEnvs(TeamEnvs):
    """The spaces are by agent, in dicts or in Tuples, or one for all the `logged` agents."""

    def __init__(
        self, seen: Any, moves: Any, *, logged: Sequence[Any], state_size: int, mask_key: str
    ) -> None:
        self.envs, self.copies = [], Copies(1)
        by_agent = [_by_agent(given, logged) for given in (seen, moves)]
        if is_listed := is_tuple_team(seen, moves) and set(logged) <= set(range(len(seen))):
            by_agent = [dict(enumerate(given)) for given in (seen, moves)]
        agents = tuple(by_agent[1])
        if by_agent[0].keys() != set(agents):
            raise EnvError(
                f"observation_space is for {list(by_agent[0])}, and action_space for "
                f"{list(agents)}. Give both for the same agents."
            )
        self.info = EnvInfo(
            agents=agents,
            observation_spaces=by_agent[0],
            action_spaces=by_agent[1],
            state_space=spaces.Box(-np.inf, np.inf, (state_size,)) if state_size else None,
            mask_key=mask_key,
            action_format="tuple" if is_listed else "dict",
            numpy_methods=True,
        )

    @property
    def num_envs(self) -> int:
        return 1

    def _reset(self, envs: np.ndarray, seeds: np.ndarray) -> None:
        raise EnvError(
            "This run has only logs, and no env to play in. To evaluate it, give one as "
            'evaluation_config={"env": ...}.'
        )


def _by_agent(given: Any, logged: Sequence[Any]) -> dict[Any, Any]:
    is_by_agent = isinstance(given, dict) or (
        isinstance(given, Mapping) and not set(map(str, logged)).isdisjoint(map(str, given))
    )
    return dict(given) if is_by_agent else dict.fromkeys(logged, given)
