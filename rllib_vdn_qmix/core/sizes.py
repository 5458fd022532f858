"""Whether a team's weights serve a team of another size."""

from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.mixers import mixer_class
from rllib_vdn_qmix.core.networks.sets import Picks
from rllib_vdn_qmix.core.objectives import needs_state
from rllib_vdn_qmix.core.options import ModelOptions


def obstacle(
    trained: TeamDims, new: TeamDims, options: ModelOptions, *, with_mixer: bool
) -> str | None:
    """In words, what ties the weights to the `trained` team; None if nothing does."""
    if len(trained.networks) > 1 or len(new.networks) > 1:
        return (
            "its agents have several networks, through share_parameters, their policies or their "
            "spaces. Train with one that all share"
        )
    if options.observe_agent_id and trained.num_agents != new.num_agents:
        return "each agent sees its own index. Train with observe_agent_id=False"
    if None in (trained.action_counts, new.action_counts) and {*trained.heads} != {*new.heads}:
        return "its agents' actions had other parts. Use the same action spaces"
    if (before := _structure(trained)) != (after := _structure(new)):
        return (
            f"an agent's plain numbers, images, sets and plain actions were {before}, and are "
            f"{after}. Declare all that grows with the team in entities, or as a Sequence"
        )
    if options.agent_network and (trained.observation, trained.num_actions) != (
        new.observation,
        new.num_actions,
    ):
        return "its agent_network was built for other sizes. Train with the built-in one"
    if not with_mixer:
        return None
    if (mixer := mixer_class(options)) and not mixer.takes_any_size:
        return f"mixer={options.mixer!r} has weights for each agent. Train with 'vdn' or 'qmix'"
    if not needs_state(options):
        return None
    if not trained.has_sets:
        return "its mixer has weights for each agent unless they observe sets. Declare entities"
    if trained.mixer_state.structure != new.mixer_state.structure:
        return "its mixer reads a state that grows with the team. Declare entities['state']"
    return None


def _structure(team: TeamDims) -> tuple:
    return *team.observation.structure, len(Picks(team.observation, team.num_actions).plain)
