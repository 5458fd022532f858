import numpy as np
import pytest
import torch

from rllib_vdn_qmix.core.optim.scaling import Moments, RunningMoments, ValueScaler
from rllib_vdn_qmix.core.options import ReturnOptions


@pytest.mark.parametrize("seed", range(5))
def test_moments_are_exact_but_for_the_rounds_with_a_stray_value(seed):
    rng, running = np.random.default_rng(seed), RunningMoments(2)
    rounds = rng.normal(1, 2, (20, 30, 2))
    strays = rng.choice(20, 3, replace=False)
    rounds[strays, 4, 0] = 1e6, -1e12, 1e30
    for rows in rounds:
        mean, mean_square = running.observe(Moments.of(rows))
    for column, kept in enumerate([np.delete(rounds, strays, 0)[..., 0], rounds[..., 1]]):
        assert (mean[column], mean_square[column]) == pytest.approx((kept.mean(), (kept**2).mean()))


def test_large_values_count_once_they_recur():
    running, rounds = RunningMoments(1), np.ones((10, 30, 1))
    rounds[::3, 0] = 1e4
    for rows in rounds:
        mean, _ = running.observe(Moments.of(rows))
    assert mean.item() == pytest.approx(rounds.mean())


def test_true_gaps_keep_the_best_legal_value_and_pass_gradients_unchanged():
    scaler = ValueScaler(enabled=True)
    scaler.observe(Moments.of(np.ones((50, 3)) * [1, 0, 0.02]), ReturnOptions(advantage_scale=3))
    outputs = torch.tensor([[1.0, 7, 4], [0, 0, 0]], requires_grad=True)
    values = scaler.with_true_gaps(outputs, torch.tensor([[1, 0, 1], [0, 0, 0]]).bool())
    np.testing.assert_allclose(values.detach(), [[3, 5, 4], [0, 0, 0]], rtol=1e-6)
    values[0, 0].backward()
    assert outputs.grad.flatten().tolist() == [1, 0, 0, 0, 0, 0]
