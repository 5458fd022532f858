"""Signals, kills, envs that fail, a second writer and a full disk lose nothing."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rllib_vdn_qmix.checkpoint.results import checkpoints_in, newest_whole
from rllib_vdn_qmix.cli import folders

COMMAND = Path(sys.executable).with_name("rllib-vdn-qmix")
TRIAL = Path("results/a/seed_0")


def steps_logged():
    lines = (TRIAL / "result.json").read_text().splitlines()
    return [json.loads(line)["timesteps_total"] for line in lines]


@pytest.mark.slow
def test_a_signal_to_every_process_saves_first(run):
    line = [COMMAND, "train", "VDN", "toys.Cue", "--name", "a"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(line, start_new_session=True, **pipes) as command:
        assert "1,000 steps" in command.stdout.readline()
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGTERM):
            os.killpg(command.pid, number)
        assert "Saved in results/a" in command.stdout.read()
    assert command.returncode == 128 + signal.SIGHUP
    saved = json.loads((newest_whole(checkpoints_in(TRIAL)) / "checkpoint.json").read_text())
    assert b"cloudpickle" not in next(TRIAL.glob("*/class_and_ctor_args.pkl")).read_bytes()
    assert saved["content"]["state"]["experience"]["env_steps"] == steps_logged()[-1]


@pytest.mark.slow
def test_a_run_outlives_its_env_and_its_checkpoints(with_ray, run, tmp_path):
    line = f"train VDN toys.Doomed --name a -s env_config.flag={tmp_path / 'mended'} --episodes 20"
    error = run(line, "--steps", 9000)
    assert "seed_0 failed: ConnectionError: the simulator hung up\nwhile loading the map\n" in error
    assert "It is saved in" in error
    assert "was restarted (16 so far): ConnectionError: the simulator hung up" in run.console
    assert steps_logged() == [1000, 2000]
    first_error = (TRIAL / "error.txt").read_text()

    Path("mended").touch()
    assert "Greedy return 4 " in run(line, "--steps", 3000, "--resume", "--episodes", 20)
    assert "seed_0 goes on from step 2,000, in checkpoint_000000" in run.console
    assert (TRIAL / "error.txt.1").read_text() == first_error
    assert "Greedy return 4 " in run(line, "--steps", 3000, "--resume")
    assert "seed_0 is finished, at step 3,000" in run.console

    # The newest checkpoint is truncated, and a later one was being copied, as was a result.
    shutil.rmtree(TRIAL / "best")
    next((TRIAL / "checkpoint_000001").glob("*.npz")).write_bytes(b"PK")
    (TRIAL / "checkpoint_000002").mkdir()
    with (TRIAL / "result.json").open("a") as file:
        file.write('{"timesteps_to')
    for command in ("evaluate results/a", f"{line} --steps 3000 --resume"):
        assert "Greedy return" in run(command)
        assert "checkpoint_000002, checkpoint_000001: incomplete or damaged" in run.console
    assert newest_whole(checkpoints_in(TRIAL)).name == "checkpoint_000003"

    for file in TRIAL.glob("*/checkpoint.json"):
        file.unlink()
    assert "Greedy return" in run(line, "--steps", 1000, "--resume")
    assert "starts from step 0" in run.console
    assert steps_logged() == [1000, 2000, 3000, 3000, 1000]


def test_a_folder_has_one_writer(with_ray, run):
    with ThreadPoolExecutor(8) as pool:
        made = set(pool.map(lambda _: folders.new_run(Path("results"), "a").name, range(8)))
    assert made == {"a", *(f"a.{number}" for number in range(2, 9))}
    Path("results/a.8/experiment.yaml").write_text("{run: VDN, env: toys.Cue, config: {seed: 0}}")
    with folders.sole_writer(Path("results/a.8")):
        assert "Another command is training in" in run("train VDN toys.Cue --name a --resume")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.slow
def test_a_full_disk_is_named_and_what_was_written_stays(with_ray, run):
    run("train VDN toys.Cue --name a --steps 1000 --episodes 0")
    (TRIAL / "progress.csv").unlink()
    (TRIAL / "progress.csv").symlink_to("/dev/full")
    assert "The disk is full" in run("train VDN toys.Cue --name a --steps 3000 --resume")
    assert steps_logged()[0] == 1000
    assert "Greedy return" in run("evaluate results/a")
