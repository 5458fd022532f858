"""A team's weights as arrays by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rllib_vdn_qmix.core.model import TeamModel

type Weights = dict[str, np.ndarray]

# The tensors that acting needs, by how their names start.
_ACTING = ("inputs.", "online.agents.", "value_scaler.")


def get_weights(model: TeamModel, *, acting_only: bool = False) -> Weights:
    return {
        name: tensor.numpy(force=True).copy()
        for name, tensor in model.state_dict().items()
        if name.startswith(_ACTING) or not acting_only
    }


def set_weights(model: TeamModel, weights: Mapping[str, Any]) -> None:
    """Load all the weights, or just those for acting. A misfit changes nothing."""
    _check(own := model.state_dict(), weights)
    for name in own.keys() & weights.keys():
        own[name].copy_(torch.tensor(weights[name]))


def check_weights(model: TeamModel, weights: Mapping[str, Any]) -> None:
    _check(model.state_dict(), weights)


def _check(own: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
    sides = (weights, own)
    whole = all(any(not name.startswith(_ACTING) for name in side) for side in sides)
    for name in sorted({*sides[0], *sides[1]}):
        shapes = [tuple(side[name].shape) if name in side else "absent" for side in sides]
        if shapes[0] != shapes[1] and (whole or name.startswith(_ACTING)):
            raise ValueError(
                f"The weights do not match this team: {name} is {shapes[0]} there and "
                f"{shapes[1]} here. The algorithm, the agents, their spaces and the network "
                "options must be the same."
            )
