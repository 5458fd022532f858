"""TD(lambda) targets over sequences laid end to end."""

import numpy as np
import torch
from torch import Tensor

from rllib_vdn_qmix.core.data.sequences import Sequences, learner_present
from rllib_vdn_qmix.core.optim.scaling import ValueScaler
from rllib_vdn_qmix.core.options import ReturnOptions


def out_of_time(batch: Sequences, *, mixed: bool, options: ReturnOptions) -> np.ndarray:
    """[R, U], true where `options.truncation` decides the row's value."""
    if options.truncation == "terminal":
        return learner_present(batch.truncated, mixed=mixed)
    return batch.timed_out[:, None] & learner_present(batch.present, mixed=mixed)


def values_at_truncations(
    values: Tensor, *, is_out: Tensor, scaler: ValueScaler, options: ReturnOptions
) -> Tensor:
    """Each row's greedy `values` [R, U], but what `options.truncation` says where time `is_out`.

    Nobody acts on the observation after a time limit, so no update ever corrects its value. If it
    shows a clock, or the agents' memory keeps one, that value is a guess which feeds on itself.
    """
    if options.truncation == "bootstrap":
        return torch.where(is_out, values - scaler.truncation_excess, values)
    return torch.where(is_out, scaler.beyond if options.truncation == "average" else 0, values)


def lambda_traces(batch: Sequences, *, mixed: bool, options: ReturnOptions) -> np.ndarray:
    """[R, 4, U]: the rewards r, and the shares `own`, `onward` and `decay` of `lambda_targets`.

    What flows back out of row t is W_t = own_t V_t + onward_t r_t + decay_t W_{t+1}. A learner
    that is absent from a row has no value there: its target passes through that row, gathering the
    discounted reward.
    """
    gamma, present = options.gamma, learner_present(batch.present, mixed=mixed)
    last, learners = batch.last_rows, present.shape[1]
    rewards = np.broadcast_to(options.learner_rewards(batch.rewards), present.shape).copy()
    rewards[last] = batch.tail_reward[:, :learners]

    own = np.where(present, 1.0 - options.td_lambda, 0.0)
    own[learner_present(batch.truncated, mixed=mixed)] = 1
    onward = 1 - own
    own[last], onward[last] = present[last] * gamma ** batch.tail_steps[:, :learners], 1
    decay = gamma * onward
    decay[last] = 0
    return np.stack([rewards, own, onward, decay], 1, dtype=np.float32)


def lambda_targets(values: Tensor, *, traces: Tensor, doublings: int, gamma: float) -> Tensor:
    """Peng's Q(lambda) targets [R, U] from each row's greedy `values` [R, U].

    The recursion is solved by doubling its reach. A sequence's last row gets no true target.
    """
    reward, own, onward, decay = traces.unbind(1)
    flow = torch.addcmul(own * values, onward, reward)
    for shift in (2**doubling for doubling in range(doublings)):
        flow = torch.addcmul(flow, decay, flow.roll(-shift, 0))
        decay = decay * decay.roll(-shift, 0)
    return reward + gamma * flow.roll(-1, 0)
