"""Experiments as people write them: YAML files, and overrides on the command line."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

from ray import tune
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME as STEPS
from ray.tune.search.variant_generator import generate_variants
from ray.tune.utils import merge_dicts

from rllib_vdn_qmix.analysis.check import EnvReport
from rllib_vdn_qmix.cli import tracking, yaml_files
from rllib_vdn_qmix.core.rules import suggestion
from rllib_vdn_qmix.rllib.check import check_env
from rllib_vdn_qmix.rllib.config import TeamQConfig
from rllib_vdn_qmix.rllib.players import teacher
from rllib_vdn_qmix.rllib.translation import TABLE
from rllib_vdn_qmix.rllib.variants import config_of

DEFAULT_STEPS = 100_000
_KEYS = ("run", "env", "stop", "config", "loggers")
_RANGES = ("uniform", "loguniform", "randint", "lograndint", "choice")
# Results that count up from 0.
_COUNTS = re.compile(r"(^|/)(num_|time|(training_)?iteration|episode_len)[^/]*$")


@dataclass(frozen=True)
class Experiment:
    """`config` holds the env. It may hold Tune's search spaces too."""

    name: str
    run: str
    stop: dict[str, float]
    config: dict[str, Any]
    loggers: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[^/\\]+", self.name) or not self.name.strip("."):
            raise ValueError(f"The name {self.name!r} is no name for a folder. Choose another.")
        for key, limit in self.stop.items():
            if not isinstance(limit, Real) or isinstance(limit, bool) or math.isnan(limit):
                raise ValueError(f"stop: {key} must be a number, not {limit!r}.")
            if limit <= 0 and _COUNTS.search(str(key)):
                raise ValueError(
                    f"stop: {key} must be above 0, not {limit}. For no limit, write .inf."
                )

    def changed(self, overrides: Sequence[str] = (), *, steps: int | None = None) -> Self:
        """With `overrides` as on the command line, and with a limit on steps."""
        stop = dict(self.stop)
        if steps or not stop:
            stop.pop("timesteps_total", None)
            stop[STEPS] = steps or DEFAULT_STEPS
        return replace(self, stop=stop, config=merge_dicts(self.config, settings(overrides)))

    def variants(self) -> list[TeamQConfig]:
        """The config of each point of its grids, with one draw from its other search spaces."""
        found = generate_variants({"config": self.config})
        return [config_of(self.run).update_from_dict(spec["config"]) for _, spec in found]

    def check(self, *, steps: int = 1) -> list[EnvReport]:
        """Find what mistakes can be found before a trial starts, at every point of its grids."""
        by_env = {}
        for config in self.variants():
            config.validate()
            if config.demonstrations is not None:
                teacher(config.demonstrations)
            key = config.env, config.env_config, config.teams, config.mixer, config.action_mask_key
            by_env[repr(key)] = config
        tracking.make_loggers(self.loggers)
        return [check_env(c, steps=steps) for c in by_env.values() if not c.has_only_logs]

    def write(self, path: Path) -> None:
        config = copy.deepcopy(self.config)
        body = {"run": self.run, "env": config.pop("env"), "stop": self.stop, "config": config}
        loggers = tracking.without_secrets(self.loggers)
        yaml_files.write({self.name: body | ({"loggers": loggers} if loggers else {})}, path)


def find(source: str, env: str | None) -> list[Experiment]:
    """The experiments in the file `source`, or the one of the algorithm `source` on `env`."""
    if env is not None:
        config_of(source)
        return [Experiment(re.sub(r"[^\w.-]+", "_", f"{source}-{env}"), source, {}, {"env": env})]
    if not Path(source).is_file():
        raise ValueError(
            f"There is no file {source}. Give a YAML file, or an algorithm and an env, such as: "
            "QMIX vdn_qmix/two_step-v0"
        )
    return read(Path(source))


def read(path: Path) -> list[Experiment]:
    content = _load(path)
    if isinstance(content.get("run"), str):
        content = {path.stem: content}
    experiments = []
    for name, body in content.items():
        where = f"{path}: {name}"
        for key in (body := _mapping(body, where)):
            if key not in _KEYS:
                hint = suggestion(str(key), _KEYS) or " Options belong under config."
                raise ValueError(f"{where} has {key!r}, but may have only {list(_KEYS)}.{hint}")
        stop, config = (_mapping(body.get(k), f"{where}: {k}") for k in ("stop", "config"))
        for key in config:
            if "." in str(key) and key not in TABLE:
                outer, inner = str(key).split(".", 1)
                raise ValueError(
                    f"{where}: a dotted name such as {key} is for --set. In a file, nest it: "
                    f"{outer}: {{{inner}: ...}}"
                )
        if "env_config" in config:
            config = config | {"env_config": _mapping(config["env_config"], f"{where}: env_config")}
        env = body.get("env", config.get("env"))
        has_logs = not config.keys().isdisjoint(("input", "input_"))
        if not ((env or has_logs) and isinstance(body.get("run"), str)):
            raise ValueError(f"{where} needs a run, such as QMIX, and an env.")
        if config.get("env", env) != env:
            raise ValueError(f"{where} has one env beside its config and another in it. Keep one.")
        loggers = {
            kind: _mapping(own, f"{where}: loggers: {kind}")
            for kind, own in _mapping(body.get("loggers"), f"{where}: loggers").items()
        }
        experiments.append(Experiment(str(name), body["run"], stop, config | {"env": env}, loggers))
    return experiments


def read_space(path: Path) -> dict[str, Any]:
    """A search space: for each option, a list of choices or a range like `{uniform: [0, 1]}`."""
    space = {}
    for name, given in _load(path).items():
        ranges = {"choice": given} if isinstance(given, list) else given
        kind, values = (
            next(iter(ranges.items()))
            if isinstance(ranges, dict) and len(ranges) == 1
            else (None, None)
        )
        if kind not in _RANGES or not values or not isinstance(values, list):
            raise ValueError(
                f"{path}: {name} needs a list of choices, or one of {list(_RANGES)} with its two "
                f"ends, such as {{loguniform: [1e-4, 1e-2]}}. It has {given!r}."
            )
        if kind != "choice" and (len(values) != 2 or not all(isinstance(v, Real) for v in values)):
            raise ValueError(f"{path}: {name}: {kind} takes two numbers, not {values}.")
        space[name] = tune.choice(values) if kind == "choice" else getattr(tune, kind)(*values)
    return _nested(space)


def settings(overrides: Sequence[str]) -> dict[str, Any]:
    """`["lr=5e-4", "env_config.N=4"]` as a nested dict."""
    flat = {}
    for override in overrides:
        name, equals, value = override.partition("=")
        if not (equals and name.strip()):
            raise ValueError(f"Write a setting as name=value, such as lr=5e-4, not {override!r}.")
        flat[name.strip()] = yaml_files.parse(value, override)
    return _nested(flat)


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        for key in reversed(str(name).split(".")):
            value = {key: value}
        nested = merge_dicts(nested, value)
    return nested


def _load(path: Path) -> dict[Any, Any]:
    content = yaml_files.parse(path.read_bytes(), path)
    if not content:
        raise ValueError(f"{path} is empty.")
    return _mapping(content, str(path))


def _mapping(value: Any, where: str) -> dict[Any, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(
            f"{where} must hold lines of `key: value`, indented with plain spaces, not {value!r}."
        )
    for key in value:
        if not str(key).isprintable():
            raise ValueError(f"{where}: {key!r} holds an invisible character. Type it anew.")
    return value
