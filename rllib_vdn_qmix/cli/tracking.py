"""Tune's loggers for experiment trackers, by the names that a YAML file gives them."""

import importlib.util
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

from rllib_vdn_qmix.core.rules import one_of

# Each name is also that of the package that it needs.
_LOGGERS = {
    "mlflow": "ray.air.integrations.mlflow:MLflowLoggerCallback",
    "wandb": "ray.air.integrations.wandb:WandbLoggerCallback",
}
_SECRETS, _LOGIN = ("api_key", "tracking_token"), re.compile(r"://[^/]*@")


def make_loggers(loggers: Mapping[str, Mapping[str, Any]]) -> list[Any]:
    """From each one's arguments."""
    made = []
    for name, arguments in loggers.items():
        one_of(_LOGGERS).check("Each key of loggers", name)
        if not importlib.util.find_spec(name):
            raise ValueError(f"The logger {name} needs its package: pip install {name}")
        try:
            made.append(pkgutil.resolve_name(_LOGGERS[name])(**arguments))
        except TypeError as error:
            raise ValueError(f"loggers: {name}: {error}. See Tune's own arguments.") from None
    return made


def without_secrets(loggers: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """For a folder of results, which people share. An address may hold a password."""
    return {
        name: {
            key: value
            for key, value in arguments.items()
            if key not in _SECRETS and not (isinstance(value, str) and _LOGIN.search(value))
        }
        for name, arguments in loggers.items()
    }
