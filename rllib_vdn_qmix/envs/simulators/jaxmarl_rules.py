"""What JaxMARL's interface does not tell: how an episode ended, and who shares one reward."""

from typing import Any

import jax.numpy as jnp
from jaxmarl import environments as games

from rllib_vdn_qmix.envs.info import AgentID
from rllib_vdn_qmix.envs.spaces.entities import Entities

_ONE_REWARD = (games.Hanabi, games.Overcooked, games.OvercookedV2, games.SwitchRiddle)


def sharers(game: Any, agent: AgentID) -> int:
    """How many agents are each handed the reward that `agent` is, which is meant to count once."""
    if is_smax(game):
        return game.num_allies if str(agent).startswith("ally") else game.num_enemies
    return len(game.agents) if isinstance(game, _ONE_REWARD) else 1


def ending(game: Any, before: Any, actions: Any, after: Any) -> tuple[Any, dict[str, Any]]:
    """Whether only time can have ended the episode with this step, and its metrics."""
    world = getattr(after, "state", after)
    if is_smax(game):
        allies, enemies = (jnp.any(side) for side in jnp.split(world.unit_alive, [game.num_allies]))
        return allies & enemies, {"battle_won": allies & ~enemies}
    if isinstance(game, games.SwitchRiddle):
        chosen = jnp.array([actions[agent] for agent in game.agents])[before.agent_in_room]
        return chosen != game.game_actions["TELL"], {}
    if hasattr(game, "num_outer_steps"):  # coin_game and STORM end in no other way.
        return True, {}
    return getattr(world, "step", 0) >= getattr(game, "max_steps", jnp.inf), {}


def is_smax(game: Any) -> bool:
    return hasattr(game, "num_allies") and hasattr(game, "unit_type_health")


def entities(game: Any, observation_size: int) -> Entities | None:
    """SMAX's layout, if it has the usual one and nobody plays the enemies."""
    is_usual = is_smax(game) and game.observation_type == "unit_list"
    if not (is_usual and len(game.agents) == game.num_allies and observation_size == game.obs_size):
        return None
    allies, enemies = game.num_allies, game.num_enemies
    seen, own = len(game.unit_features), len(game.own_features)
    picks = {"first_action": game.num_movement_actions} if game.action_type == "discrete" else {}
    return {
        "observation": [
            {"size": seen, "count": allies - 1},
            {"size": seen, "count": enemies, **picks},
        ],
        # The rest repeats each unit's side and type.
        "state": [
            {"size": own, "count": allies},
            {"size": own, "count": enemies},
            {"ignore": True},
        ],
    }
