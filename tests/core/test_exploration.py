import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rllib_vdn_qmix.core.explorers import EXPLORERS, make_explorer
from rllib_vdn_qmix.core.masks import best_legal
from rllib_vdn_qmix.core.options import ExplorationOptions
from rllib_vdn_qmix.core.progress import START, Progress, value_at

DRAWS = 8000


def shares(options, values, legal):
    """How often each action is taken, and how often the explorer says that it is."""
    explorer, rng = (
        make_explorer(ExplorationOptions(**{"explorer": "epsilon_greedy"} | options)),
        np.random.default_rng(0),
    )
    actions = best_legal(explorer.scores(np.tile(values, (DRAWS, 1)), START, rng), legal)
    rows = {
        "values": torch.tensor(values).expand(len(values), -1),
        "action_mask": torch.tensor(legal).bool().expand(len(values), -1),
    }
    stated = explorer.probabilities(torch.arange(len(values)), **rows, progress=START).numpy()
    return np.bincount(actions, minlength=len(values)) / DRAWS, stated * legal


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"epsilon": 0}, [0, 0, 1, 0]),
        ({"epsilon": 0.3}, [0, 0.1, 0.8, 0.1]),
        ({"epsilon": 1}, [0, 1 / 3, 1 / 3, 1 / 3]),
        ({"explorer": "boltzmann", "temperature": 1 / np.log(2)}, [0, 1 / 7, 4 / 7, 2 / 7]),
    ],
)
def test_the_chances_by_hand(options, expected):
    _, stated = shares(options, [9.0, 1, 3, 2], np.array([False, True, True, True]))
    np.testing.assert_allclose(stated, expected, atol=1e-6)


@pytest.mark.parametrize("name", EXPLORERS)
@given(
    pairs=st.lists(st.tuples(st.floats(-50, 50), st.booleans()), min_size=1, max_size=6).filter(
        lambda pairs: any(legal for _, legal in pairs)
    ),
    amount=st.floats(0.01, 1),
)
def test_only_legal_actions_are_taken_and_as_often_as_stated(name, pairs, amount):
    values, legal = map(np.array, zip(*pairs, strict=True))
    found, stated = shares({"explorer": name, EXPLORERS[name].reads[0]: amount}, values, legal)
    assert not found[~legal].any()
    np.testing.assert_allclose(found, stated, atol=0.03)


def test_a_schedule_is_piecewise_linear_and_then_level():
    schedule = [[0, 1], [100, 0.5], [300, 0]]
    assert [value_at(schedule, Progress(step)) for step in (0, 50, 200, 999)] == [1, 0.75, 0.25, 0]
