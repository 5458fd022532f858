"""The commands that score, compare and record, and what train and sweep say at their ends."""

import json
import shutil
from pathlib import Path

import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_vdn_qmix import Mixer, Team
from rllib_vdn_qmix.cli import results


def follow(observations, infos):
    return {agent: seen.argmax() for agent, seen in observations.items()}


class Halved(Mixer):
    uses_state = False

    def forward(self, inputs):
        return inputs.values.sum(1) / 2


class Marks(RLlibCallback):
    def on_train_result(self, *, result, **_):
        result["mark"] = 7


@pytest.mark.slow
def test_a_rule_is_scored_recorded_learnt_from_and_compared(with_ray, run):
    assert "return 4 " in run("evaluate test_judging.follow --env toys.Cue")
    assert "no env to play in" in run("evaluate random")
    run("record test_judging.follow logs --env toys.Cue")
    logs = Path("logs").resolve()
    printed = run(
        f"train VDN toys.Cue --steps 1000 --name a -s input={logs} -s mixer=test_judging.Halved "
        "-s callbacks=test_judging:Marks"
    )
    assert "Greedy return 4 " in printed
    assert "It is better than random play, at 1." in printed
    assert results.read_results(Path("results/a/seed_0/result.json"))[0]["mark"] == 7
    assert type(Team.from_checkpoint("results/a").model.online.mixer).__name__ == "Halved"
    assert Path("results/a/seed_0/best/checkpoint.json").exists()
    found = json.loads(
        run("compare random team=results/a test_judging.follow --json --table t.csv")
    )
    assert found["team"]["difference"] == found["test_judging.follow"]["difference"] > 2
    assert Path("t.csv").read_text().count("better") == 2

    printed = run("train VDN toys.Cue --steps 1000 -s lr=0 -s demonstrations=test_judging.follow")
    assert "than random play, at 1." in printed.partition("Warning: it is ")[2]
    assert "Warning: it is worse than the demonstrations, at 4." in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train QMIX toys.Cue -s mixer=toys.Nothing", "mixer: 'toys.Nothing' cannot be imported"),
        ("train QMIX toys.Cue -s demonstrations=toys.nothing", "cannot be imported"),
        ("train QMIX toys.Cue -s input=nowhere", "no logs at nowhere"),
        ("train QMIX toys.Cue -s conservatism=1", "no effect without demonstrations or logs"),
        ("sweep QMIX toys.Cue --resume", "no run to resume"),
        ("compare random random --env toys.Cue", "the same name"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(run, line, message):
    assert message in run(line)
    assert not Path("results").exists()


@pytest.mark.slow
def test_a_sweep_resumes_and_its_folder_means_its_winner(with_ray, run):
    Path("space.yaml").write_text("lr: [0, 5e-3]")
    line = "sweep VDN toys.Cue --space space.yaml --steps 2400 --name s -s epsilon=0.5 --trials"
    run(line, 3)
    logs = {path: path.read_text() for path in Path("results/s").glob("trial_[01]/result.json")}
    for checkpoint in Path("results/s/trial_2").glob("checkpoint_*"):
        shutil.rmtree(checkpoint)
    assert "Greedy return 4 " in run(line, 4, "--resume")
    assert run.console.count("is finished") == 2
    assert "trial_2 has no whole checkpoint" in run.console
    assert {path: path.read_text() for path in logs} == logs
    assert "Greedy return 4 " in run("evaluate results/s")
    Path("space.yaml").write_text("lr: [0, 1]")
    assert "has lr=" in run(line, 4, "--resume")


@pytest.mark.slow
def test_trackers_are_switched_on_from_a_file(with_ray, run, monkeypatch):
    import mlflow

    here = Path.cwd()
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    Path("a.yaml").write_text(
        "a: {run: VDN, env: toys.Cue, stop: {training_iteration: 2}, loggers: {"
        f"mlflow: {{tracking_uri: '{here.as_uri()}/ml', experiment_name: team}}, "
        f"wandb: {{project: team, mode: offline, dir: '{here}'}}}}}}"
    )
    assert "Greedy return" in run("train a.yaml")
    (logged,) = mlflow.search_runs(experiment_names=["team"], output_format="list")
    assert logged.data.metrics["timesteps_total"] == 2000
    (store,) = here.glob("wandb/offline-run-*/*.wandb")
    assert b"episode_return_mean" in store.read_bytes()
