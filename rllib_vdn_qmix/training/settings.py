"""Every option of training, as one frozen value that checks itself."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from rllib_vdn_qmix.core.agents import AgentNetwork
from rllib_vdn_qmix.core.data.samplers import REPLAY_SAMPLERS
from rllib_vdn_qmix.core.explorers import EXPLORERS
from rllib_vdn_qmix.core.mixers import MIXERS
from rllib_vdn_qmix.core.mixers.base import POSITIVITY, Mixer
from rllib_vdn_qmix.core.networks.default import ACTIVATIONS
from rllib_vdn_qmix.core.objectives import OBJECTIVES
from rllib_vdn_qmix.core.options import (
    ExplorationOptions,
    ModelOptions,
    ReplayOptions,
    ReturnOptions,
)
from rllib_vdn_qmix.core.progress import Schedule
from rllib_vdn_qmix.core.rules import (
    AUTO,
    FLAG,
    NAME,
    NONE,
    POSITIVE,
    SHARE,
    Rule,
    between,
    is_list,
    one_of,
    option,
    schedule,
    subclass,
    whole,
)
from rllib_vdn_qmix.envs.spaces.actions import MAX_ACTIONS
from rllib_vdn_qmix.envs.spaces.entities import Entities, is_entities
from rllib_vdn_qmix.envs.spaces.levels import LEVELS, MOST_WHOLE_NUMBERS


def _is_path(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike))


def _is_checkpoint(given: Any) -> bool:
    return _is_path(given) or hasattr(given, "filesystem")


def _is_player(given: Any) -> bool:
    return _is_checkpoint(given) or callable(given) or hasattr(given, "act")


def _is_teams(teams: Any) -> bool:
    return (
        isinstance(teams, Mapping)
        and bool(teams)
        and all(
            isinstance(name, str) and is_list(agents, lambda _: True) and agents
            for name, agents in teams.items()
        )
    )


@dataclass(frozen=True, kw_only=True)
class UpdateOptions:
    """How often the networks are updated, and how."""

    env_steps_per_update: Schedule = option(
        "auto",
        schedule(POSITIVE) | AUTO,
        "One update is made for this many sampled steps, however many envs and runners there are.",
    )
    train_batch_size: int = option(
        512,
        whole(1),
        "The env steps in a batch, on average, since whole sequences are drawn. RLlib's "
        "`train_batch_size_per_learner` works too; if both are set, they must agree.",
    )
    train_batch_sequences: int | None = option(
        None, whole(1) | NONE, "A fixed number of sequences in a batch, in place of that size."
    )
    num_steps_sampled_before_learning_starts: int = option(
        500, whole(0), "The env steps that are played before the first update."
    )
    optimizer: str = option(
        "soap",
        one_of(["soap", "adam", "rmsprop"]),
        '"soap", "adam" or "rmsprop". SOAP is Adam in the eigenbases of the gradients.',
    )
    lr: Schedule = option(
        ((0, 3e-3), (400_000, 3e-3), (1_500_000, 7e-4)),
        schedule(between(0, float("inf"))),
        "The learning rate.",
    )
    weight_decay: Schedule = option(
        ((0, 0.4), (200_000, 0.04), (600_000, 0.01)),
        schedule(SHARE),
        "With any optimizer, each update shrinks every weight matrix by the factor exp(-lr * "
        "weight_decay). Lower it if you raise `lr`, and set it to 0 to fine-tune a pretrained "
        "encoder.",
    )
    adam_epsilon: float = option(1e-8, POSITIVE, "Keeps Adam and SOAP from dividing by zero.")
    rmsprop_alpha: float = option(0.99, SHARE, "The decay of RMSprop's running average.")
    rmsprop_epsilon: float = option(1e-5, POSITIVE, "Keeps RMSprop from dividing by zero.")
    grad_clip: float | None = option(10.0, POSITIVE | NONE, "Gradients are clipped to this size.")
    grad_clip_by: str = option(
        "global_norm",
        one_of(["global_norm", "norm", "value"]),
        'What is clipped: the norm of a team\'s whole gradient ("global_norm"), that of each '
        'tensor ("norm"), or each number ("value").',
    )
    log_gradients: bool = option(True, FLAG, "Results give the gradient's norm before clipping.")
    average_over_updates: int = option(
        100,
        whole(1),
        "Agents act with a running average of their weights over about this many updates, or over "
        "a twentieth of all updates so far if that is less. Checkpoints and exports act with that "
        "average too. 1 is the latest weights.",
    )
    target_network_update_freq: int = option(
        0, whole(0), "The env steps between updates of the target networks. 0 is every update."
    )
    tau: Schedule = option(
        None,
        between(0, 1, above=True) | NONE,
        "How far the target networks move toward the learning ones in each of their updates "
        "(Polyak averaging). None is automatic.",
    )


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """Who plays, in how many envs, and for how long at a time."""

    teams: Mapping[str, Sequence[Any]] | None = option(
        None,
        Rule("a dict from team name to a list of agent ids", _is_teams) | NONE,
        "The ids of the agents in each team, by the team's name. With None, the env's own groups "
        "are the teams, or else all trained agents are one.",
    )
    entities: Entities | Literal["auto"] | None = option(
        "auto",
        Rule("a dict of the sets in the observation and the state", is_entities) | AUTO | NONE,
        "Which parts of an array are sets, and which actions pick their members. A Sequence is a "
        "set in any case.",
    )
    split_actions: bool | Literal["auto"] = option(
        "auto",
        FLAG | AUTO,
        "Whether each part of an action has a head of its own, or one joint head values every "
        "combination.",
    )
    action_levels: int = option(
        LEVELS,
        whole(2, MAX_ACTIONS),
        "The evenly spaced amounts that each entry of a Box action can take. An entry of up to "
        f"{MOST_WHOLE_NUMBERS} whole numbers can take them all.",
    )
    share_parameters: bool = option(
        True, FLAG, "If false, each agent has a network of its own, whatever its policy."
    )
    num_envs_per_env_runner: int | Literal["auto"] = option(
        "auto",
        whole(1) | AUTO,
        "The copies of the env that a runner plays side by side.",
    )
    rollout_fragment_length: int = option(
        "auto",
        whole(1) | AUTO,
        "The steps that each env plays between two rounds of updates.",
    )
    batch_mode: str = option(
        "truncate_episodes",
        one_of(["truncate_episodes", "complete_episodes"]),
        'With "complete_episodes", a round goes on until its episodes end. Replay gets whole '
        "sequences either way.",
    )
    overlap_sampling: bool = option(
        False,
        FLAG,
        "The next round is sampled while the learner updates, so with weights that are one round "
        "older. That saves time with remote runners, or else with `num_cpus_for_main_process=2`. "
        "The command `train` switches it on.",
    )
    min_sample_timesteps_per_iteration: int = option(
        1000,
        whole(0),
        "The env steps of one iteration, rounded up to one step of all of a runner's envs.",
    )
    explore: bool = option(True, FLAG, "If false, agents act greedily in training too.")
    clip_rewards: bool | float | None = option(
        None,
        FLAG | POSITIVE | NONE,
        "Learn from rewards that are clipped to this size, or with True from their signs. Reported "
        "returns are not clipped.",
    )
    shaped_reward_weight: Schedule = option(
        0,
        schedule(between(0, float("inf"))),
        "Learn from the env's rewards plus its shaped rewards, such as Overcooked's, times this. "
        "Reported returns never hold them.",
    )
    action_mask_key: str = option(
        "action_mask", NAME, "The key of an agent's action mask, in its observation or its info."
    )
    disable_env_checking: bool = option(
        False,
        FLAG,
        "Look for NaN in what the env returns once a round, not at every step. An error then names "
        "neither the agent nor the step, and evaluation is not checked. Nor is a number of copies "
        "that you set checked for shared state.",
    )
    seed: int | None = option(
        None, whole(0) | NONE, "With the same seed and settings, a run gives the same weights."
    )

    def clipped(self, rewards: np.ndarray) -> np.ndarray:
        if not (limit := self.clip_rewards):
            return rewards
        return np.sign(rewards) if limit is True else rewards.clip(-limit, limit)


@dataclass(frozen=True, kw_only=True)
class StartOptions:
    """What a run starts from, and what it keeps."""

    demonstrations: Any = option(
        None,
        Rule("a rule, a policy, a checkpoint", _is_player) | NONE,
        "A rule `(observations, infos) -> actions`, a policy or a checkpoint. The team imitates it "
        "at first, and then learns to do better.",
    )
    input_: str | Sequence[str] = option(
        "sampler",
        Rule("a path or a list of paths", lambda v: _is_path(v) or (is_list(v, _is_path) and v)),
        "Parquet logs to learn from: files, folders or patterns. It is RLlib's "
        '`offline_data(input_=...)`, and "sampler" is no logs.',
    )
    initial_weights: Any = option(
        None,
        Rule("a checkpoint", _is_checkpoint) | NONE,
        "A checkpoint whose weights a new run starts from. The agents' networks must have the same "
        "shape; all else may differ, even the algorithm.",
    )
    keep_best: bool = option(
        False,
        FLAG,
        "Play greedy episodes for at most a tenth of the time, and keep the best checkpoint as "
        "`best` in the trial's folder. The command `train` switches it on.",
    )

    @property
    def has_logs(self) -> bool:
        return self.input_ != "sampler"

    @property
    def has_head_start(self) -> bool:
        return self.is_advised or self.initial_weights is not None

    @property
    def is_advised(self) -> bool:
        return self.has_logs or self.demonstrations is not None


@dataclass(frozen=True, kw_only=True)
class Settings(
    ReturnOptions,
    ModelOptions,
    ExplorationOptions,
    UpdateOptions,
    ReplayOptions,
    SamplingOptions,
    StartOptions,
):
    """Raises a ValueError that names any option whose value is out of its range."""

    def __post_init__(self) -> None:
        for name, declared in OPTIONS.items():
            declared.rule.check(name, getattr(self, name))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From those of `values` that are options, with numbers as people write them."""
        return cls(**{name: as_written(name, values[name]) for name in OPTIONS if name in values})

    def for_updates(self) -> Self:
        """Without the options that hold the user's objects, which no update reads."""
        return dataclasses.replace(
            self, teams=None, entities=None, demonstrations=None, initial_weights=None
        )

    def part[Options](self, kind: type[Options]) -> Options:
        """Just the options of one of its bases."""
        return kind(**{name: getattr(self, name) for name in OPTIONS if OPTIONS[name].part is kind})


class Option(NamedTuple):
    """One option as it is declared, in the class `part`."""

    part: type
    type: Any
    default: Any
    rule: Rule
    meaning: str


# These ranges are whatever has been registered.
_CHOICES = {
    "objective": one_of(OBJECTIVES),
    "mixer": one_of(MIXERS) | subclass(Mixer) | NONE,
    "explorer": one_of(["auto", *EXPLORERS]),
    "replay_sampler": one_of(REPLAY_SAMPLERS),
    "agent_network": subclass(AgentNetwork) | NONE,
    "fcnet_activation": one_of(ACTIVATIONS),
    "mixer_positivity": one_of(POSITIVITY),
}
OPTIONS = {
    field.name: Option(
        part,
        field.type,
        field.default,
        _CHOICES.get(field.name, field.metadata["rule"]),
        field.metadata["meaning"],
    )
    for part in Settings.__bases__
    for field in dataclasses.fields(part)
}


def as_written(name: str, value: Any) -> Any:
    """The value of an option. A path stays text, even if it is "2026"."""
    return value if name in StartOptions.__dataclass_fields__ else as_number(value)


def as_number(value: Any) -> Any:
    """YAML reads 5e-4 as text, and people write whole numbers as 1e5."""
    if isinstance(value, (list, tuple)):
        return type(value)(map(as_number, value))
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = float(value)
    if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value
