"""Random teams and sequences, with a different size on every axis."""

import numpy as np
import torch

from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.dims import Features, Network, TeamDims
from rllib_vdn_qmix.core.heads import Head
from rllib_vdn_qmix.core.objectives import make_objective
from rllib_vdn_qmix.core.options import ModelOptions

N, A, O, S, H = 3, 4, 5, 7, 8  # noqa: E741

VARIANTS = {
    "independent": {"mixer": None},
    "vdn": {"mixer": "vdn"},
    "qmix": {"mixer": "qmix"},
    "weighted_ow": {"objective": "weighted", "weighting": "optimistic"},
    "weighted_cw": {"objective": "weighted", "weighting": "central"},
    "qtran": {"objective": "qtran", "mixer": "vdn_s"},
    "qplex": {"mixer": "qplex"},
}


def make_model(networks=((0, 1, 2),), seed=0, **options):
    dims = TeamDims(
        (Features((O,)),) * N, ((Head(A),),) * N, Features((S,)), tuple(map(Network, networks))
    )
    torch.manual_seed(seed)
    model = make_objective(
        dims,
        ModelOptions(
            **{"fcnet_hiddens": [6], "memory_size": H, "mixer_observes_time": False} | options
        ),
    )
    for parameter in model.target.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def episode(
    *, observations, state, action_mask, actions, rewards, terminated, present=None, memory=H
):
    """One episode from its T + 1 observations and its T actions and rewards."""
    steps, agents = np.shape(actions)
    present = np.ones((steps + 1, agents), bool) if present is None else present.copy()
    present[-1] &= not terminated
    actions = np.pad(actions, ((0, 1), (0, 0))).astype(np.int16) * present
    last_actions = np.full_like(actions, -1)
    for t in range(steps):
        last_actions[t + 1] = np.where(present[t], actions[t], last_actions[t])
    return Sequences(
        lengths=np.array([steps]),
        observations=np.float32(observations) * present[..., None],
        state=np.float32(state),
        action_mask=np.array(action_mask, bool),
        present=present,
        last_actions=last_actions,
        actions=actions,
        rewards=np.float32(np.pad(rewards, ((0, 1), (0, 0)))),
        fingerprints=np.zeros((steps + 1, 0), np.float32),
        action_probs=np.zeros((steps + 1, 0), np.float32),
        advice=np.zeros((steps + 1, 0), np.int16),
        first_step=np.zeros(1, np.int64),
        memory=np.zeros((1, agents, memory), np.float32),
        next_memory=np.zeros((1, agents, memory), np.float32),
        tail_reward=np.zeros((1, agents), np.float32),
        tail_steps=np.zeros((1, agents), np.int16),
    )


def random_episode(rng, steps, *, absence=0.0, **given):
    actions = rng.integers(A, size=(steps + 1, N))
    present = rng.random((steps + 1, N)) >= absence
    present[0, 0] = True
    drawn = {
        "observations": rng.normal(size=(steps + 1, N, O)),
        "state": rng.normal(size=(steps + 1, S)),
        "action_mask": (rng.random((steps + 1, N, A)) < 0.6) | np.eye(A, dtype=bool)[actions],
        "actions": actions[:-1],
        "rewards": rng.normal(size=(steps, N)),
        "terminated": rng.random() < 0.5,
        "present": present,
    }
    return episode(**drawn | given)
