"""How many copies of an env are made, with which indices, and that all are closed."""

import gc
import random
import subprocess
import sys
import time

import numpy as np
import pytest
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from toys import Cue, Toy, box, greedy_return, make_runner, quick, train

from rllib_vdn_qmix import EnvError, VDNConfig, check_env, evaluate


class Counted(Cue):
    made: list

    def __init__(self, config):
        super().__init__(config)
        self.place, self.closed, self.steps = (config.worker_index, config.vector_index), 0, 0
        self.made.append(self)

    def pay(self, actions):
        self.steps += 1
        return super().pay(actions)

    def close(self):
        self.closed += 1


@pytest.fixture
def made():
    Counted.made = []
    return Counted.made


class Slow(Counted):
    def __init__(self, config):
        super().__init__(config)
        time.sleep(0.26)


class Large(Counted):
    def __init__(self, config):
        super().__init__(config)
        self.world = np.ones(self.mebibytes * 2**20, np.uint8)


class Launching(Counted):
    """As StarCraft is, its process is launched at the first reset."""

    process = None

    def begin(self):
        super().begin()
        self.process = self.process or subprocess.Popen([sys.executable, "-c", "input()"], stdin=-1)

    def close(self):
        super().close()
        self.process.communicate(b"\n")


@pytest.mark.parametrize(
    ("env", "settings", "count", "reason"),
    [
        (Counted, {}, 25, ""),
        (Slow, {}, 4, "over 0.25 s to start"),
        (Large, {"mebibytes": 60}, 4, "over 32 MiB"),
        pytest.param(Large, {"mebibytes": 300}, 2, "over 256 MiB", marks=pytest.mark.slow),
        (Launching, {}, 1, "a process of its own"),
    ],
)
def test_the_number_of_copies_follows_their_cost_and_is_told(made, env, settings, count, reason):
    algorithm = quick(VDNConfig, env, settings).build_algo()
    assert len(made) == count == algorithm.config.num_envs_per_env_runner
    notices = algorithm.train()["notices"]
    algorithm.stop()
    assert (reason in notices, bool(notices)) == (True, bool(reason))
    assert all(copy.steps and copy.closed == 1 for copy in made)


def test_a_restored_run_plays_as_many_copies_as_it_chose(made, build, tmp_path):
    path = build(quick(VDNConfig, Large, {"mebibytes": 60})).save_to_path(tmp_path)
    light = build(quick(VDNConfig, Large, {"mebibytes": 0}))
    assert light.env_runner.num_envs == 25
    light.restore_from_path(path)
    assert light.env_runner.num_envs == 4
    assert Algorithm.from_checkpoint(path, env_config={"mebibytes": 0}).env_runner.num_envs == 4


def test_evaluation_has_indices_of_its_own_and_no_more_copies_than_episodes(made, build, tmp_path):
    algorithm = build(quick(VDNConfig, Counted, evaluation_interval=1, evaluation_duration=3))
    algorithm.train()
    assert len({copy.place for copy in made}) == len(made) == 25 + 3
    path = algorithm.save_to_path(tmp_path)
    made.clear()
    evaluate(path, episodes=2)
    check_env(Counted)
    assert len(made) == 2 + 4
    assert all(copy.steps and copy.closed == 1 for copy in made)


def test_remote_runners_of_training_and_evaluation_have_different_indices():
    config = quick(VDNConfig, Toy, num_env_runners=2, evaluation_num_env_runners=2)
    sides = config, config.get_evaluation_config_object()
    contexts = [s.env_context(worker_index=i, vector_index=0) for s in sides for i in range(3)]
    assert [context.worker_index for context in contexts] == list(range(6))


class FailsLate(Counted):
    def __init__(self, config):
        if config.vector_index == 6:
            raise OSError("no licence left")
        super().__init__(config)

    def close(self):
        super().close()
        raise OSError("it closes badly too")


@pytest.mark.parametrize(
    ("env", "options", "error"),
    [
        (FailsLate, {}, "no licence left"),
        (Counted, {"teams": {"team": ["nobody"]}}, "Team 'team' lists"),
        (Counted, {"env_config": {"seen": box(2)}}, None),
        (
            Counted,
            {"evaluation_interval": 1, "evaluation_config": {"env_config": {"ids": "xy"}}},
            "same agents",
        ),
    ],
)
def test_a_failed_build_closes_every_copy(made, env, options, error):
    config = quick(VDNConfig, env).update_from_dict(options)
    with pytest.raises((OSError, ValueError), match=error):
        config.build_algo().train() if error else check_env(config)
    assert {copy.closed for copy in made} == {1}


def test_copies_that_nobody_stops_are_closed_but_an_env_of_the_callers_is_not(made):
    make_runner(quick(VDNConfig, Counted)).play(num_episodes=1)
    gc.collect()
    assert {copy.closed for copy in made} == {1}
    check_env(made[0])
    gc.collect()
    assert made[0].closed == 1


class Shared(Cue):
    """Its targets and its clock live in the class."""

    world = {}

    targets = property(
        lambda self: self.world["targets"], lambda self, new: self.world.update(targets=new)
    )
    t = property(lambda self: self.world["t"], lambda self, new: self.world.update(t=new))


class OnlyClock(Toy):
    """Nothing shows that it shares its clock until the episode ends. It ignores its seed."""

    length, world, t = 9, {}, Shared.t

    def observe(self, agent):
        return np.random.default_rng().random(1, np.float32)


class OneBuffer(Cue):
    buffers = {agent: np.zeros(3, np.float32) for agent in Cue.ids}

    def observe(self, agent):
        self.buffers[agent][:] = super().observe(agent)
        return self.buffers[agent]


class Locked(Cue):
    is_taken = False

    def __init__(self, config):
        if Locked.is_taken:
            raise OSError("port 8813 is in use")
        super().__init__(config)
        Locked.is_taken = True

    def close(self):
        Locked.is_taken = False


@pytest.mark.parametrize("env", [Shared, OnlyClock, OneBuffer, Locked])
def test_check_env_finds_copies_that_share_state(env):
    report = check_env(env, steps=20)
    assert report.plan.copies.is_exclusive
    assert "in each runner: 1, as " in str(report)
    with pytest.raises((EnvError, OSError), match=r"of \w+ share state.*'auto'|8813"):
        make_runner(quick(VDNConfig, env, num_envs_per_env_runner=3))


class GlobalChance(Toy):
    length = 5

    def reset(self, *, seed=None, options=None):
        random.seed(seed)
        return super().reset(seed=seed)

    def observe(self, agent):
        return np.float32([random.random() + np.random.rand()])


class OwnChance(Toy):
    seen, length = box(40), 5

    def observe(self, agent):
        return np.random.default_rng().integers(2, size=40).astype(np.float32)


class Cycling(Toy):
    resets = 0

    def begin(self):
        self.resets += 1

    def observe(self, agent):
        return np.float32([self.resets % 2])


@pytest.mark.parametrize("env", [GlobalChance, OwnChance, Cycling])
def test_chance_is_not_taken_for_shared_state(env):
    assert make_runner(quick(VDNConfig, env)).num_envs == 25


@pytest.mark.slow
def test_an_env_that_shares_state_is_learnt_and_evaluated_in_another_process(with_ray):
    config = quick(VDNConfig, Shared, gamma=0.5, evaluation_interval=1)
    result = (
        tune.run("VDN", config=config, stop={"training_iteration": 3}, verbose=0)
        .trials[0]
        .last_result
    )
    assert result["evaluation"]["env_runners"]["episode_return_mean"] == 4
    assert result["env_runners"]["episode_len_mean"] == 4


@pytest.mark.slow
def test_with_one_copy_by_choice_evaluation_finds_out_for_itself(build):
    for env, remote in (Shared, 1), (Cue, 0):
        algorithm = build(quick(VDNConfig, env, gamma=0.5, num_envs_per_env_runner=1))
        train(algorithm, 2000)
        assert greedy_return(algorithm) == 4
        assert algorithm.eval_env_runner_group.num_remote_env_runners() == remote
