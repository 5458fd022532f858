import dataclasses

import numpy as np
import pytest
import torch
from batches import A, N, make_model, random_episode

from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.explorers import make_explorer
from rllib_vdn_qmix.core.objectives.importance import Importance
from rllib_vdn_qmix.core.options import ExplorationOptions, ReturnOptions
from rllib_vdn_qmix.core.progress import Progress


def test_a_weight_is_the_root_of_the_others_clipped_product():
    ratios = torch.tensor([[0.5, 0.5, 2], [9, 1, 0.25], [0, 1, 1]])
    expected = torch.tensor([[1, 1, 0.25], [0.25, 2, 2], [1, 0.01, 0.01]]).sqrt()
    torch.testing.assert_close(Importance()(ratios), expected)


def test_the_loss_weighs_each_agents_error_by_hand():
    model = make_model(mixer=None, importance_weights=True)
    with torch.no_grad():
        model.online.agents[0].output.weight.zero_()
        model.online.agents[0].output.bias.copy_(torch.tensor([1.0, 0, 0, 0]))
        model.importance.mean.fill_(0.5)
    played = random_episode(
        np.random.default_rng(0),
        1,
        actions=np.array([[0, 0, 1]]),
        action_mask=np.ones((2, N, A)),
        rewards=[[3, 0, 0]],
        terminated=True,
    )
    # At epsilon 0.4 the chances are now 0.7, 0.7 and 0.1, so the ratios are 2, 1 and 0.25.
    played = dataclasses.replace(played, action_probs=np.float32([[0.35, 0.7, 0.4], [0, 0, 0]]))
    explorer = make_explorer(ExplorationOptions(explorer="epsilon_greedy", epsilon=0.4))
    results = model.loss(Batch(played), ReturnOptions(), real_steps=3, explorer=explorer).results
    weights, errors = np.sqrt([0.25, 0.5, 2]), np.array([2, 2, 3])
    assert results["weight_mean"].item() == pytest.approx(weights.mean())
    assert results["total_loss"].item() == pytest.approx((weights * errors**2).mean() / 0.5)
    model.importance.observe(1.5)
    assert model.importance.mean.item() == pytest.approx(0.51)


def test_replay_is_learnt_under_its_own_fingerprints_and_not_todays():
    model, losses = make_model(mixer=None, fingerprints=True), []
    played = random_episode(np.random.default_rng(0), 4)
    for then, today in [(0, 0), (0, 1), (1, 1)]:
        model.show_fingerprint(exploration=today, progress=Progress(today * 999_000))
        assert model.fingerprint.tolist() == [today, today]
        marked = dataclasses.replace(played, fingerprints=np.full((5, 2), then, np.float32))
        losses.append(
            model.loss(Batch(marked), ReturnOptions(), real_steps=12).results["total_loss"].item()
        )
    assert losses[0] == losses[1] != losses[2]
