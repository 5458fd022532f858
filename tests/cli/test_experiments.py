import pytest

from rllib_vdn_qmix.cli import experiments

CLEAN = """\
café:
  run: QMIX
  env: vdn_qmix/matrix-v0
  stop:
    timesteps_total: 100000
  config:
    lr: 0.0005
    tau: null
    env_config: {payoff: penalty, penalty: -20.0}
"""
AS_TYPED = (
    CLEAN.replace("0.0005", "5e-4")
    .replace("100000", "100_000")
    .replace("-20.0", "-2e1")
    .replace("null", "None")
)


def read(tmp_path, content):
    (tmp_path / "file.yaml").write_bytes(content)
    return experiments.read(tmp_path / "file.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_as_people_save_it_equals_a_clean_one(tmp_path, encoding, line_end):
    (clean,) = read(tmp_path, CLEAN.encode())
    assert (clean.name, clean.config["lr"], clean.config["tau"]) == ("café", 0.0005, None)
    assert read(tmp_path, AS_TYPED.replace("\n", line_end).encode(encoding)) == [clean]
    clean.write(tmp_path / "again.yaml")
    assert experiments.read(tmp_path / "again.yaml") == [clean]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (CLEAN.replace("  run", "\trun"), r"(?s)not valid YAML.*line 2"),
        (CLEAN.replace("  ", "\xa0\xa0"), "invisible character"),
        (CLEAN + "    lr: 1\n", r"(?s)lr is given twice.*line 10"),
        (CLEAN.replace("QMIX", "!!python/name:os.getcwd"), "could not determine a constructor"),
        (CLEAN.replace("config:\n", "confg:\n"), "Did you mean 'config'"),
        (CLEAN.replace("  run: QMIX\n", ""), "needs a run"),
        (CLEAN.replace("100000", "100,000"), "must be a number"),
        (CLEAN.replace("café", "../up"), "no name for a folder"),
        ("- QMIX", "key: value"),
        (CLEAN.replace("100000", "-1"), "must be above 0"),
        (CLEAN.replace("100000", ".nan"), "must be a number"),
        (
            CLEAN + "    fcnet_hiddens: [1,024]\n",
            r"1,024 must be a number without a comma.*line 10",
        ),
        (CLEAN.replace("-20.0", "0,5"), "0,5 must be a number without a comma"),
        (CLEAN.replace("penalty: -20.0", "penalty:3"), "lacks a space.*Write penalty: 3"),
        (CLEAN + "    env_config.size: 5\n", "nest it: env_config: {size: ...}"),
        (CLEAN.replace("0.0005", "{grid_search: []}"), "grid_search.*at least one value"),
        (CLEAN.replace("0.0005", "{grid_search: 3}"), "grid_search.*with a list"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content if isinstance(content, bytes) else content.encode())


def test_overrides_reach_into_the_config_and_replace_the_step_limit(tmp_path):
    (base,) = read(tmp_path, CLEAN.encode())
    changed = base.changed(["env_config.penalty=-1e2", "fcnet_hiddens=[8, 8]"], steps=50)
    assert changed.stop == {experiments.STEPS: 50}
    assert changed.config["env_config"] == {"payoff": "penalty", "penalty": -100}
    assert (changed.config["fcnet_hiddens"], changed.config["lr"]) == ([8, 8], 0.0005)


def test_a_file_is_yaml_1_2(tmp_path):
    body = "{run: VDN, env: e, config: {seed: 010, fcnet_hiddens: [64,128], env_config: }}"
    found = read(tmp_path, "".join(f"{name}: {body}\n" for name in ("1.10", "1.1", "no")).encode())
    assert [one.name for one in found] == ["1.10", "1.1", "no"]
    assert found[0].config == {"env": "e", "seed": 10, "fcnet_hiddens": [64, 128], "env_config": {}}
    with pytest.warns(UserWarning, match="no is text"):
        assert experiments.settings(["env_config={land: no}"]) == {"env_config": {"land": "no"}}


def test_a_trackers_secrets_stay_out_of_the_results(tmp_path):
    loggers = {
        "wandb": {"project": "shops", "api_key": "secret"},
        "mlflow": {"tracking_token": "secret", "tracking_uri": "http://me:secret@localhost"},
    }
    experiments.Experiment("a", "VDN", {}, {"env": "toys.Cue"}, loggers).write(tmp_path / "a.yaml")
    (written,) = experiments.read(tmp_path / "a.yaml")
    assert written.loggers == {"wandb": {"project": "shops"}, "mlflow": {}}
