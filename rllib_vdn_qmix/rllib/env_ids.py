"""From the `env` of a config to its creator, in the driver and in Tune's trials."""

from typing import Any

from ray.tune.registry import register_env

from rllib_vdn_qmix.envs.registry import Creator, find_creator, unknown_env
from rllib_vdn_qmix.rllib.ray_internals import registered_env

_FROM_DRIVER = "vdn_qmix:"


def env_creator(env: Any) -> Creator:
    if env is None:
        return _no_env
    if not isinstance(env, str):
        return env
    if creator := registered_env(env) or find_creator(env) or registered_env(_FROM_DRIVER + env):
        return creator
    # Looking for "module:name" has imported the module, which may have registered the name.
    if creator := registered_env(env.partition(":")[2]):
        return creator
    raise unknown_env(env)


def _no_env(_: Any) -> None:
    raise ValueError("There is no env. Set one with config.environment(env).")


def share_with_trials(env: Any) -> None:
    """Gymnasium's and PettingZoo's registries hold only in this process; Tune's holds in all."""
    if isinstance(env, str) and not registered_env(env):
        register_env(_FROM_DRIVER + env, env_creator(env))
