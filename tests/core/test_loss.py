import dataclasses

import numpy as np
import pytest
import torch
from batches import VARIANTS, A, N, make_model, random_episode

from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.dims import Features, Network, TeamDims
from rllib_vdn_qmix.core.heads import Head
from rllib_vdn_qmix.core.networks.inputs import AgentInputs
from rllib_vdn_qmix.core.options import ModelOptions, ReturnOptions

each_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


def total(model, batch, real_steps=1, **options):
    return model.loss(Batch(batch), ReturnOptions(**options), real_steps=real_steps).results


@each_variant
def test_a_batch_of_mixed_lengths_gives_the_sum_of_its_episodes(variant):
    rng, model = np.random.default_rng(0), make_model(**variant)
    episodes = [random_episode(rng, steps, absence=0.2) for steps in (1, 17, 3)]
    alone = sum(total(model, one)["total_loss"] for one in episodes)
    torch.testing.assert_close(total(model, Sequences.join(episodes))["total_loss"], alone)


@pytest.mark.parametrize("networks", [((0, 1, 2),), ((0, 2), (1,))])
@pytest.mark.parametrize(
    "options", [{}, {"recurrent": False}, {"dueling": True, "layer_norm": False}]
)
def test_the_learner_sees_the_values_that_acting_saw(networks, options):
    rng, model = np.random.default_rng(1), make_model(networks, **options)
    episodes = [random_episode(rng, t, absence=0.3, memory=model.memory_size) for t in (1, 3, 17)]
    acted = []
    for one in episodes:
        memory = np.zeros((1, N, model.memory_size), np.float32)
        for seen, last, present in zip(
            one.observations, one.last_actions, one.present, strict=True
        ):
            acted.append(model.step(seen[None], last[None], memory, present[None])[0])
    learnt = model.tensors(Sequences.join(episodes)).values(model.online.agents)
    np.testing.assert_allclose(learnt.detach(), acted, atol=1e-5)


@each_variant
def test_an_absent_agents_rows_change_nothing(variant):
    rng, model = np.random.default_rng(2), make_model(**variant)
    batch = Sequences.join([random_episode(rng, 9, absence=0.4) for _ in range(3)])
    stale = dataclasses.replace(
        batch,
        observations=np.where(batch.present[..., None], batch.observations, np.float32(77)),
        actions=np.where(batch.present, batch.actions, A - 1),
    )
    assert total(model, stale)["total_loss"] == total(model, batch)["total_loss"]


@each_variant
@pytest.mark.parametrize("double_q", [True, False])
def test_every_agent_network_runs_once_and_no_target_gets_a_gradient(variant, double_q):
    model, calls = make_model(**variant, double_q=double_q), []
    outputs = [m for name, m in model.named_modules() if name.endswith(("output", "mixer"))]
    # The weighted phase does not use the target network of the unweighted one.
    unused = list(getattr(model, "online_target", torch.nn.Identity()).modules())
    for module in outputs:
        module.register_forward_hook(lambda module, *_: calls.append(module))
    total(model, random_episode(np.random.default_rng(3), 5))["total_loss"].backward()
    assert set(map(id, calls)) == set(map(id, outputs)) - set(map(id, unused))
    agents = [module for module in calls if isinstance(module, torch.nn.Linear)]
    assert len(agents) == len(set(agents))
    for name, parameter in model.named_parameters():
        assert (parameter.grad is None) == name.startswith(("target", "online_target")), name


class Table(torch.nn.Module):
    """Stands in for an agent network: every agent's values at step t are row t."""

    def __init__(self, rows):
        super().__init__()
        self.rows = torch.tensor(rows, dtype=torch.float32)

    def unroll(self, observations, tags, memory, batch_sizes):
        return self.rows.repeat_interleave(N, 0)


@pytest.mark.parametrize(
    ("variant", "double_q", "legal", "expected"),
    [
        ({"mixer": "vdn"}, True, [1, 1, 1, 1], 20),
        ({"mixer": "vdn"}, True, [1, 0, 1, 1], 40),
        ({"mixer": "vdn"}, False, [1, 1, 1, 1], 90),
        (VARIANTS["weighted_ow"], True, [1, 1, 1, 1], 20),
    ],
)
def test_the_target_takes_the_next_steps_best_legal_action_by_q_tot(
    variant, double_q, legal, expected
):
    model = make_model(**variant, double_q=double_q)
    model.online.agents[0] = Table([[9, 0, 0, 0], [0, 5, 0, 4]])
    model.target.agents[0] = Table([[0, 0, 0, 99], [10, 20, 90, 40]])
    model.target.mixer.forward = lambda inputs: inputs.values.sum(1)
    batch = random_episode(
        np.random.default_rng(0),
        1,
        rewards=np.zeros((1, N)),
        terminated=False,
        action_mask=np.broadcast_to(legal, (2, N, A)),
    )
    assert total(model, batch, gamma=1)["target_mean"] == N * expected


@each_variant
def test_a_sequence_with_the_weight_two_counts_as_two(variant):
    rng, model = np.random.default_rng(5), make_model(**variant)
    first, second = (random_episode(rng, steps, absence=0.2) for steps in (2, 5))
    batch = Batch(Sequences.join([first, second]), weights=np.float32([1, 2]))
    weighed = model.loss(batch, ReturnOptions(), real_steps=1).results["total_loss"]
    torch.testing.assert_close(
        weighed, total(model, Sequences.join([first, second, second]))["total_loss"]
    )


@pytest.mark.parametrize(("action", "nopt_loss"), [(0, (3 - 12) ** 2), (2, 0)])
def test_qtrans_three_losses_by_hand(action, nopt_loss):
    model = make_model(**VARIANTS["qtran"])
    for network, row in [(model.online, [1, 5, 2, 0]), (model.central, [4, 3, 1, 0])]:
        network.agents[0] = Table([row])
        network.agents[0].rows.requires_grad_()
        network.mixer.forward = lambda inputs: inputs.values.sum(1)
    batch = random_episode(
        np.random.default_rng(0),
        1,
        actions=np.full((1, N), action),
        rewards=[[10, 0, 0]],
        terminated=True,
        action_mask=np.ones((2, N, A)),
    )
    results = total(model, batch, opt_loss_coeff=2, nopt_loss_coeff=0.5)
    joint = N * [4, 3, 1][action]
    expected = {
        "central_loss": (joint - 10) ** 2,
        "opt_loss": (15 - 9) ** 2,
        "nopt_loss": nopt_loss,
    }
    assert {name: results[name].item() for name in expected} == expected
    assert results["total_loss"] == expected["central_loss"] + 2 * 36 + 0.5 * nopt_loss
    # Only the first of them moves the joint Q.
    results["total_loss"].backward()
    slopes = model.central.agents[0].rows.grad[0]
    assert slopes.tolist() == [2 * N * (joint - 10) * (index == action) for index in range(A)]


def test_the_last_action_takes_memory_in_proportion_to_the_actions():
    dims = TeamDims((Features((1,)),) * 2, ((Head(10_000),),) * 2, None, (Network((0, 1)),))
    inputs = AgentInputs(dims, dims.networks[0], ModelOptions())
    assert sum(buffer.numel() for buffer in inputs.buffers()) < 50_000
    _, tags = inputs(torch.zeros(2, 1), torch.tensor([9999, -1]), torch.tensor([0, 1]))
    assert tags.nonzero().tolist() == [[0, 9999], [0, 10_000], [1, 10_001]]
