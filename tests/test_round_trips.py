"""What goes into rows or into a checkpoint comes back the same, for any input."""

import tempfile

import numpy as np
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from strategies import action_spaces, observation_spaces

from rllib_vdn_qmix.checkpoint.storage import Folder
from rllib_vdn_qmix.envs.spaces.actions import ActionCoding, ActionTable
from rllib_vdn_qmix.envs.spaces.observations import Flattener


@given(observation_spaces, st.integers(0, 99))
def test_an_observation_can_be_read_back_from_its_row(space, seed):
    space.seed(seed)
    flattener, value = Flattener(space), space.sample()
    flattener.write(value, row := np.full(flattener.features.size, 9, flattener.features.dtype))
    back = spaces.unflatten(space, row)
    np.testing.assert_allclose(spaces.flatten(space, back), spaces.flatten(space, value), rtol=1e-6)


@given(action_spaces, st.integers(0, 99))
def test_every_action_has_exactly_one_number(space, seed):
    space.seed(seed)
    table = ActionTable(space, ActionCoding(split=False))
    actions = [table.action(index) for index in range(table.shape[0])]
    assert all(map(space.contains, actions))
    flat = {spaces.flatten(space, action).tobytes() for action in actions}
    assert len(flat) == table.shape[0]
    assert spaces.flatten(space, space.sample()).tobytes() in flat


_keys = (
    st.text(max_size=3)
    | st.just("$")
    | st.integers()
    | st.tuples(st.integers(), st.text(max_size=2))
)
_leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.frozensets(st.integers(), max_size=1),
    arrays.arrays(
        st.sampled_from(["f4", "f8", "i2", "u1", "?"]),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=2),
    ),
    observation_spaces,
)


@given(
    st.recursive(
        _leaves,
        lambda parts: st.lists(parts) | st.lists(parts).map(tuple) | st.dictionaries(_keys, parts),
        max_leaves=12,
    )
)
def test_a_checkpoint_gives_back_whatever_was_saved(value):
    with tempfile.TemporaryDirectory() as path:
        Folder(path).save({"value": value})
        loaded = Folder(path).load("value")
    np.testing.assert_equal(loaded, value)
    assert repr(loaded) == repr(value)
