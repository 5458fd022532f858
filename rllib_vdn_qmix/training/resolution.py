"""Resolves every automatic option once, from the other options and the env's spaces.

Each rule is a pure function whose parameters name its inputs. It returns a constant, a schedule or
a `Controller`. docs/automatic.md has the same rules as a table.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from rllib_vdn_qmix.core.controllers import (
    EpisodeLengthController,
    EpsilonController,
    ImitationWeightController,
    SequenceLengthController,
    WeightingController,
)
from rllib_vdn_qmix.core.heads import is_plain
from rllib_vdn_qmix.core.objectives import needs_state
from rllib_vdn_qmix.core.options import get_default_hidden_sizes
from rllib_vdn_qmix.core.progress import Controller, Schedule
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.settings import Settings

OFFLINE_CONSERVATISM = 300
_WARM_START_CONSERVATISM = ((0, 100.0), (2000, 30.0), (4000, 5.0), (10_000, 1.0), (20_000, 0.0))
# Random actions would undo a warm start before the values have converged to its returns.
_WARM_START_MAX_EPSILON = ((0, 0.1), (4000, 0.1), (8000, 0.4))
# These follow each agent's or team's action space, and stay "auto" unless all of those agree.
_PER_SPACE_OPTIONS = ("fcnet_hiddens", "observe_last_action", "split_actions")


class Resolution(TypedDict):
    """The `values` of a run's automatic options, and the `inputs` that they were derived from."""

    inputs: dict[str, Any]
    values: dict[str, Any]


def resolve_options(
    settings: Settings, plan: Plan, *, is_offline_only: bool, stored: Resolution | None = None
) -> Resolution:
    """Return the value of each option that `settings` leaves automatic.

    A value in `stored`, which comes from a checkpoint, is kept unless its inputs have changed.
    """
    inputs = _collect_inputs(settings, plan) | {"is_offline_only": is_offline_only}
    stored_inputs = stored["inputs"] if stored else {}
    stored_values = stored["values"] if stored else {}
    if stored:
        # A checkpoint's config omits initial_weights, and its schedules continue regardless.
        inputs["is_warm_started"] = stored_inputs["is_warm_started"]
    values = {}
    for name, rule in RULES.items():
        if not is_automatic(name, getattr(settings, name)):
            continue
        arguments = {key: inputs[key] for key in inspect.signature(rule).parameters}
        is_unchanged = all(stored_inputs.get(key, new) == new for key, new in arguments.items())
        if name in stored_values and is_unchanged:
            values[name] = stored_values[name]
        else:
            values[name] = rule(**arguments)
    return Resolution(inputs=inputs, values=values)


def apply_resolution(settings: Settings, resolution: Resolution) -> Settings:
    """Return `settings` with the resolved values in place of the automatic ones."""
    values = {
        name: value
        for name, value in resolution["values"].items()
        if not (name in _PER_SPACE_OPTIONS and isinstance(value, Mapping))
    }
    return dataclasses.replace(settings, **values)


def format_resolution(resolution: Resolution) -> str:
    """Return one line for each automatic option, for the log."""
    lines = (f"  {name}={value!r}" for name, value in resolution["values"].items())
    return "\n".join(["Options chosen automatically:", *lines])


def is_automatic(name: str, value: Any) -> bool:
    if name in ("tau", "max_seq_len"):
        return value is None
    return isinstance(value, str) and value == "auto"


def merge_equal_values(values: Mapping[Any, Any]) -> Any:
    """Return the common value of all keys, or a dict of `values` if they differ."""
    first, *others = values.values()
    return first if all(value == first for value in others) else dict(values)


def _collect_inputs(settings: Settings, plan: Plan) -> dict[str, Any]:
    teams = {name: plan.dims(name) for name in plan.teams}
    trained = [dims for name, dims in teams.items() if plan.teams[name].trainable]
    actions = {agent: codec.actions for agent, codec in plan.codecs.items()}
    return {
        "continuous_by_team": {name: dims.is_continuous for name, dims in teams.items()},
        "plain_by_agent": {agent: is_plain(table.heads) for agent, table in actions.items()},
        # Splitting does not change an action space that has a single unordered choice.
        "split_by_agent": {
            agent: not is_plain(table.heads)
            for agent, table in actions.items()
            if not is_plain(table.choices)
        },
        "is_continuous": any(dims.is_continuous for dims in trained),
        "has_several_heads": any(len(heads) > 1 for dims in trained for heads in dims.heads),
        "entities": plan.entities,
        "num_envs": plan.num_envs,
        "is_warm_started": settings.has_head_start,
        "has_demonstrations": settings.demonstrations is not None,
        "has_dataset": settings.has_logs,
        "has_constant_epsilon": not isinstance(settings.epsilon, (str, Sequence, Controller)),
        "uses_epsilon": settings.explorer != "boltzmann",
        "has_target_period": bool(settings.target_network_update_freq),
        "has_deep_qmix_mixer": settings.mixer == "qmix" and settings.hypernet_layers == 2,
        "has_built_in_state_mixer": needs_state(settings) and isinstance(settings.mixer, str),
        "scale_rewards": bool(settings.scale_rewards),
    }


def _resolve_advantage_scale(scale_rewards: bool) -> float | Controller:
    return EpisodeLengthController(episode_steps=(10, 25), values=(1, 3)) if scale_rewards else 1


def _resolve_conservatism(
    is_offline_only: bool, has_demonstrations: bool, has_dataset: bool
) -> Schedule:
    if is_offline_only:
        return OFFLINE_CONSERVATISM
    if has_demonstrations:
        return ImitationWeightController()
    return _WARM_START_CONSERVATISM if has_dataset else 0


def _resolve_fcnet_hiddens(continuous_by_team: Mapping[str, bool]) -> Any:
    sizes = map(get_default_hidden_sizes, continuous_by_team.values())
    return merge_equal_values(dict(zip(continuous_by_team, sizes, strict=True)))


def _resolve_epsilon(uses_epsilon: bool, is_continuous: bool, is_warm_started: bool) -> Schedule:
    if not uses_epsilon:
        return 0
    return EpsilonController(
        min_final_epsilon=0.1 if is_continuous else 0.05,
        upper_bound=_WARM_START_MAX_EPSILON if is_warm_started else 1.0,
    )


def _resolve_env_steps_per_update(is_continuous: bool) -> Schedule:
    return ((0, 20), (10_000, 40), (150_000, 40), (400_000, 80 if is_continuous else 160))


def _resolve_tau(has_target_period: bool, has_several_heads: bool) -> float | Controller:
    """A fast target network shares the online errors, which long episodes and heads accumulate."""
    if has_target_period:
        return 1.0
    if has_several_heads:
        return EpisodeLengthController(episode_steps=(182, 200), values=(0.1, 0.05))
    return EpisodeLengthController(episode_steps=(128, 200), values=(0.25, 0.05))


def _resolve_max_seq_len(is_continuous: bool) -> Controller:
    """Consecutive steps of a control task are strongly correlated, so its sequences are short."""
    if is_continuous:
        return SequenceLengthController(short_steps=8, long_steps=8)
    return SequenceLengthController(short_steps=32, long_steps=128)


def resolve_rollout_fragment_length(num_envs: int) -> int:
    return max(10, 40 // num_envs)


RULES: dict[str, Callable[..., Any]] = {
    "advantage_scale": _resolve_advantage_scale,
    "alpha": lambda: WeightingController(),
    "conservatism": _resolve_conservatism,
    "entities": lambda entities: entities,
    "env_steps_per_update": _resolve_env_steps_per_update,
    "epsilon": _resolve_epsilon,
    "explorer": lambda has_constant_epsilon: (
        "epsilon_greedy" if has_constant_epsilon else "count_based"
    ),
    "fcnet_hiddens": _resolve_fcnet_hiddens,
    "max_seq_len": _resolve_max_seq_len,
    "mixer_init": lambda has_deep_qmix_mixer: "sum" if has_deep_qmix_mixer else "random",
    "mixer_observes_time": lambda has_built_in_state_mixer: has_built_in_state_mixer,
    "num_envs_per_env_runner": lambda num_envs: num_envs,
    "observe_last_action": lambda plain_by_agent: merge_equal_values(plain_by_agent),
    "rollout_fragment_length": resolve_rollout_fragment_length,
    "split_actions": lambda split_by_agent: merge_equal_values(split_by_agent or {None: False}),
    "tau": _resolve_tau,
}
