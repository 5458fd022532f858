"""Starts a new run's teams from an old run's weights."""

from typing import Any

from rllib_vdn_qmix.checkpoint.blueprint import Blueprint
from rllib_vdn_qmix.checkpoint.errors import CheckpointError
from rllib_vdn_qmix.checkpoint.results import find_checkpoint
from rllib_vdn_qmix.checkpoint.storage import WEIGHTS_PATH, Folder
from rllib_vdn_qmix.core.dims import widen
from rllib_vdn_qmix.core.weights import Weights


def initial_weights(
    path: Any, blueprint: Blueprint, fresh: dict[str, Weights]
) -> dict[str, Weights]:
    """The `fresh` weights of those teams that the checkpoint has, with all that fits replaced.

    The agents must fit. Any other network is taken if all of it does, and else stays as it is.
    """
    folder = Folder(find_checkpoint(path))
    saved, weights = Blueprint.load(folder), folder.load("state", *WEIGHTS_PATH)
    teams = [team for team in blueprint.plan.teams if team in saved.plan.teams]
    if not teams:
        raise CheckpointError(
            f"initial_weights has the teams {list(saved.plan.teams)}, and this run has "
            f"{list(blueprint.plan.teams)}. Give them the same names."
        )
    for team in teams:
        saved.check_serves(team, blueprint.plan.dims(team))
    if (before := saved.options.fcnet_activation) != blueprint.options.fcnet_activation:
        raise _misfit(f"fcnet_activation is {before!r} there")
    time_inputs = blueprint.options.mixer_observes_time - saved.options.mixer_observes_time
    return {
        team: _merged(_resize_mixer_inputs(weights[team], fresh[team], time_inputs), fresh[team])
        for team in teams
    }


def _resize_mixer_inputs(old: Weights, fresh: Weights, extra_inputs: int) -> Weights:
    """Return `old` with a zero column for the time input added (1), or that column removed (-1)."""
    resized = dict(old)
    for name in old.keys() & fresh.keys():
        if ".mixer." in name and old[name].ndim == fresh[name].ndim == 2:
            width = fresh[name].shape[1]
            if width == old[name].shape[1] + extra_inputs:
                resized[name] = widen(old[name], width)[:, :width]
    return resized


def _merged(old: Weights, fresh: Weights) -> Weights:
    merged = dict(fresh)
    for part in {".".join(name.split(".")[:2]) for name in fresh}:
        theirs, ours = (
            {name: array.shape for name, array in side.items() if f"{name}.".startswith(f"{part}.")}
            for side in (old, fresh)
        )
        if theirs == ours:
            merged |= {name: old[name] for name in ours}
        elif part.startswith(("online.agents", "inputs.")):
            name = min(n for n in {*theirs, *ours} if theirs.get(n) != ours.get(n))
            raise _misfit(f"{name} is {theirs.get(name)} there and {ours.get(name)} here")
    trailed = "central" if any(name.startswith("central.") for name in fresh) else "online"
    sources = {
        "target.": f"{trailed}.",
        "target_agents.": "online.agents.",
        "online_target.": "online.",
    }
    for start, source in sources.items():
        merged |= {n: merged[source + n.removeprefix(start)] for n in fresh if n.startswith(start)}
    return merged


def _misfit(reason: str) -> CheckpointError:
    return CheckpointError(
        f"initial_weights does not fit these agents: {reason}. Keep the options of the agents' "
        "networks, or give the checkpoint as demonstrations, which suits any network."
    )
