import numpy as np

from rllib_vdn_qmix.envs.registry import find_creator


def test_a_frame_shows_each_agent_and_food_item_in_its_cell():
    env = find_creator("Foraging-2s-8x8-2p-2f-coop-v3")({"render_mode": "rgb_array"})
    env.reset(seed=0)
    # This pixel of each cell lies inside both shapes, and outside the level's digits.
    red, _, blue = env.render()[24::48, 10::48].astype(int).transpose(2, 0, 1)
    np.testing.assert_array_equal(red > blue, env.unwrapped.field > 0)
    positions = {tuple(player.position) for player in env.unwrapped.players}
    assert set(map(tuple, np.argwhere(blue > red))) == positions
