"""The manual's code does what its pages say, and its tables agree with the source."""

import ast
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import typer

import rllib_vdn_qmix
from rllib_vdn_qmix import QMIXConfig
from rllib_vdn_qmix.checkpoint.migration import VERSION
from rllib_vdn_qmix.cli import experiments
from rllib_vdn_qmix.cli.app import app
from rllib_vdn_qmix.rllib.variants import VARIANTS
from rllib_vdn_qmix.training.reference import with_tables
from rllib_vdn_qmix.training.resolution import RULES
from rllib_vdn_qmix.training.settings import OPTIONS

ROOT = Path(__file__).parents[1]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read(page), re.S)


def section(page, heading):
    return re.split(r"\n#+ ", read(page).split(f"# {heading}\n")[1])[0]


@pytest.fixture
def run(with_ray, tmp_path, monkeypatch):
    """Runs a page's Python blocks as one script in an empty folder, and returns its variables."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        (script := tmp_path / "script.py").write_text("\n".join(blocks(page, "python")))
        return runpy.run_path(str(script), run_name="__main__")

    return run


def test_the_readme_example_prints_what_it_says(run, capsys):
    run("README.md")
    (output,) = blocks("README.md", "text")
    assert output in capsys.readouterr().out


def test_the_tutorials_team_learns_to_lift_and_does_so_when_deployed(run, capsys):
    made, printed = run("docs/tutorial.md"), capsys.readouterr().out
    assert made["evaluation"].returns == [1] * 100
    for output in blocks("docs/tutorial.md", "text"):
        assert output.removesuffix("...\n") in printed
    assert float(re.search(r"random play returns (\S+)", printed)[1]) < 0.2


def test_the_envs_pages_envs_pass_the_check(run, capsys):
    made = run("docs/envs.md")
    assert "100 terminated and 0 truncated, after 5 to 5 steps" in capsys.readouterr().out
    report = made["check_env"](lambda env_config: made["Match"](**env_config), {"size": 2})
    assert {episode.returns.sum() for episode in report.episodes} == {0, 1}


def test_the_sets_page_finds_landmarks_and_other_agents(run, capsys):
    run("docs/sets.md")
    assert re.findall(r"a set of (\d) members of 2", capsys.readouterr().out) == ["3", "2"]


def test_the_pipelines_page_trains_only_the_hunters(run, capsys):
    run("docs/pipelines.md")
    assert capsys.readouterr().out.splitlines()[:2] == [
        "Team 'default_policy': ['adversary_0', 'adversary_1', 'adversary_2'], 1 network(s)",
        "Scripted 'prey': ['agent_0']",
    ]


@pytest.mark.parametrize(
    ("config", "layer"),
    [("with_encoder", "encoder"), ("with_network", "cell"), ("with_mixer", "mixer.weights")],
)
def test_the_extending_pages_networks_are_trained(run, build, config, layer):
    algorithm = build(run("docs/extending.md")[config].training(weight_decay=0))
    before = algorithm.get_weights()["default_policy"]
    algorithm.train()
    after = algorithm.get_weights()["default_policy"]
    own = [name for name in before if name.startswith("online.") and f".{layer}." in name]
    assert own
    assert not any(np.array_equal(before[name], after[name]) for name in own)


def test_the_deployment_pages_team_ranks_the_joint_actions_and_takes_the_best(run):
    made = run("docs/deployment.md")
    assert made["table"].argsort(axis=None).tolist() == [0, 1, 2, 3]
    assert made["actions"] == {"agent_0": 1, "agent_1": 1}
    assert f"Checkpoints are in format {VERSION}." in read("docs/deployment.md")


def test_the_cli_pages_python_gives_the_shapes_that_it_says(run):
    made = run("docs/cli.md")
    assert len(made["evaluation"].returns) == 10
    assert made["explanation"].credit.shape == (20, 8)
    assert np.shape(made["frames"]) == (21, 280, 280, 3)


def test_the_cli_page_has_every_command_and_its_files_are_valid(tmp_path):
    listed = re.findall(r"^\| `(\w+)` \|", section("docs/cli.md", "The command line"), re.M)
    assert set(listed) == typer.main.get_command(app).commands.keys()

    experiment, space = tmp_path / "experiment.yaml", tmp_path / "space.yaml"
    for path, text in zip((experiment, space), blocks("docs/cli.md", "yaml"), strict=True):
        path.write_text(text)
    (report,) = experiments.read(experiment)[0].check()
    assert len(report.teams["default_policy"]) == 4
    assert experiments.read_space(space).keys() == {"lr", "td_lambda", "memory_size"}


def test_the_config_snippets_set_what_they_say(run):
    replay = run("docs/algorithms.md")["config"].settings
    assert replay.replay_sampler == "prioritized"
    assert (replay.priority_alpha, replay.priority_beta) == (0.7, 0.5)
    assert run("docs/options.md")["config"].settings.target_network_update_freq == 200 * 200


def test_the_tables_of_options_are_up_to_date():
    page = read("docs/options.md")
    assert page == with_tables(page), "Run `make docs`."
    with pytest.raises(ValueError, match=r"needs one each of .*ReplayOptions"):
        with_tables(page.replace("<!-- ReplayOptions", "<!-- Replay"))


def test_the_page_of_automatic_values_has_every_rule(run):
    listed = re.findall(r"^\| `(\w+)` \|", read("docs/automatic.md"), re.M)
    assert listed == list(RULES)
    options = run("docs/automatic.md")["options"]
    assert (options["explorer"], options["rollout_fragment_length"]) == ("count_based", 10)


def test_the_options_page_lists_the_options_that_take_a_schedule():
    sentence = re.search(r"Schedules work for(.*?)\.\n", read("docs/options.md"), re.S)[1]
    assert set(re.findall(r"`(\w+)`", sentence)) == {
        name for name, option in OPTIONS.items() if "[[step" in option.rule.wanted
    }


def test_the_defaults_that_differ_are_the_real_ones():
    table = section("docs/options.md", "Each algorithm's own defaults")
    rows = re.findall(r"^\| (\w+) \| `(\w+)` \| `(.+)` \|", table, re.M)
    assert {(name, option): ast.literal_eval(text) for name, option, text in rows} == {
        (name, option): json.loads(json.dumps(value))
        for name, algorithm in VARIANTS.items()
        for option, value in vars(algorithm.get_default_config().settings).items()
        if value != OPTIONS[option].default
    }
    faults = re.findall(r"^\| `(\w+)` \| `(.+?)` \|", read("docs/scaling.md"), re.M)
    assert faults
    for name, text in faults:
        assert getattr(QMIXConfig(), name) == ast.literal_eval(text), name


def test_the_api_page_has_every_public_name():
    page = read("docs/api.md")
    named = re.findall(r"^::: rllib_vdn_qmix\.(\w+)", page, re.M)
    assert {*named, *re.findall(r"`(\w+Config)`[,\n.]", page)} == set(rllib_vdn_qmix.__all__)


@pytest.mark.parametrize(
    "layer", sorted(path.parent.name for path in ROOT.glob("rllib_vdn_qmix/*/__init__.py"))
)
def test_the_architecture_page_names_every_module_and_no_other(layer):
    cells = re.findall(r"^\| (`.+?) \|", section("docs/architecture.md", f"`{layer}/`"), re.M)
    assert set(re.findall(r"`(.+?)`", " ".join(cells))) == {
        path.stem + "/" * path.is_dir() for path in ROOT.glob(f"rllib_vdn_qmix/{layer}/[a-z]*")
    }


def test_the_comparing_page_writes_its_table_and_picture(run):
    found = run("docs/comparing.md")["found"]
    assert Path("table.csv").read_text().count(found["random"].verdict) == 1
    assert Path("table.png").stat().st_size > 1000


def test_the_starting_pages_team_beats_the_random_play_that_it_learnt_from(run):
    made = run("docs/starting.md")
    assert made["evaluate"](made["algo"], "vdn_qmix/two_step-v0").mean >= 7
