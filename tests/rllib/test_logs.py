"""Writing logs, reading them, and learning from them."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from controls import MIXED, Cues
from gymnasium import spaces
from ray.rllib.algorithms.algorithm import Algorithm
from toys import Cue, Toy, greedy_return, make_runner, quick, train

from rllib_vdn_qmix import (
    IndependentQConfig,
    LogError,
    QMIXConfig,
    VDNConfig,
    WQMIXConfig,
    evaluate,
    record,
)
from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.training.logs import files
from rllib_vdn_qmix.training.logs.episodes import logged_sequences

TEAM = "default_policy"


class Turns(Cue):
    length, truncates = 6, True

    def acting(self):
        return [self.ids[self.t % 2]]

    def pay(self, actions):
        return super().pay(actions) | {self.ids[0]: 0.25 * self.t}


class Comings(Cue):
    """An agent joins late, another waits now and then, and there are masks and a state."""

    ids, length = ("a", "b", "c"), 7

    def acting(self):
        return ["a", *["b"] * (self.t % 3 != 1), *["c"] * (self.t > 1)]

    def info(self, agent):
        return {"action_mask": np.arange(3) != self.t % 4}

    def state(self):
        return np.float32([self.t, self.targets["a"]])


def follow(observations, infos):
    return {agent: seen.argmax() for agent, seen in observations.items()}


def read(config, path):
    runner = make_runner(config.copy().offline_data(input_=str(path)))
    models = {TEAM: runner.module[TEAM].model}
    found = logged_sequences(files.LogFiles(path), runner.plan, runner.settings, models)
    return Sequences.join([by_team[TEAM] for by_team in found])


def by_content(played):
    """What a learner reads of each sequence, in an order that does not depend on the given one."""
    found = []
    for one in map(played.take, np.arange(len(played))[:, None]):
        there = one.present[..., *[None] * (one.action_mask.ndim - 2)]
        state = one.state * one.present.any(1, keepdims=True)
        parts = (
            one.observations,
            state,
            one.action_mask & there,
            one.present,
            one.actions,
            one.rewards,
        )
        found.append([np.round(np.float64(part), 5).tolist() for part in parts])
    return sorted(found)


@pytest.mark.parametrize(
    ("config_class", "env", "options"),
    [
        (QMIXConfig, Comings, {}),
        (IndependentQConfig, Turns, {}),
        (QMIXConfig, Turns, {}),
        (VDNConfig, Cues, {"moves": MIXED, "length": 3, "truncates": True}),
        (QMIXConfig, "mpe/simple_spread-v4", {"max_cycles": 4}),
        (
            QMIXConfig,
            "vdn_qmix/predator_prey-v0",
            {"size": 3, "num_predators": 4, "num_prey": 2, "max_cycles": 9},
        ),
        (QMIXConfig, "Foraging-5x5-2p-1f-v3", {}),
    ],
)
def test_shuffled_logs_in_several_files_give_what_training_would_have_stored(
    config_class, env, options, tmp_path, monkeypatch
):
    config = quick(config_class, env, options, max_seq_len=100)
    runner = make_runner(config)
    runner.config.in_evaluation = True
    runner.reseed(0)
    played = runner.play(num_episodes=12, random_actions=True).sequences[TEAM]
    record("random", tmp_path / "all.parquet", env, options, episodes=12)
    table = pq.read_table(tmp_path / "all.parquet")
    (folder := tmp_path / "parts").mkdir()
    (folder / "notes.txt").write_text("Not a log.")
    for name, rows in enumerate(
        np.array_split(np.random.default_rng(0).permutation(len(table)), 3)
    ):
        pq.write_table(table.take(rows), folder / f"{name}.parquet")
    monkeypatch.setattr(files, "CHUNK_BYTES", table.nbytes // 3)
    assert by_content(read(config, folder)) == by_content(played)


def rows_by_hand(episodes=2, steps=3):
    return [
        {"episode": f"day {episode}", "step": step, "agent": agent, "observation": [0, 1, 0]}
        | {"action": 1.0, "reward": 1, "terminated": False, "truncated": int(step == steps)}
        | {"action_mask": [0, 1, 1]}
        for episode in range(episodes)
        for step in range(1, steps + 1)
        for agent in "ab"
    ]


def test_logs_as_pandas_writes_them_are_read(tmp_path):
    frame = pa.Table.from_pylist(rows_by_hand()).to_pandas()
    frame.astype({"agent": "category", "episode": "category"})[::-1].to_parquet(tmp_path / "2026")
    found = read(quick(VDNConfig, Cue), tmp_path / "2026")
    assert (found.lengths.tolist(), found.rewards.sum(), found.timed_out.sum()) == ([3, 3], 12, 2)
    assert (found.advice[found.is_step] == 1).all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows.pop(8), "day 1, step 2: there is a gap: an agent has no row"),
        (lambda rows: [rows.pop(8), rows.pop(8)], "day 1, step 2: there is a gap: no agent"),
        (lambda rows: [rows.pop(6), rows.pop(6)], "day 1, step 1: there is a gap: no agent"),
        (lambda rows: rows.pop(), "day 1, step 3: there is a gap: an agent has no more rows"),
        (lambda rows: rows.append(rows[8]), "day 1, step 2: an agent has a duplicate"),
        (lambda rows: rows[8].update(action=3), "day 1, step 2: agent 'a': its action is illegal"),
        (lambda rows: rows[8].update(action=0), "day 1, step 2: .* illegal under its action_mask"),
        (
            lambda rows: rows[8].update(observation=[1]),
            "day 1, step 2: .*1 numbers, and must have 3",
        ),
        (lambda rows: rows[8].update(action_mask=[1]), "day 1, step 2: .*action_mask has 1"),
        (lambda rows: rows[8].update(reward=None), "day 1, step 2: .*reward is missing"),
        (lambda rows: rows[8].update(agent="z"), "day 1, step 2: agent 'z': the agents are"),
        (lambda rows: rows[8].update(terminated=True), "day 1, step 3: an agent goes on after"),
        (
            lambda rows: [row.update(Reward=row.pop("reward")) for row in rows],
            "Did you mean 'Reward'",
        ),
    ],
)
def test_faulty_logs_are_refused_by_file_episode_and_step(tmp_path, damage, message):
    damage(rows := rows_by_hand())
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "logs.parquet")
    with pytest.raises(LogError, match=f"logs.parquet.*{message}"):
        read(quick(VDNConfig, Cue), tmp_path)


def test_a_missing_or_torn_file_is_named(tmp_path):
    with pytest.raises(LogError, match="no logs at"):
        quick(VDNConfig, Cue, input_=str(tmp_path)).validate()
    record("random", tmp_path / "a.parquet", Cue, episodes=2)
    with pytest.raises(FileExistsError):
        record("random", tmp_path / "a.parquet", Cue)
    (tmp_path / "b.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    with pytest.raises(LogError, match=r"b\.parquet cannot be read as Parquet"):
        quick(VDNConfig, Cue, input_=str(tmp_path)).validate()


def test_episodes_that_are_cut_short_or_added_later_stay_whole(tmp_path):
    for seed in range(2):
        record(follow, tmp_path, Cue, {"length": 99}, episodes=3, max_steps=5, seed=seed)
    found = read(quick(VDNConfig, Cue), tmp_path)
    assert (found.lengths.tolist(), found.timed_out.sum()) == ([5] * 6, 6)


def test_a_team_learns_from_logs_alone_that_outgrow_replay_and_outlives_them(build, tmp_path):
    record(follow, logs := tmp_path / "logs", Cue, episodes=200)
    config = quick(WQMIXConfig, None, replay_capacity_steps=300).offline_data(input_=str(logs))
    with pytest.raises(ValueError, match="observation_space"):
        config.copy().validate()
    config.environment(
        observation_space=Cue.seen, action_space=spaces.Dict(a=Cue.moves, b=Cue.moves)
    )
    algorithm = build(config.evaluation(evaluation_config={"env": Cue}))
    result = train(algorithm, 1000)
    assert result["replay"][TEAM]["num_env_steps_stored"] <= 300
    assert algorithm.experience.replays[TEAM].dropped > 300
    assert greedy_return(algorithm) == 4
    path = algorithm.save_to_path(tmp_path / "saved")
    assert Algorithm.from_checkpoint(path).train()["learners"][TEAM]["conservative_loss"] < 0.01
    shutil.rmtree(logs)
    assert evaluate(path).mean == greedy_return(Algorithm.from_checkpoint(path)) == 4


def test_only_conservatism_keeps_a_team_from_what_the_logs_never_tried(build, tmp_path):
    toy = {"pay": lambda actions: {agent: -1.0 - 9 * (a != 1) for agent, a in actions.items()}}
    record(lambda seen, _: dict.fromkeys(seen, 1), tmp_path, Toy, toy)
    for options, expected in [({}, -2), ({"conservatism": 0}, -20)]:
        config = quick(VDNConfig, None, input_=str(tmp_path), scale_rewards=False, **options)
        algorithm = build(config.environment(observation_space=Toy.seen, action_space=Toy.moves))
        algorithm.train()
        assert evaluate(algorithm, Toy, toy, episodes=1).mean == expected


def test_logs_without_a_state_are_a_warm_start_in_an_env_with_one(build, tmp_path):
    class Stated(Cue):
        def state(self):
            return np.zeros(2)

    record(follow, tmp_path, Cue, episodes=300)
    algorithm = build(
        quick(QMIXConfig, Stated, input_=str(tmp_path), min_sample_timesteps_per_iteration=25)
    )
    assert algorithm.train()["timesteps_total"] == 25
    assert greedy_return(algorithm) == 4


def test_agents_keep_their_roles_in_an_env_that_lists_them_in_another_order(build, tmp_path):
    toy = {"ids": ("z", "a"), "pay": lambda actions: {"z": actions == {"z": 0, "a": 2}}}
    record(lambda *_: {"z": 0, "a": 2}, tmp_path / "logs", Toy, toy)
    config = quick(VDNConfig, None, input_=str(tmp_path / "logs"))
    config.evaluation(evaluation_config={"env": Toy, "env_config": toy})
    algorithm = build(config.environment(observation_space=Toy.seen, action_space=Toy.moves))
    algorithm.train()
    assert (
        greedy_return(algorithm) == evaluate(algorithm.save_to_path(tmp_path / "saved")).mean == 1
    )


def test_a_reward_for_an_agent_that_has_no_row_still_counts(tmp_path):
    found = record("random", tmp_path, Comings, {"pay": lambda _: {"c": 1.0}}, episodes=2)
    assert read(quick(QMIXConfig, Comings), tmp_path).rewards.sum() == 2 * found.mean == 14
