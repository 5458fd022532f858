import numpy as np
import pytest
import torch
from gymnasium import spaces
from toys import Cue, Toy, box, greedy_return, play, quick, recorded, train

from rllib_vdn_qmix import EnvError, QMIXConfig, VDNConfig, WQMIXConfig, check_env
from rllib_vdn_qmix.envs.spaces.actions import ActionTable
from rllib_vdn_qmix.envs.spaces.observations import Flattener

TEAM = "default_policy"


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiDiscrete([2, 3, 4])), 11),
        (spaces.Dict(a=box(2, 2), b=box(3)), 7),
        (spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2), box()]), 6),
    ],
)
def test_rows_are_what_gymnasium_flattens(space, size):
    flattener, row = Flattener(space), np.full(size, 9, np.float32)
    assert flattener.features.size == size
    space.seed(0)
    for _ in range(20):
        flattener.write(value := space.sample(), row)
        np.testing.assert_array_equal(row, spaces.flatten(space, value).astype(np.float32))


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (box(3), np.zeros(1, np.float32)),
        (spaces.Discrete(3), 3),
        (box(2, dtype=np.uint8, high=255), np.array([0.5, 1])),
        (box(2, dtype=np.uint8, high=255), np.array([np.nan, 1])),
        (spaces.Dict(x=box(1)), {"y": 0}),
    ],
)
def test_an_observation_outside_its_space_is_named(space, value):
    with pytest.raises(EnvError, match=r"step 0.*agent 'a'.*does not fit the declared space"):
        check_env(Toy({"seen": space, "observe": lambda _: value}))


class Picture(Cue):
    seen, length = box(60, 60, 3, dtype=np.uint8, high=255), 1

    def observe(self, agent):
        picture = np.zeros((60, 60, 3), np.uint8)
        picture[:, 20 * self.targets[agent] :][:, :20] = 255
        return picture


def test_images_are_convolved_and_stay_uint8(build):
    algorithm = build(quick(QMIXConfig, Picture, train_batch_size=16, lr=2e-3))
    result = train(algorithm, 1000)
    assert greedy_return(algorithm) == 1
    assert (
        algorithm.get_weights()[TEAM][
            "online.agents.0.encoder.convolutions.60x60x3_255.layers.0.weight"
        ].shape[1]
        == 3
    )
    assert result["replay"][TEAM]["num_bytes_stored"] < 1.01 * 1000 * 2 * 2 * 60 * 60 * 3


def test_a_users_encoder_gets_the_image_in_its_own_shape(build):
    shapes = set()

    class Spy(torch.nn.Module):
        def forward(self, pictures):
            shapes.add(tuple(pictures.shape[1:]))
            return pictures[:, 0, ::20, 0] / 255

    algorithm = build(quick(VDNConfig, Picture, encoder=lambda shape: Spy()))
    train(algorithm, 1000)
    assert (greedy_return(algorithm), shapes) == (1, {(60, 60, 3)})


class Hidden(Toy):
    """A bonus that only the state shows."""

    state_space = spaces.Tuple([spaces.Discrete(2), box(4)])

    def begin(self):
        self.bonus = self.rng.integers(2)

    def state(self):
        return self.bonus, np.zeros(4, np.float32)

    def pay(self, actions):
        return {"a": sum(super().pay(actions).values()), "b": 5.0 * self.bonus}


def test_the_mixer_reads_a_tuple_state_and_acting_needs_none(build):
    algorithm = build(quick(QMIXConfig, Hidden))
    train(algorithm, 3000)
    policy, seen = algorithm.get_policy(), Hidden().reset()[0]
    best = [policy.joint_q(seen, state=(bonus, np.zeros(4)))[0, 0] for bonus in (0, 1)]
    np.testing.assert_allclose(best, [1, 6], atol=0.2)
    assert policy.act(seen)[0] == {"a": 0, "b": 0}
    with pytest.raises(ValueError, match=r"state=env\.state\(\)"):
        policy.joint_q(seen)


class Unlike(Toy):
    """Every action costs, so a padded one, which is never tried, would look best."""

    seen, moves = {"a": box(3), "b": box(11)}, {"a": spaces.Discrete(3), "b": spaces.Discrete(5)}
    length = 2

    def pay(self, actions):
        return {"a": -5 + (actions["a"] == 2), "b": -5 + (actions["b"] == 4)}


def test_unlike_agents_never_use_a_padded_action(build):
    algorithm = build(quick(VDNConfig, Unlike, gamma=1, td_lambda=0))
    train(algorithm, 4000)
    table = algorithm.get_policy().joint_q(Unlike().reset()[0])
    assert (greedy_return(algorithm), table.shape) == (-16, (3, 5))
    assert table.max() == pytest.approx(-16, abs=0.6)


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.MultiDiscrete([2, 3]), [1, 2]),
        (spaces.MultiBinary(2), [1, 0]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=5)]), [0, 6]),
    ],
)
def test_structured_actions_reach_the_env_in_its_own_space(build, space, best):
    options = {
        "moves": space,
        "pay": lambda actions: {k: list(a) == best for k, a in actions.items()},
    }
    algorithm = build(quick(VDNConfig, Toy, options))
    train(algorithm, 1000)
    assert greedy_return(algorithm) == play(algorithm.get_policy(), Toy(options))[0] == 2


def test_masks_per_choice_combine():
    table = ActionTable(spaces.MultiDiscrete([2, 3]))
    for given in [([0, 1], [1, 0, 1]), [0, 1, 1, 0, 1], [0, 0, 0, 1, 0, 1]]:
        assert [table.action(i).tolist() for i in np.flatnonzero(table.mask(given))] == [
            [1, 0],
            [1, 2],
        ]


class Masked(Toy):
    """A random action is illegal, and would pay most. `where` holds the mask."""

    length, where, blank_at = 4, "infos", None

    def __init__(self, config):
        if config["where"] != "infos":
            self.seen = spaces.Dict({config["where"]: box(1), "action_mask": spaces.MultiBinary(3)})
        super().__init__(config)

    def begin(self):
        self.mask = np.int8(np.arange(3) != self.rng.integers(3))

    def observe(self, agent):
        seen = np.ones(1, np.float32)
        return seen if self.where == "infos" else {self.where: seen, **self._mask()}

    def info(self, agent):
        return self._mask() if self.where == "infos" else {}

    def pay(self, actions):
        assert all(self.mask[action] for action in actions.values())
        rewards = {a: float(action == self.mask.argmax()) for a, action in actions.items()}
        self.begin()
        return rewards

    def _mask(self):
        return {"action_mask": self.mask * (self.t != self.blank_at)}


@pytest.mark.parametrize("where", ["obs", "observation", "infos"])
def test_no_illegal_action_is_taken_and_a_blank_last_mask_is_harmless(build, where):
    options = {"where": where, "blank_at": 4, "truncates": True}
    config = quick(WQMIXConfig, Masked, options, epsilon=1, gamma=0.5)
    algorithm = build(config.fault_tolerance(restart_failed_sub_environments=False))
    assert np.isfinite(train(algorithm, 2000)["learners"][TEAM]["total_loss"])
    assert greedy_return(algorithm) == play(algorithm.get_policy(), Masked(options))[0] == 8
    assert recorded(config, num_episodes=1).observations.shape[-1] == 1


def test_a_blank_mask_on_a_live_agent_is_named():
    with pytest.raises(EnvError, match="Agent 'a' has no legal action at step 2"):
        check_env(Masked, {"where": "obs", "blank_at": 2})


def test_a_mask_with_two_readings_is_refused():
    table = ActionTable(spaces.MultiDiscrete([2, 2]))
    for given in ([1, 0, 0, 1], (1, 0, 0, 1), np.eye(2)):
        with pytest.raises(EnvError, match="one per choice or one per combination"):
            table.mask(given)
    assert table.mask(([1, 0], [0, 1])).tolist() == [False, True, False, False]
    assert table.mask(np.ones(4)).all()
