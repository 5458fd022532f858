"""Q_tot of every joint action."""

import math

import numpy as np
import torch

from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.objectives.base import Objective

MAX_JOINT_ACTIONS = 1_000_000
_STATE_NUMBERS_AT_ONCE = 2**22


def table_shape(dims: TeamDims) -> tuple[int, ...]:
    """Raises if the team has no such table."""
    remedy = "compute_single_action returns each agent's own values."
    if (counts := dims.action_counts) is None:
        raise ValueError(
            f"Continuous actions and split heads have no table of joint actions. {remedy}"
        )
    if (total := math.prod(counts)) > MAX_JOINT_ACTIONS:
        raise ValueError(
            f"The team has {total:,} joint actions, and joint_q tabulates at most "
            f"{MAX_JOINT_ACTIONS:,}. {remedy}"
        )
    return counts


@torch.no_grad()
def joint_values(
    model: Objective,
    *,
    values: np.ndarray,
    action_mask: np.ndarray,
    present: np.ndarray,
    observations: np.ndarray,
    state: np.ndarray,
    episode_step: int,
) -> np.ndarray:
    """A table with one axis per agent, in the env's reward units, from one row of a team's data."""
    counts = table_shape(model.dims)
    total = math.prod(counts)
    row = [*map(torch.from_numpy, (values, action_mask, present))]
    row[0] = model.value_scaler.with_true_gaps(*row[:2])
    state_inputs = (observations, state, present, np.array(episode_step))
    row.append(model.mixer_state(*(torch.from_numpy(a[None]) for a in state_inputs))[0])
    joint = torch.from_numpy(np.stack(np.unravel_index(np.arange(total), counts), 1))
    parts = []
    for actions in joint.split(max(1, _STATE_NUMBERS_AT_ONCE // max(len(row[-1]), 1024))):
        all_values, mask, there, scaled = (x.expand(len(actions), *x.shape) for x in row)
        parts.append(
            model.online.mix(
                all_values, actions=actions, action_mask=mask, present=there, state=scaled
            )
        )
    return model.value_scaler(torch.cat(parts)).numpy().reshape(counts)
