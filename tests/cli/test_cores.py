"""The command `train` as a process of its own, with the Ray that it starts."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

import psutil
import pytest
from toys import assert_same_weights

from rllib_vdn_qmix import TeamPolicy


def train(folder, *flags):
    """The config and the weights of seed 0, and every process that the command started."""
    command = [Path(sys.executable).with_name("rllib-vdn-qmix"), "train", "VDN", "toys.Cue"]
    family = set()
    with psutil.Popen(
        [*command, "--steps=20000", "--episodes=0", f"--out={folder}", *flags]
    ) as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family |= set(run.children(recursive=True))
            time.sleep(0.2)
    assert run.returncode == 0
    (trial,) = folder.glob("*/seed_0")
    weights = TeamPolicy.from_checkpoint(max(trial.glob("checkpoint_*"))).get_weights()
    return json.loads((trial / "params.json").read_text()), {"team": weights}, family


@pytest.mark.slow
@pytest.mark.skipif(os.cpu_count() < 2, reason="There is one core.")
def test_a_seed_takes_a_spare_core_which_changes_no_weight_and_no_process_is_left(tmp_path):
    config, weights, family = train(tmp_path / "two")
    assert (config["overlap_sampling"], config["num_cpus_for_main_process"]) == (True, 2)
    left = psutil.wait_procs(family, timeout=3)[1]
    assert not [process for process in left if process.status() != psutil.STATUS_ZOMBIE]
    assert_same_weights(weights, train(tmp_path / "one", "--set=num_cpus_for_main_process=1")[1])
