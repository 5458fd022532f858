"""Remote runners and learners. Each costs seconds to start, so a test asks several things of it."""

import os
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from ray.cluster_utils import Cluster
from ray.rllib.connectors.env_to_module import MeanStdFilter
from toys import Cue, Toy, box, greedy_return, make_runner, quick, train

from rllib_vdn_qmix import EnvError, QMIXConfig, VDNConfig, WQMIXConfig
from rllib_vdn_qmix.core.data.batch import Batch

TEAM = "default_policy"


class Fragile(Cue):
    """Kills its process, or raises, in mid-episode once a file of that name exists."""

    folder = ""

    def pay(self, actions):
        if self.t == 2 and (flag := Path(self.folder, "die")).exists():
            flag.unlink()
            os._exit(1)
        if self.t == 2 and Path(self.folder, "raise").exists():
            raise ConnectionError("the simulator hung up")
        return super().pay(actions)


def pace(result):
    updates = result["learners"]["__all_modules__"]["num_grad_updates_lifetime"]
    return result["num_env_steps_sampled_lifetime"], updates, result["env_runners"]["epsilon"]


@pytest.mark.slow
def test_remote_runners_keep_the_pace_of_one_and_differ_from_each_other(build):
    config = quick(QMIXConfig, Toy, epsilon=[[0, 1], [4000, 0]], num_envs_per_env_runner=2)
    local = build(config)
    remote = build(config.env_runners(num_env_runners=2, overlap_sampling=True))
    for _ in range(2):
        results = local.train(), remote.train()
        assert pace(results[0]) == pace(results[1])
    # At epsilon 0.5, two thirds of all actions are the best one.
    assert [r["env_runners"]["episode_return_mean"] for r in results] == pytest.approx(
        [2 / 3] * 2, abs=0.12
    )
    assert greedy_return(local) == greedy_return(remote) == 1
    seeds = remote.env_runner_group.foreach_env_runner(
        lambda r: r.sampler._seeds, local_env_runner=False
    )
    assert len(set(np.ravel(seeds))) == 4


def test_eight_runners_explore_as_one_does():
    config = quick(VDNConfig, Toy, epsilon=[[0, 1], [1600, 0]], num_envs_per_env_runner=8)
    shares = []
    for runners in (1, 8):
        actions = []
        for index in range(runners):
            runner = make_runner(config)
            runner.reseed(index)
            stored = runner.collect(steps=1600 // runners, runners=runners)[0].sequences[TEAM]
            actions.append(stored.actions[stored.is_step, 0])
        shares.append(np.bincount(np.concatenate(actions)).max() / 1600)
    assert shares == pytest.approx([2 / 3] * 2, abs=0.04)


@pytest.mark.slow
def test_training_survives_a_killed_runner_but_not_an_env_that_always_fails(build, tmp_path):
    recreated = []
    config = quick(VDNConfig, Fragile, {"folder": str(tmp_path)}, gamma=0.5, num_env_runners=1)
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True))
    config.callbacks(
        on_env_runners_recreated=lambda env_runner_indices, **_: recreated.extend(
            env_runner_indices
        )
    )
    algorithm = build(config)
    algorithm.train()
    (tmp_path / "die").touch()
    result = algorithm.train()
    assert (pace(result)[0], recreated) == (2000, [1])
    replay = algorithm.experience.replays[TEAM]
    assert set(replay.take(np.arange(len(replay))).lengths) == {4}
    assert greedy_return(algorithm) == 4
    filters = algorithm.get_policy().connectors.get_state()[0]
    np.testing.assert_allclose(
        algorithm.get_policy().connectors.pipeline.connectors[0]._filters["a"].running_stats.mean,
        1 / 3,
        atol=0.05,
    )
    assert filters.keys() == {"a", "b"}

    (tmp_path / "raise").touch()
    with pytest.raises(RuntimeError, match=r"(?s)in pay.*ConnectionError: the simulator hung up"):
        algorithm.train()


def test_a_remote_runners_refusal_reaches_the_driver(build):
    with pytest.raises(EnvError, match="have no bounds"):
        build(quick(VDNConfig, Cue, {"moves": box(1)}, num_env_runners=1))


def test_remote_evaluation_in_parallel_uses_fresh_weights_and_every_episode(build):
    config = quick(VDNConfig, Cue, gamma=0.5).evaluation(
        evaluation_interval=1, evaluation_num_env_runners=1, evaluation_parallel_to_training=True
    )
    algorithm = build(config)
    first, *_, last = [algorithm.train()["evaluation"]["env_runners"] for _ in range(3)]
    assert (last["num_episodes"], last["episode_return_mean"]) == (24, 4)
    assert first["episode_return_mean"] < 4


def gradients(learner, batch):
    weights = np.arange(1, len(batch) + 1, dtype=np.float32)
    measured = learner.trainer.teams[TEAM].gradient.compute(Batch(batch, weights))
    found = [p.grad.flatten() for p in learner.module[TEAM].parameters() if p.requires_grad]
    return [measured.results["total_loss"].item(), *measured.errors.tolist()], torch.cat(
        found
    ).numpy()


@pytest.mark.slow
def test_two_learners_find_the_gradient_of_one(build):
    config = quick(
        WQMIXConfig,
        "vdn_qmix/predator_prey-v0",
        {"size": 3, "num_predators": 4, "num_prey": 2, "max_cycles": 70},
        seed=None,
        replay_sampler="prioritized",
        alpha=0.1,
        max_seq_len=16,
    )
    one, two = build(config), build(config.learners(num_learners=2))
    two.train()
    one.set_weights(two.get_weights())
    replay = two.experience.replays[TEAM]
    shortest_first = np.argsort(replay.take(np.arange(len(replay))).lengths)
    for chosen in ([0, -1, 1, -2, 2], [0]):
        batch = replay.take(shortest_first[chosen])
        assert len(batch) == 1 or batch.lengths[0] < batch.lengths[1]
        (loss, wanted), *found = [
            result.get()
            for each in (one, two)
            for result in each.learner_group.foreach_learner(_ask(batch))
        ]
        assert len(found) == 2
        for their_loss, theirs in found:
            assert their_loss == pytest.approx(loss, rel=1e-5)
            assert np.linalg.norm(theirs - wanted) <= 1e-5 * np.linalg.norm(wanted)


def _ask(batch):
    return lambda learner: gradients(learner, batch)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_learner_trains_cpu_runners(build):
    algorithm = build(quick(WQMIXConfig, Cue, gamma=0.5).learners(num_gpus_per_learner=1))
    train(algorithm, 2000)
    assert (algorithm.learner_group._learner.device.type, greedy_return(algorithm)) == ("cuda", 4)


@pytest.mark.slow
def test_training_goes_on_when_a_node_is_lost():
    ray.shutdown()
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False}
    )
    try:
        second = cluster.add_node(num_cpus=1)
        ray.init(address=cluster.address)
        algorithm = quick(QMIXConfig, Cue, gamma=0.5, num_env_runners=2).build_algo()
        nodes = algorithm.env_runner_group.foreach_env_runner(
            lambda _: ray.get_runtime_context().get_node_id(), local_env_runner=False
        )
        assert len(set(nodes)) == 2
        algorithm.train()
        cluster.remove_node(second, allow_graceful=False)
        result = train(algorithm, 3000)
        assert (pace(result)[0], result["fault_tolerance"]["num_healthy_workers"]) == (3000, 1)
        assert greedy_return(algorithm) == 4
    finally:
        ray.shutdown()
        cluster.shutdown()
