"""The one table from other spellings of a setting to this package's options.

It covers the QMIX that RLlib removed in 2.8, and the nested dicts of RLlib's current algorithms.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models.catalog import MODEL_DEFAULTS

from rllib_vdn_qmix.core.rules import suggestion
from rllib_vdn_qmix.rllib.ray_internals import MODEL_CONFIG
from rllib_vdn_qmix.training.settings import OPTIONS

type Changes = dict[str, Any]

_OLD_EXPLORATION = {"initial_epsilon": 1.0, "final_epsilon": 0.05, "epsilon_timesteps": 20_000}
_OLD_EXAMPLES = "ray.rllib.examples.env.two_step_game."


def _only(*accepted: Any) -> Callable[[Any], Changes]:
    """A key that is fine as long as it asks for what this package does anyway."""

    def check(value: Any) -> Changes:
        name = getattr(value, "__name__", getattr(value, "value", value))
        if (name.rpartition(".")[2] if isinstance(name, str) else name) not in accepted:
            raise ValueError(f"only {' or '.join(map(repr, accepted))} can be honoured")
        return {}

    return check


def _replay_type(value: Any) -> Changes:
    kinds = [f"{a}{b}ReplayBuffer" for a in ("", "Prioritized") for b in ("", "Episode")]
    _only(*kinds, *(f"MultiAgent{kind}" for kind in kinds), "SimpleReplayBuffer")(value)
    return {"replay_sampler": "prioritized" if "Prioritized" in str(value) else "uniform"}


def _prioritized_if(flag: Any) -> Changes:
    """Old configs hold -1 here, for a key that is no longer used."""
    _only(True, False, -1)(flag)
    return {"replay_sampler": "prioritized"} if flag is True else {}


def _replace_auto_with_default(name: str) -> Callable[[Any], Changes]:
    """Return the translation of an option for which "auto" means the constant default."""

    def translate_value(value: Any) -> Changes:
        is_auto = isinstance(value, str) and value == "auto"
        return {name: OPTIONS[name].default if is_auto else value}

    return translate_value


def _env(value: Any) -> Changes:
    if isinstance(value, str) and value.startswith(_OLD_EXAMPLES):
        value = value.replace(".env.", ".envs.classes.multi_agent.")
    return {"env": value}


# A dotted key is an entry of a nested dict. Each becomes the option named, or a function's result.
TABLE: dict[str, str | Callable[[Any], Changes]] = {
    "env": _env,
    "input": "input_",
    "gamma": _replace_auto_with_default("gamma"),
    "truncation": _replace_auto_with_default("truncation"),
    "num_workers": "num_env_runners",
    "num_rollout_workers": "num_env_runners",
    "num_envs_per_worker": "num_envs_per_env_runner",
    "num_cpus_per_worker": "num_cpus_per_env_runner",
    "num_gpus_per_worker": "num_gpus_per_env_runner",
    "evaluation_num_workers": "evaluation_num_env_runners",
    "recreate_failed_workers": "restart_failed_env_runners",
    "ignore_worker_failures": "ignore_env_runner_failures",
    "grad_norm_clipping": "grad_clip",
    "buffer_size": "replay_capacity_steps",
    "learning_starts": "num_steps_sampled_before_learning_starts",
    "timesteps_per_iteration": "min_sample_timesteps_per_iteration",
    "lr_schedule": lambda schedule: {} if schedule is None else {"lr": schedule},
    "num_gpus": lambda count: {"num_gpus_per_learner": count} if count else {},
    "optim_alpha": lambda alpha: {"optimizer": "rmsprop", "rmsprop_alpha": alpha},
    "optim_eps": lambda epsilon: {"optimizer": "rmsprop", "rmsprop_epsilon": epsilon},
    "optimizer": lambda name: {"optimizer": name} if name else {},
    "prioritized_replay": _prioritized_if,
    "exploration_config.type": _only("EpsilonGreedy"),
    **{f"exploration_config.{key}": key for key in _OLD_EXPLORATION},
    "replay_buffer_config.capacity": "replay_capacity_steps",
    "replay_buffer_config.learning_starts": "num_steps_sampled_before_learning_starts",
    "replay_buffer_config.type": _replay_type,
    "replay_buffer_config.alpha": "priority_alpha",
    "replay_buffer_config.beta": "priority_beta",
    "replay_buffer_config.prioritized_replay_alpha": "priority_alpha",
    "replay_buffer_config.prioritized_replay_beta": "priority_beta",
    "replay_buffer_config.prioritized_replay": _prioritized_if,
    "replay_buffer_config.worker_side_prioritization": _only(False, -1),
    "replay_buffer_config.storage_unit": _only("fragments", "episodes", "sequences"),
    "model.lstm_cell_size": "memory_size",
    "model.use_lstm": "recurrent",
    **{f"model.{option}": option for option in OPTIONS},
}
_NESTED = {
    "exploration_config": "exploration_config",
    "replay_buffer_config": "replay_buffer_config",
    "model": "model",
    "model_config": "model",
    MODEL_CONFIG: "model",
}


def translate(given: Mapping[str, Any], *, epsilon: Any) -> Changes:
    """`given` in this package's terms. Old keys may change parts of the schedule `epsilon`."""
    direct: Changes = {}
    translated: Changes = {}
    for key, value in _flatten(given):
        target = TABLE.get(key)
        if target is None and "." in key:
            raise ValueError(f"{key} cannot be honoured here; remove it.{suggestion(key, TABLE)}")
        try:
            changes = target(value) if callable(target) else {target or key: value}
        except ValueError as error:
            raise ValueError(f"{key}={value!r}: {error}. Remove it.") from None
        (direct if key in changes else translated).update(changes)

    if (asked := given.get("optimizer")) in ("soap", "adam") and translated.get(
        "optimizer"
    ) == "rmsprop":
        raise ValueError(
            f"optim_alpha and optim_eps belong to RMSprop. Remove them or optimizer={asked!r}."
        )
    if parts := {key: translated.pop(key) for key in _OLD_EXPLORATION if key in translated}:
        line = direct.get("epsilon", epsilon)
        ends = [line[0][1], line[-1][1], line[-1][0]] if isinstance(line, (list, tuple)) else []
        first, last, steps = (
            _OLD_EXPLORATION | dict(zip(_OLD_EXPLORATION, ends, strict=False)) | parts
        ).values()
        translated["epsilon"] = [[0, first], [steps, last]] if steps else last
    return direct | translated


def old_result_keys(env_runners: Mapping[str, Any]) -> dict[str, Any]:
    """The result keys that the removed QMIX's experiments stop on."""
    names = {f"episode_reward_{end}": f"episode_return_{end}" for end in ("mean", "min", "max")}
    names["episode_len_mean"] = "episode_len_mean"
    old = {old: env_runners[new] for old, new in names.items() if new in env_runners}
    return old | {"sampler_results": dict(old)}


def _flatten(given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in given.items():
        if key not in _NESTED:
            yield key, value
            continue
        # A full set of RLlib's model settings counts only where it departs from the defaults.
        defaults: Mapping[str, Any] = {}
        if isinstance(value, DefaultModelConfig):
            value, defaults = dataclasses.asdict(value), dataclasses.asdict(DefaultModelConfig())
        elif not isinstance(value, Mapping):
            raise ValueError(f"{key} must be a dict, not {value!r}.")
        elif value.keys() >= MODEL_DEFAULTS.keys():
            defaults = MODEL_DEFAULTS
        for name, entry in value.items():
            if name not in defaults or entry != defaults[name]:
                yield f"{_NESTED[key]}.{name}", entry
