import numpy as np
import pytest
import torch
from batches import N, random_episode
from hypothesis import given
from hypothesis import strategies as st

from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.objectives.targets import lambda_targets, lambda_traces
from rllib_vdn_qmix.core.options import ReturnOptions


def targets(batch, values, **options):
    values = torch.tensor(np.array(values), dtype=torch.float32).reshape(len(values), -1)
    options = ReturnOptions(**options)
    found = lambda_targets(
        values,
        traces=torch.from_numpy(lambda_traces(batch, mixed=values.shape[1] == 1, options=options)),
        doublings=int(batch.lengths.max()).bit_length(),
        gamma=options.gamma,
    )
    return found.numpy()[batch.is_step]


def rewarded(rewards, **given):
    return random_episode(
        np.random.default_rng(0), len(rewards), rewards=np.array(rewards), **given
    )


@pytest.mark.parametrize(
    ("terminated", "expected"), [(False, [6.375, 11.5, 18]), (True, [5.4375, 7.75, 3])]
)
def test_pengs_lambda_by_hand(terminated, expected):
    batch = rewarded([[1, 0, 0], [0, 2, 0], [1, 1, 1]], terminated=terminated)
    assert targets(batch, [999, 10, 20, 30], gamma=0.5, td_lambda=0.5).ravel().tolist() == expected


def test_with_gamma_zero_each_target_is_its_own_steps_reward():
    batch = rewarded([[2, 0, 0], [1, 3, 0], [0, 0, 6]], terminated=False)
    assert targets(batch, [9] * 4, gamma=0).ravel().tolist() == [2, 4, 6]
    assert targets(batch, [9] * 4, gamma=0, team_reward="mean")[2] == 2
    assert targets(batch, [[9] * N] * 4, gamma=0)[1].tolist() == [4, 4, 4]
    assert targets(batch, [[9] * N] * 4, gamma=0, team_reward="own")[1].tolist() == [1, 3, 0]


@given(
    seed=st.integers(0, 2**32),
    lengths=st.lists(st.integers(1, 40), min_size=1, max_size=5),
    learners=st.sampled_from([1, N]),
    gamma=st.floats(0, 1),
    lam=st.floats(0, 1),
    absence=st.floats(0, 0.9),
)
def test_targets_equal_the_plain_recursion(seed, lengths, learners, gamma, lam, absence):
    rng = np.random.default_rng(seed)
    episodes = [random_episode(rng, steps, absence=absence) for steps in lengths]
    values = [rng.normal(size=(len(one.present), learners)) for one in episodes]
    expected = []
    for one, value in zip(episodes, values, strict=True):
        present = one.present if learners == N else one.present.any(1, keepdims=True)
        one.tail_reward[:], one.tail_steps[:] = tail, waited = rng.normal(), rng.integers(3)
        backwards, onward = [], tail + gamma**waited * value[-1] * present[-1]
        for t in reversed(range(one.env_steps())):
            backwards.append(one.rewards[t].sum() + gamma * onward)
            onward = np.where(present[t], (1 - lam) * value[t] + lam * backwards[-1], backwards[-1])
        expected += backwards[::-1]
    found = targets(Sequences.join(episodes), np.concatenate(values), gamma=gamma, td_lambda=lam)
    np.testing.assert_allclose(found, expected, atol=1e-4)
