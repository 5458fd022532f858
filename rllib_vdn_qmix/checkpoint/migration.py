"""Brings a checkpoint of an earlier format up to the current one, a version at a time.

Each step changes the manifest's content in place. Arrays and pickles there are yet unread: a step
calls `read` on what it needs, and may put arrays back. Afterwards the saved config lets its run go
on as it was. An exported policy has no config, and little state.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rllib_vdn_qmix.checkpoint.migration_v5 import upgrade_config
from rllib_vdn_qmix.core.controllers import EpsilonController
from rllib_vdn_qmix.core.heads import Heads
from rllib_vdn_qmix.envs.info import EnvInfo
from rllib_vdn_qmix.envs.spaces.actions import ActionCoding
from rllib_vdn_qmix.envs.spaces.codec import make_action_table

type Content = dict[str, Any]
type Read = Callable[[Any], Any]


def upgrade(content: Content, version: int, read: Read) -> None:
    for older in range(version, VERSION):
        _STEPS[older](content, read)


def _from_format_1(content: Content, read: Read) -> None:
    for rows in _rows(content):
        nothing = np.zeros((*read(rows["present"]).shape[:-1], 0), np.float32)
        rows |= {"fingerprints": nothing, "chances": nothing}
    for experience in _at(content, "state/experience"):
        experience["rewarded_steps"] = experience["env_steps"]
    for optimizer in _at(content, "state/learner_group/learner/optimizer"):
        optimizer["averagers"] = {}
    for config in _at(content, "config"):
        config["average_over_updates"] = 1
        if config["rollout_fragment_length"] == "auto":
            config["rollout_fragment_length"] = 25
        if config["tau"] is None and not config["target_network_update_freq"]:
            config["tau"] = 0.05


def _from_format_2(content: Content, read: Read) -> None:
    gamma = 0.99
    for config in _at(content, "config"):
        config.setdefault("weight_decay", 0)
        if config["gamma"] == "auto":
            # It followed the time limit.
            limit = read(content["state"].get("experience", {}).get("time_limit")) or math.inf
            discount = np.interp(limit, [25, 50, 100, 200], [0.9, 0.95, 0.975, 0.99])
            config["gamma"] = round(float(discount), 4)
        gamma = config["gamma"]
        if config["epsilon"] == "auto":
            content["blueprint"]["epsilon"] = "auto"
        if config["_train_batch_size_per_learner"] or config["train_batch_sequences"]:
            # It had no effect, and would now be refused.
            del config["train_batch_size"]
    for team in content["blueprint"]["plan"]["teams"]:
        for modules in _at(content, "state/learner_group/learner/rl_module"):
            if team in modules:
                _add_held_moments(modules[team], read, gamma=gamma)


def _from_format_3(content: Content, read: Read) -> None:
    for rows in _rows(content):
        rows["action_probs"] = rows.pop("chances")
    for experience in _at(content, "state/experience"):
        experience.setdefault("rewarded_steps", 0)
        experience["samplers"] = {}
    for player in _at(content, "state/env_runner/sampler/players/*"):
        player["scout"] = None
    blueprint = content["blueprint"]
    blueprint["plan"]["copies"] = {"count": blueprint["plan"]["num_envs"]}
    blueprint["exploration"] = {"epsilon": blueprint.pop("epsilon")}
    blueprint["options"]["objective"] = "weighted" if blueprint["options"]["weighting"] else "td"
    for modules in _at(content, "state/learner_group/learner/rl_module"):
        for team in modules.keys() & blueprint["plan"]["teams"]:
            if blueprint["options"]["weighting"]:
                modules[team] |= {
                    "alpha_share": np.ones((), "f4"),
                    "stuck_updates": np.zeros((), "f4"),
                }
    for config in _at(content, "config"):
        if config["rollout_fragment_length"] == "auto" and config["num_envs_per_env_runner"] < 4:
            config["rollout_fragment_length"] = 10
        config |= {"entities": None, "explorer": "epsilon_greedy"}
        if config["num_envs_per_env_runner"] == 25:
            # That was the default, even for an env that cannot be played twice in a process.
            config["num_envs_per_env_runner"] = "auto"
        if config["agent_network"]:
            # Whether the user's network heeds these is not known.
            config["_allowed_without_effect"] = ["dueling", "encoder"]


def _from_format_4(content: Content, read: Read) -> None:
    for rows in _rows(content):
        rows["advice"] = np.zeros((*read(rows["present"]).shape[:-1], 0), np.int16)
    for experience in _at(content, "state/experience"):
        experience |= {"largest_reward": math.inf, "has_head_start": False, "guidance": None}
    content["blueprint"]["plan"]["coding"] = {"split": False}
    for config in _at(content, "config"):
        config["split_actions"] = False
        if list(read(config["fcnet_hiddens"])) == [64]:
            # A network of the user's that does not read it would now refuse it.
            config["fcnet_hiddens"] = "auto"


def _from_format_5(content: Content, read: Read) -> None:
    for sequences in _rows(content):
        if "lengths" in sequences:
            sequences["first_step"] = np.zeros_like(read(sequences["lengths"]))
            sequences["next_memory"] = np.zeros_like(read(sequences["memory"]))
    for recorder in _at(content, "state/env_runner/sampler/players/*/recorder"):
        recorder["first_step"] = np.zeros_like(read(recorder["steps"]))

    blueprint = content["blueprint"]
    heads = _get_trained_heads(blueprint["plan"], read)
    blueprint["options"]["mixer_observes_time"] = False
    exploration = blueprint["exploration"]
    if exploration.get("explorer", "auto") == "auto":
        exploration["explorer"] = "epsilon_greedy"
    if exploration["epsilon"] == "auto":
        is_continuous = any(head.ordered for agent in heads for head in agent)
        exploration["epsilon"] = EpsilonController(min_final_epsilon=0.1 if is_continuous else 0.05)

    bootstraps = False
    for config in _at(content, "config"):
        config["epsilon"] = read(config["epsilon"])
        is_warm_started = content["state"].get("experience", {}).get("has_head_start", False)
        upgrade_config(config, heads=heads, is_warm_started=is_warm_started)
        bootstraps = config["truncation"] == "bootstrap"
    for modules in _at(content, "state/learner_group/learner/rl_module"):
        for team in modules.keys() & blueprint["plan"]["teams"]:
            _add_format_6_weights(modules[team], bootstraps=bootstraps)


# By the version that each starts from.
_STEPS = {
    1: _from_format_1,
    2: _from_format_2,
    3: _from_format_3,
    4: _from_format_4,
    5: _from_format_5,
}
VERSION = max(_STEPS) + 1


def _add_held_moments(weights: Content, read: Read, *, gamma: float) -> None:
    for owner in [name.removesuffix("rows") for name in weights if name.endswith(".moments.rows")]:
        rows, *sums = (read(weights.pop(owner + name)) for name in ("rows", "total", "squares"))
        if owner == "value_scaler.moments.":
            # The second column was 1 at a termination, and 1 - gamma elsewhere.
            ends = np.clip((sums[0][1] - rows * (1 - gamma)) / (gamma or 1), 0, rows)
            sums = [np.array([own[0], ends, 0]) for own in sums]
        weights[f"{owner}sums"] = np.stack(np.broadcast_arrays(rows, *sums))
        weights[f"{owner}held"] = np.zeros((3, 4, len(sums[0])))
    weights["value_scaler.gap_scale"] = np.ones((), np.float32)
    weights["value_scaler.beyond"] = np.zeros((), np.float32)
    weights["value_scaler.episode_steps"] = np.full((), np.inf, np.float32)


def _get_trained_heads(plan: Content, read: Read) -> list[Heads]:
    """Return the heads of each trained agent, or of every agent of an exported frozen team."""
    info = EnvInfo(**read(plan["info"]))
    connected = read(plan["connected_spaces"])
    teams = list(read(plan["teams"]).values())
    trained = [team for team in teams if any(network["trainable"] for network in team["networks"])]
    coding = ActionCoding(**plan["coding"])
    agents = (agent for team in trained or teams for agent in team["agents"])
    return [make_action_table(agent, info, connected.get(agent), coding).heads for agent in agents]


def _add_format_6_weights(weights: Content, *, bootstraps: bool) -> None:
    for name in ("truncation_excess", "anchor_offset", "anchor_gain"):
        weights[f"value_scaler.{name}"] = np.zeros((), np.float32)
    if bootstraps:
        weights["value_scaler.beyond"] = weights["value_scaler.baseline"]
    if "alpha_share" in weights:
        # WQMIX had only its weighted phase.
        for name in ("outlier_score", "suspicion_score", "misfit_score"):
            weights[f"detector.{name}"] = np.full((), np.inf, np.float32)
        for name in ("mean_value", "greedy_bias", "error_variance"):
            weights[f"detector.{name}"] = np.zeros((), np.float32)
        weights["has_started_weighting"] = np.ones((), np.float32)
        weights["warm_up_updates"] = np.zeros((), np.float32)
        for name in [name for name in weights if name.startswith("online.")]:
            weights[name.replace("online.", "online_target.", 1)] = weights[name]


def _rows(content: Content) -> Iterator[Content]:
    """Every place that holds rows of play: in replay, on the recorders' tapes, and held back."""
    yield from _at(content, "state/experience/replays/*/*")
    for recorder in _at(content, "state/env_runner/sampler/players/*/recorder"):
        yield recorder["tape"]
        yield from (sequence for _, sequence, _ in recorder["tails"])


def _at(node: Any, path: str) -> Iterator[Any]:
    """What lies at `path`, if anything. A * stands for every entry of a dict or a list."""
    key, _, rest = path.partition("/")
    if not key:
        yield node
    elif key == "*":
        for child in node.values() if isinstance(node, dict) else node:
            yield from _at(child, rest)
    elif node.get(key) is not None:
        yield from _at(node[key], rest)
