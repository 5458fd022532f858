"""The table, the test for a stall, and the scout that rests on both."""

import copy

import numpy as np
import pytest

from rllib_vdn_qmix.core.data.recorder import View
from rllib_vdn_qmix.core.dims import Features, Network, TeamDims
from rllib_vdn_qmix.core.explorers import make_explorer
from rllib_vdn_qmix.core.explorers.stalls import Stalls
from rllib_vdn_qmix.core.explorers.tabular import PRIZE, Table
from rllib_vdn_qmix.core.heads import Head
from rllib_vdn_qmix.core.options import ExplorationOptions
from rllib_vdn_qmix.core.progress import Progress

DIMS, ENVS = TeamDims((Features((1,)),) * 2, ((Head(3),),) * 2, None, (Network((0, 1)),)), 50


def path_table():
    """Of three places. Action 1 leads on and action 0 back; the last has not been left yet."""
    table = Table(2)
    a, b, c = table.find(np.arange(3.0), np.ones((3, 2), bool))[0]
    for step in [(a, 0, a), (a, 1, b), (b, 0, a), (b, 1, c)] * 5:
        table.record(*np.array(step)[:, None], planned=np.array([True]))
    return table, a, b, c


def test_the_plan_leads_to_what_was_never_tried_and_forgets_a_lucky_way_there():
    table, a, b, _ = path_table()
    table.plan(seeks_prize=False)
    assert table.action_values(np.array([a, b])).argmax(1).tolist() == [1, 1]
    for planned, least, most in [(False, 18, 21), (True, 0, 10)]:
        for _ in range(13):
            table.record(*np.array([b, 1, a])[:, None], planned=np.array([planned]))
        table.plan(seeks_prize=False)
        assert least < table.values[b] < most


def test_a_rare_reward_comes_before_novelty_only_while_it_is_sought():
    table, a, b, _ = path_table()
    table.record(*np.array([b, 0, PRIZE])[:, None], planned=np.array([False]))
    for seeks, action in [(True, 0), (False, 1)]:
        for _ in range(5):
            table.plan(seeks_prize=seeks)
        assert table.action_values(np.array([a, b])).argmax(1).tolist() == [1, action]


@pytest.mark.parametrize(("means", "stalls"), [([1, 2, 3, 4], False), ([1, 2, 2.1, 1.9], True)])
def test_a_stall_is_two_periods_without_a_gain_beyond_the_noise(means, stalls):
    watch = Stalls(began=0)
    for period, mean in enumerate(means, 1):
        watch.returns = [mean - 1, mean + 1] * 10
        assert (watch.end_period(5000 * period - 1), watch.end_period(5000 * period)) == (
            False,
            True,
        )
    assert watch.is_stalled == stalls


def play(scout, observe, steps, *, start=0, length=10):
    """Unpaid episodes. The share of steps that the scout led, and its last scores."""
    rng, envs, led = np.random.default_rng(start), np.arange(ENVS), []
    everyone = np.ones((ENVS, 2), bool)
    for t in range(start, start + steps):
        if t % length == 0:
            scout.begin(envs)
        view = View(observe(rng), None, np.ones((ENVS, 2, 3), bool), everyone, ~everyone)
        scores = scout.scores(envs, view, Progress(t * ENVS), rng)
        led.append(scout.leads.mean())
        played = {"actions": rng.integers(3, size=(ENVS, 2)), "acted": everyone}
        ended = np.full(ENVS, t % length == length - 1)
        scout.observe(envs, view, **played, rewards=np.zeros((ENVS, 2)), ended=ended)
    return np.mean(led), scores


def cells(rng):
    return rng.integers(300, size=(ENVS, 2, 1)).astype(np.float32)


def test_scouts_wait_for_a_stall_and_can_be_saved():
    explorer = make_explorer(ExplorationOptions(explorer="count_based"))
    scout = explorer.scout(DIMS, ENVS)
    assert play(scout, cells, 300)[0] == 0
    assert play(scout, cells, 100, start=300)[0] == pytest.approx(0.5, abs=0.1)

    again = explorer.scout(DIMS, ENVS)
    again.set_state(copy.deepcopy(scout.get_state()))
    np.testing.assert_equal(*(play(one, cells, 25, start=400) for one in (scout, again)))


def test_where_nothing_recurs_scouts_hold_their_actions_and_soon_give_up():
    def noise(rng):
        return rng.random((ENVS, 2, 1))

    scout = make_explorer(ExplorationOptions(explorer="count_based")).scout(DIMS, ENVS)
    play(scout, noise, 300)
    share, before = play(scout, noise, 105, start=300)
    after = play(scout, noise, 1, start=405)[1]
    assert (share > 0.4, (before == after).mean() > 0.5) == (True, True)
    play(scout, noise, 104, start=406)
    assert play(scout, noise, 300, start=510)[0] == 0


def test_an_episode_that_never_ends_is_scouted_too():
    scout = make_explorer(ExplorationOptions(explorer="count_based")).scout(DIMS, ENVS)
    assert play(scout, cells, 2500, length=10**9)[0] > 0.05
