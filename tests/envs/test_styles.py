"""One small game, written in the many ways that people write envs."""

import functools
from collections import OrderedDict

import gym as old_gym
import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec
from pettingzoo.utils.wrappers import BlackDeathParallelV4, OrderEnforcingWrapper
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from toys import box, make_runner, quick

from rllib_vdn_qmix import EnvError, QMIXConfig, check_env
from rllib_vdn_qmix.checkpoint.blueprint import Blueprint
from rllib_vdn_qmix.checkpoint.team import Team
from rllib_vdn_qmix.core.options import ExplorationOptions, ModelOptions

IDS, SEEN, MOVES, LIMIT = ("a", "b"), box(3), spaces.Discrete(3), 3
OLD_SEEN, OLD_MOVES = old_gym.spaces.Box(-np.inf, np.inf, (3,)), old_gym.spaces.Discrete(3)


def each(value):
    return dict.fromkeys(IDS, value)


class Game:
    """Both earn 0.5 for each cue that is named. Two misses end it, and else time does."""

    def begin(self, seed):
        self.rng, self.t = np.random.default_rng(seed), 0
        return self.deal()

    def deal(self):
        self.cues = self.rng.integers(3, size=2)
        return np.eye(3, dtype=np.float32)[self.cues]

    def play(self, actions):
        """The rows [2, 3], the team's reward, whether it is lost, and whether time is up."""
        hits = int((self.cues == list(actions)).sum())
        self.t += 1
        return self.deal(), float(hits), not hits, bool(hits) and self.t == LIMIT


class Duck(Game):
    """PettingZoo's parallel API, inherited from nothing."""

    metadata, render_mode = {}, None

    def __init__(self, _=None):
        self.possible_agents = list(IDS)

    def observation_space(self, agent):
        return SEEN

    def action_space(self, agent):
        return MOVES

    def reset(self, seed=None, options=None):
        self.agents = list(IDS)
        return dict(zip(IDS, self.begin(seed), strict=True)), each({})

    def step(self, actions):
        rows, reward, lost, late = self.play(actions[agent] for agent in IDS)
        self.agents = [] if lost or late else self.agents
        seen = dict(zip(IDS, rows, strict=True))
        return seen, each(reward / 2), each(lost), each(late), each({})


class Clean(Duck, ParallelEnv):
    pass


class Rllib(Duck, MultiAgentEnv):
    observation_space, action_space = SEEN, MOVES

    def step(self, actions):
        seen, rewards, lost, late, infos = super().step(actions)
        return seen, rewards, {"__all__": lost["a"]}, {"__all__": late["a"]}, infos


class Rows(Game, gym.Env):
    observation_space, action_space = box(2, 3), spaces.MultiDiscrete([3, 3])

    def __init__(self, _=None):
        pass

    def reset(self, *, seed=None, options=None):
        return self.begin(seed), {}

    def step(self, actions):
        assert not isinstance(self.action_space, spaces.MultiDiscrete) or actions.shape == (2,)
        return *self.play(actions), {}


class Keyed(Game, gym.Env):
    observation_space, action_space = spaces.Dict(each(SEEN)), spaces.Dict(each(MOVES))

    def __init__(self, _=None):
        pass

    def reset(self, *, seed=None, options=None):
        return dict(zip(IDS, self.begin(seed), strict=True)), {}

    def step(self, actions):
        rows, *rest = self.play(actions[agent] for agent in IDS)
        return dict(zip(IDS, rows, strict=True)), *rest, {"t": self.t}


def having(base, **attributes):
    return type("Mine", (base,), attributes)


def returning(base, **changes):
    """`base`, with functions applied to some of the five values of its `step`."""

    def step(self, actions):
        names = ("seen", "rewards", "lost", "late", "infos")
        values = dict(zip(names, base.step(self, actions), strict=True))
        return tuple(changes.get(name, lambda v: v)(value) for name, value in values.items())

    return having(base, step=step)


def mapped(function):
    return lambda values: {agent: function(value) for agent, value in values.items()}


def listed(values):
    return list(values.values())


def one_flag(flags):
    return np.bool_(min(flags.values()))


def older(base, **attributes):
    """`base` with the API of gym 0.21."""

    def step(self, actions):
        seen, rewards, lost, late, _ = base.step(self, actions)
        if not isinstance(lost, dict):
            return seen, rewards, lost or late, {"TimeLimit.truncated": late}
        done = {key: lost[key] or late[key] for key in lost}
        return seen, rewards, done, each({"TimeLimit.truncated": any(late.values())})

    return having(
        base,
        seed=lambda self, seed=None: setattr(self, "next_seed", seed),
        reset=lambda self: base.reset(self, seed=self.next_seed)[0],
        step=step,
        **attributes,
    )


def acting(base, convert):
    return having(base, step=lambda self, actions: base.step(self, mapped(convert)(actions)))


def with_agents(value):
    """`env.agents` is always that, whatever happens."""
    return having(Clean, agents=property(lambda _: value, lambda *_: None))


class NeverRestored(Clean):
    """Fills `agents` once, and leaves it empty after the first episode."""

    agents = list(IDS)

    def reset(self, seed=None, options=None):
        return dict(zip(IDS, self.begin(seed), strict=True)), {}


class Reused(Clean):
    """Returns the same dict and the same array at every step."""

    def reset(self, seed=None, options=None):
        self.rows = self.begin(seed)
        self.agents, self.seen = list(IDS), dict(zip(IDS, self.rows, strict=True))
        return self.seen, {}

    def step(self, actions):
        seen, *rest = super().step(actions)
        self.rows[:] = listed(seen)
        actions.clear()
        return self.seen, *rest


class Turns(Game, AECEnv):
    metadata, render_mode, possible_agents = {"is_parallelizable": True}, None, list(IDS)
    observation_spaces, action_spaces = each(SEEN), each(MOVES)

    def __init__(self, _=None):
        pass

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.rows = list(IDS), "a", self.begin(seed)
        self.rewards, self._cumulative_rewards, self.infos = each(0), each(0), each({})
        self.terminations, self.truncations = each(False), each(False)
        self.state = each(None)  # As in classic/rps.

    def observe(self, agent):
        return self.rows[IDS.index(agent)]

    def step(self, action):
        if action is None:
            return self._was_dead_step(action)
        self.state[self.agent_selection], self.rewards = action, each(0)
        if self.agent_selection == "b":
            self.rows, reward, *flags = self.play(self.state.values())
            self.rewards, self.terminations, self.truncations = map(each, (reward / 2, *flags))
        self.agent_selection = "a" if self.agent_selection == "b" else "b"


class black_death_par(BaseParallelWrapper):
    """As in SuperSuit 3.11: one flag serves for both, and is set once the env sets both for all."""

    def reset(self, seed=None, options=None):
        self.agents = list(IDS)
        return self.env.reset(seed=seed, options=options)

    def step(self, actions):
        assert self.env.agents, "The episode was over."
        seen, rewards, lost, late, infos = self.env.step(actions)
        over = all(lost[agent] and late[agent] for agent in lost)
        self.agents = [] if over else self.agents
        return seen, rewards, each(over), each(over), infos


KeywordsOnly = having(Clean, reset=lambda self, *, seed, options: Clean.reset(self, seed))
Helper = having(Clean, state=lambda self, agent: self.cues[IDS.index(agent)])
TUPLES = {"observation_space": spaces.Tuple([SEEN] * 2), "action_space": spaces.Tuple([MOVES] * 2)}
OLD = {"observation_space": OLD_SEEN, "action_space": OLD_MOVES}
STYLES = {
    "no base class": Duck,
    "agents never shrinks": with_agents(list(IDS)),
    "agents is never filled": with_agents([]),
    "agents is never restored": NeverRestored,
    "agents is None": with_agents(None),
    "agents holds objects": with_agents([object(), object()]),
    "no possible_agents": having(Clean, __init__=lambda *_: None, agents=list(IDS)),
    "agents only in reset": having(Duck, __init__=lambda *_: None),
    "possible_agents in an array": having(
        Clean, __init__=lambda *_: None, possible_agents=np.array(IDS)
    ),
    "possible_agents in a set": having(Clean, __init__=lambda *_: None, possible_agents=set(IDS)),
    "reset without defaults": KeywordsOnly,
    "reset without defaults, under RLlib's wrapper": lambda _: ParallelPettingZooEnv(
        having(Clean, reset=lambda self, *, seed=None, options=None: Clean.reset(self, seed))()
    ),
    "reset takes any keyword": having(
        Clean, reset=lambda self, **given: Clean.reset(self, **given)
    ),
    "reset takes only a seed": having(Clean, reset=lambda self, seed: Clean.reset(self, seed)),
    "reset gives no infos": having(Clean, reset=lambda self, seed: Clean.reset(self, seed)[0]),
    "reset gives None": having(Clean, reset=lambda self, seed: (Clean.reset(self, seed)[0], None)),
    "reset gives a list of infos": having(
        Rows, reset=lambda self, seed: (self.begin(seed), [{}, {}])
    ),
    "a helper called state": Helper,
    "a helper called state, wrapped": lambda _: BaseParallelWrapper(Helper()),
    "a state that is a text": having(Clean, state=lambda self: "running"),
    "an attribute called state": lambda _: OrderEnforcingWrapper(Turns()),
    "action.item()": acting(Clean, lambda action: action.item()),
    "action.astype()": acting(Rllib, lambda action: action.astype(np.int8)),
    "arithmetic in uint8": acting(Clean, lambda action: (np.uint8(0) + action).view(np.int8)),
    "action.item() now and then": having(
        Clean,
        step=lambda self, actions: Clean.step(
            self, mapped(lambda action: action.item())(actions) if self.t == 1 else actions
        ),
    ),
    "type(action) is int": acting(Clean, lambda action: type(action) is int and action),
    "torch.tensor(action)": acting(Clean, lambda action: int(torch.tensor(action))),
    "spaces in dicts": having(Clean, observation_space=each(SEEN), action_space=each(MOVES)),
    "spaces in lists": having(Clean, observation_space=[SEEN] * 2, action_space=[MOVES] * 2),
    "one space for all": having(Clean, observation_space=SEEN, action_space=MOVES),
    "spaces in the plural": having(
        Clean,
        observation_space=ParallelEnv.observation_space,
        observation_spaces=each(SEEN),
        action_space=ParallelEnv.action_space,
        action_spaces=each(MOVES),
    ),
    "cached spaces": having(Clean, observation_space=functools.cache(lambda self, agent: SEEN)),
    "RLlib": Rllib,
    "RLlib, spaces in dicts": having(Rllib, observation_space=each(SEEN), action_space=each(MOVES)),
    "RLlib, spaces in methods": having(
        Rllib, observation_space=Duck.observation_space, action_space=Duck.action_space
    ),
    "RLlib, wrapped": lambda _: gym.Wrapper(Rllib()),
    "older PettingZoo": older(Clean, **OLD),
    "older RLlib": older(Rllib, **OLD),
    "older RLlib, grouped": lambda _: older(Rllib, **OLD)().with_agent_groups({"team": list(IDS)}),
    "older gym, spaces in lists": older(Rows, **mapped(lambda space: [space] * 2)(OLD)),
    "older gym, a Dict": older(Keyed, **mapped(lambda s: old_gym.spaces.Dict(each(s)))(OLD)),
    "older gym, wrapped": lambda _: old_gym.Wrapper(
        older(Rows, **mapped(lambda space: old_gym.spaces.Tuple([space] * 2))(OLD))()
    ),
    "one reward": returning(Clean, rewards=lambda r: 2 * r["a"]),
    "one reward in an array": returning(Rllib, rewards=lambda r: np.array([2 * r["a"]])),
    "one reward under __all__": returning(Rllib, rewards=lambda r: {"__all__": 2 * r["a"]}),
    "__all__ beside the rewards": returning(Rllib, rewards=lambda r: r | {"__all__": 2 * r["a"]}),
    "rewards in an array": returning(Clean, rewards=lambda r: np.array(listed(r))),
    "rewards in a column": returning(Clean, rewards=lambda r: np.array(listed(r))[:, None]),
    "rewards of unlike shapes": returning(Clean, rewards=lambda r: r | {"a": np.array([r["a"]])}),
    "rewards in tensors": returning(Clean, rewards=mapped(torch.tensor)),
    "no reward, no entry": returning(Clean, rewards=lambda r: r if r["a"] else {}),
    "one truncated": returning(Clean, late=lambda late: late["a"]),
    "one flag of each kind": returning(with_agents(list(IDS)), lost=one_flag, late=one_flag),
    "flags in arrays": returning(Clean, lost=lambda f: np.array(listed(f)), late=listed),
    "flags as numbers": returning(Clean, lost=mapped(int), late=mapped(np.float32)),
    "only raised flags": returning(Clean, lost=lambda f: f if f["a"] else {}),
    "RLlib, one flag of each kind": returning(Rllib, lost=one_flag, late=one_flag),
    "RLlib without __all__": having(Rllib, step=Duck.step),
    "infos are None": returning(Clean, infos=lambda _: None),
    "each info is None": returning(Rllib, infos=lambda _: each(None)),
    "each info is a text": returning(Clean, infos=lambda _: each("fine")),
    "infos in a list": returning(Clean, infos=listed),
    "infos in an empty list": returning(Rllib, infos=lambda _: []),
    "infos of no agent": returning(Clean, infos=lambda i: i | {"t": 1, "map": np.ones((4, 4))}),
    "common infos": returning(Rllib, infos=lambda _: {"__common__": {"t": 1}}),
    "observations in another order": returning(
        Clean, seen=lambda s: OrderedDict(reversed(s.items()))
    ),
    "observations in a list": returning(Clean, seen=listed),
    "observations as lists": returning(Clean, seen=mapped(np.ndarray.tolist)),
    "observations as doubles": returning(Rllib, seen=mapped(np.float64)),
    "observations as tensors": returning(Clean, seen=mapped(torch.tensor)),
    "observations with a batch axis": returning(Clean, seen=mapped(lambda row: row[None])),
    "an observation of no agent": returning(Clean, seen=lambda seen: seen | {"common": 0}),
    "reused buffers": Reused,
    "rows": Rows,
    "rows, registered": lambda _: gym.make(gym.envs.registration.EnvSpec("Rows-v0", Rows)),
    "rows and a Tuple": having(Rows, action_space=TUPLES["action_space"]),
    "a Tuple and a MultiDiscrete": having(Rows, observation_space=TUPLES["observation_space"]),
    "Tuples, with flags in lists": returning(
        having(Rows, **TUPLES), lost=lambda f: [f] * 2, late=lambda f: np.array([f] * 2)
    ),
    "n_agents and one agent's spaces": having(
        Rows, n_agents=2, observation_space=SEEN, action_space=MOVES
    ),
    "n_agents, rows and one Discrete": having(Rows, n_agents=2, action_space=MOVES),
    "Dicts by agent": Keyed,
    "dicts and one agent's spaces": having(Keyed, observation_space=SEEN, action_space=MOVES),
    "AEC from parallel": lambda _: parallel_to_aec(Clean()),
    "SuperSuit's black_death": lambda _: black_death_par(Clean()),
    "PettingZoo's black death": lambda _: BlackDeathParallelV4(Clean()),
}


def played(env):
    """What is stored of 16 episodes, and their returns and kinds of ending."""
    runner = make_runner(quick(QMIXConfig, env, num_envs_per_env_runner=4))
    rollout = runner.play(num_episodes=16, random_actions=True)
    (stored,) = rollout.sequences.values()
    return vars(stored), [(o.returns.sum(), o.terminated) for o in rollout.outcomes]


def assert_played_alike(env, clean):
    (stored, outcomes), (expected, expected_outcomes) = played(env), clean
    assert outcomes == expected_outcomes
    for name, array in expected.items():
        np.testing.assert_array_equal(stored[name], array, err_msg=name)


@pytest.fixture(scope="module")
def clean():
    stored, outcomes = played(Clean)
    assert {terminated for _, terminated in outcomes} == {False, True}
    return stored, outcomes


@pytest.mark.parametrize("style", STYLES)
def test_it_is_stored_like_the_clean_env(style, clean):
    assert_played_alike(STYLES[style], clean)


class Leaver(Clean):
    """`b` is terminated by the first step, and `a` goes on."""

    def step(self, actions):
        first = self.t == 0
        seen, rewards, lost, late, infos = super().step(
            {"a": actions["a"], "b": self.of_b(actions)}
        )
        self.agents = self.agents[:1]
        if first:
            return seen, rewards, lost | {"b": True}, late, infos
        return tuple({"a": part["a"]} for part in (seen, rewards, lost, late, infos))

    def of_b(self, actions):
        assert ("b" in actions) == (self.t == 0)
        return actions.get("b", 0)


class StaleLeaver(Leaver):
    agents = property(lambda _: list(IDS), lambda *_: None)


@pytest.mark.parametrize(
    "env",
    [
        StaleLeaver,
        having(StaleLeaver, of_b=lambda self, actions: actions["b"]),
        returning(
            StaleLeaver, seen=lambda seen: each(np.ones(3)) | seen, lost=lambda f: f | {"b": True}
        ),
        returning(Leaver, seen=lambda seen: {"b": None} | seen),
    ],
    ids=["still listed", "still asked", "still shown", "shown as None"],
)
def test_an_agent_that_is_done_stays_out(env):
    assert_played_alike(env, played(Leaver))


@pytest.mark.parametrize(
    ("state", "declared"),
    [
        (lambda self: [self.cues, np.array([self.t])], None),
        (lambda self: [self.cues, [self.t]], box(3)),
        (lambda self: np.array([self.cues, np.array([self.t])], object), None),
        (lambda self: {"cues": self.cues, "map": "small", "winner": None, "t": self.t}, None),
    ],
)
def test_a_state_in_parts_is_stored_end_to_end(state, declared):
    parts = having(Clean, state=state, state_space=declared)
    assert_played_alike(parts, played(having(Clean, state=lambda self: np.r_[self.cues, self.t])))


@pytest.mark.parametrize(
    "infos",
    [
        {"legal": each([0, 1, 0]), "t": 7},
        {"legal": np.array([[0, 1, 0]] * 2), "__common__": {"t": 7}},
        [{"legal": [0, 1, 0], "t": 7}] * 2,
    ],
)
def test_masks_and_metrics_are_found_in_infos_of_any_form(infos):
    env = having(Clean, reset=lambda self, seed: (Clean.reset(self, seed)[0], infos))
    config = quick(QMIXConfig, returning(env, infos=lambda _: infos), action_mask_key="legal")
    rollout = make_runner(config).play(num_episodes=5, random_actions=True)
    (stored,) = rollout.sequences.values()
    assert (stored.actions[stored.is_step] == 1).all()
    assert rollout.outcomes[0].infos == {"t": 7}


def team_of(env):
    """A team with the first weights of the seed 0."""
    runner = make_runner(quick(QMIXConfig, env, num_envs_per_env_runner=1))
    options, exploration = map(runner.settings.part, (ModelOptions, ExplorationOptions))
    team = Team(
        Blueprint(plan=runner.plan, options=options, exploration=exploration), "default_policy"
    )
    team.model = runner.module["default_policy"].model
    return team


@pytest.mark.parametrize(
    "style",
    [
        "rows",
        "Dicts by agent",
        "n_agents and one agent's spaces",
        "action.item()",
        "action.astype()",
        "arithmetic in uint8",
        "infos of no agent",
        "infos in a list",
        "each info is a text",
    ],
)
def test_a_team_takes_and_gives_what_the_env_does(style):
    found = []
    for create in (Clean, STYLES[style]):
        env, team, memory, steps = create(), team_of(create), None, []
        seen, infos = env.reset(seed=0)
        for _ in range(LIMIT):
            actions, memory = team.act(seen, memory, infos)
            steps.append(listed(actions) if isinstance(actions, dict) else list(actions))
            seen, *_, infos = env.step(actions)
        found.append(steps)
    assert found[0] == found[1]


def test_check_env_says_when_it_may_be_counting_one_reward_twice():
    assert "returns are 2 times the team's" in str(check_env(Clean, steps=20))
    for env in (STYLES["one reward"], Rows, returning(Clean, rewards=lambda r: r | {"b": 0})):
        assert not check_env(env, steps=20).teams_paid_alike


def test_an_error_in_the_env_names_the_users_line_and_not_a_librarys():
    def step(self, actions):
        return spaces.Discrete(-1)

    with pytest.raises(AssertionError) as raised:
        check_env(having(Clean, step=step))
    assert raised.value.__notes__ == [
        f"Raised in {__file__}, line {step.__code__.co_firstlineno + 1}."
    ]


class Aliased(Clean):
    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents
        return dict(zip(self.agents, self.begin(seed), strict=False)), {}

    def step(self, actions):
        self.agents.clear()
        return {}, each(1), each(True), each(False), {}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (
            returning(Clean, seen=lambda _: {"a": np.ones(2), "b": np.ones(4)}),
            r"step 1, in what Mine.step\(\) returned.*agent 'a' does not fit.*Declare",
        ),
        (
            returning(Clean, rewards=lambda _: [1, 2, 3]),
            r"Mine.step\(\) returned 3 values as its rew",
        ),
        (returning(Clean, rewards=lambda _: None), r"Mine.step\(\) returned None as its rewards"),
        (
            returning(Clean, rewards=lambda _: each([1, 2])),
            r"Mine.step.*agent 'a' is \[1, 2\].*one",
        ),
        (returning(Clean, rewards=lambda _: each(np.nan)), r"agent 'a'.*Mine.step\(\) must return"),
        (
            returning(Rllib, lost=lambda _: {"all": True}),
            r"Mine.step.*\['all'\] are done.*'__all__'",
        ),
        (having(Clean, step=lambda *_: (1, 2, 3)), r"Mine.step\(\) returned 3 values. Return obs"),
        (having(Clean, step=lambda *_: None), r"Mine.step\(\) returned None. Return obs"),
        (having(Clean, reset=lambda *_: None), r"Mine.reset\(\) returned None as its observations"),
        (
            having(Clean, observation_space=lambda *_: 3),
            "Mine.observation_space gives 3 for agent 'a'",
        ),
        (having(Clean, action_space=ParallelEnv.action_space), r"Define action_space\(agent\)"),
        (
            having(Clean, state=lambda self: np.ones(self.t + 1)),
            r"Mine.state\(\) returned.*not fit",
        ),
        (
            having(
                Rows, observation_space=box(2, 3, 16, 16), begin=lambda *_: np.ones((2, 16, 16, 3))
            ),
            r"Mine.reset\(\) returned.*agent 0 does not fit.*axes are in another order",
        ),
        (having(Rows, observation_space=box(6)), "Mine has.*one entry per agent"),
        (
            having(Clean, reset=lambda self, seed: ({}, {}), step=lambda *_: [{}] * 5, agents=[]),
            r"Mine.reset\(\) put none of \['a', 'b'\] in play. Set self.agents",
        ),
        (Aliased, r"Aliased.reset\(\), \['a', 'b'\] are missing.*list\(self.possible_agents\)"),
    ],
)
def test_what_is_unclear_stops_checking_and_sampling_alike(env, message):
    for play in (check_env, played):
        with pytest.raises(EnvError, match=message):
            play(env)
