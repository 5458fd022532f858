"""What a user may name as a player: a rule, a policy, a checkpoint or a folder of results."""

import os
from typing import Any

from rllib_vdn_qmix.checkpoint.results import trial_checkpoints
from rllib_vdn_qmix.rllib.policy import TeamPolicy
from rllib_vdn_qmix.training.dotted import is_dotted, located
from rllib_vdn_qmix.training.paths import as_given

RANDOM_PLAYER = "random"


def is_checkpoint(player: Any) -> bool:
    return player != RANDOM_PLAYER and not (callable(player) or hasattr(player, "act"))


def find_player(player: Any, option: str = "player") -> Any:
    """A text that is no file may be a rule's dotted path. An algorithm stands for its policy."""
    if isinstance(player, str) and player != RANDOM_PLAYER:
        path = as_given(player)
        return located(option, player) if is_dotted(player) and not os.path.exists(path) else path
    if hasattr(player, "get_policy"):
        return player.get_policy()
    is_saved = isinstance(player, os.PathLike) or hasattr(
        getattr(player, "checkpoint", player), "filesystem"
    )
    if is_checkpoint(player) and not is_saved:
        raise TypeError(
            f"{option} must be a checkpoint, a folder of results, a policy, {RANDOM_PLAYER!r} or a "
            f"function (observations, infos) -> actions, not {player!r:.100}."
        )
    return as_given(player)


def runs_of(player: Any) -> list[Any]:
    """One player for each training seed: those of a list, or a folder's trials."""
    listed = map(find_player, player if isinstance(player, (list, tuple)) else [player])
    return [
        run for one in listed for run in (trial_checkpoints(one) if is_checkpoint(one) else [one])
    ]


def teacher(demonstrations: Any) -> Any:
    """The rule, or something with an `act`."""
    found = find_player(demonstrations, "demonstrations")
    if found == RANDOM_PLAYER:
        raise ValueError("Random play demonstrates nothing. Give a rule or a checkpoint.")
    return TeamPolicy.from_checkpoint(found) if is_checkpoint(found) else found
