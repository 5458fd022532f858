"""What a trained team thought of a stretch of play, and who Q_tot credits."""

from typing import NamedTuple

import numpy as np
import torch

from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.heads import by_head
from rllib_vdn_qmix.core.objectives.base import Objective
from rllib_vdn_qmix.core.objectives.targets import out_of_time, values_at_truncations
from rllib_vdn_qmix.core.options import ReturnOptions


class Appraisal(NamedTuple):
    """For each of R rows. Independent learners have neither `q_tot` nor `credit`.

    Attributes:
        values: [R, N, A], as the networks put them out.
        best: [R, U], what the learners bootstrap from, in the env's reward units.
        q_tot: [R], of the actions taken, in those units.
        credit: [R, N], the slope of Q_tot in each agent's value of its action.
    """

    values: np.ndarray
    best: np.ndarray
    q_tot: np.ndarray | None = None
    credit: np.ndarray | None = None


def appraise(model: Objective, sequences: Sequences, options: ReturnOptions) -> Appraisal:
    batch = model.tensors(sequences)
    with torch.no_grad():
        values = batch.values(model.online.agents)
        best = model.value_scaler(batch.mix(model.online, values, batch.greedy(values)))
    is_out = out_of_time(sequences, mixed=model.online.mixer is not None, options=options)
    best = values_at_truncations(
        best, is_out=torch.from_numpy(is_out), scaler=model.value_scaler, options=options
    ).numpy()
    if model.online.mixer is None:
        return Appraisal(values.numpy(), best)
    with torch.enable_grad():
        total = batch.mix(model.online, values.requires_grad_(), batch.actions)[:, 0]
        (slopes,) = torch.autograd.grad(total.sum(), values)
    credit = by_head(slopes.gather(-1, batch.actions[..., None])[..., 0])[..., 0]
    q_tot = model.value_scaler(total)
    return Appraisal(values.numpy(force=True), best, q_tot.numpy(force=True), credit.numpy())
