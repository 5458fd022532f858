"""The options that format 5 resolved at run time, as the values that format 6 stores."""

from typing import Any

import numpy as np

from rllib_vdn_qmix.core.controllers import (
    EpisodeLengthController,
    SequenceLengthController,
    WeightingController,
)
from rllib_vdn_qmix.core.heads import Heads
from rllib_vdn_qmix.training.resolution import Resolution

_WQMIX_EPSILON = [[0, 1.0], [30_000, 0.05]]


def upgrade_config(config: dict[str, Any], *, heads: list[Heads], is_warm_started: bool) -> None:
    """Change the decoded `config` in place. `heads` are those of the trained agents."""
    if config.get("truncation", "auto") == "auto":
        config["truncation"] = "average" if config["gamma"] == "auto" else "bootstrap"
    if config["gamma"] == "auto":
        config["gamma"] = 0.99
    is_weighted = bool(config["weighting"])
    if is_weighted and is_warm_started and np.array_equal(config["epsilon"], _WQMIX_EPSILON):
        config["epsilon"] = "auto"

    values: dict[str, Any] = {"mixer_observes_time": False}
    if is_weighted or config["truncation"] == "bootstrap":
        values["advantage_scale"] = 1
    if is_weighted:
        values["alpha"] = WeightingController(initial_alpha=0.1, growth=1)
    if is_weighted and not any(head.ordered for agent in heads for head in agent):
        values["max_seq_len"] = SequenceLengthController(short_steps=16, long_steps=128)
    values["tau"] = _compute_tau(config, max_tau=0.1 if max(map(len, heads)) > 1 else 0.25)
    inputs = {"is_warm_started": is_warm_started, "has_target_period": False}
    config["_stored_resolution"] = Resolution(inputs=inputs, values=values)


def _compute_tau(config: dict[str, Any], *, max_tau: float) -> float | EpisodeLengthController:
    tau = min(float(np.interp(config["gamma"], [0.95, 0.975], [0.25, 0.05])), max_tau)
    if config["weighting"]:
        return max_tau
    if config["truncation"] == "bootstrap" or tau == max_tau:
        return tau
    # The part between tau and max_tau of the line from 0.25 at 128 steps to 0.05 at 200.
    episode_steps = np.interp([max_tau, tau], [0.05, 0.25], [200, 128]).tolist()
    return EpisodeLengthController(episode_steps=tuple(episode_steps), values=(max_tau, tau))
