"""Opens a player in its env, without a running Ray."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ray.rllib.core import COMPONENT_ENV_RUNNER, COMPONENT_RL_MODULE

from rllib_vdn_qmix.checkpoint.blueprint import Blueprint
from rllib_vdn_qmix.checkpoint.pickles import Unloadable
from rllib_vdn_qmix.checkpoint.results import find_checkpoint
from rllib_vdn_qmix.checkpoint.storage import WEIGHTS_PATH, Folder
from rllib_vdn_qmix.core.explorers import GREEDY, RANDOM
from rllib_vdn_qmix.rllib.env_runner import SAMPLER, TeamEnvRunner
from rllib_vdn_qmix.rllib.players import RANDOM_PLAYER, find_player, is_checkpoint
from rllib_vdn_qmix.rllib.policy import ACTING_CODE, TeamPolicy
from rllib_vdn_qmix.rllib.saved_config import saved_config
from rllib_vdn_qmix.rllib.variants import QMIX, IndependentQConfig
from rllib_vdn_qmix.training.advisers import Adviser
from rllib_vdn_qmix.training.sampler import Behaviour, Sampler
from rllib_vdn_qmix.training.threads import torch_threads

_PLAYING_CODE = (*ACTING_CODE, "env", "entities", "rl_module_spec", "callbacks")


@contextlib.contextmanager
def open_runner(
    checkpoint: Any,
    code: Mapping[str, Any],
    *,
    seed: int,
    env_config: Mapping[str, Any],
    most_envs: int,
    recorded_steps: int | None = None,
    with_state: bool = False,
    env_of: Any = None,
) -> Iterator[TeamEnvRunner]:
    """A runner as the saved run evaluates, which records sequences if `recorded_steps` is given.

    It plays in the env of the checkpoint `env_of`, if there is one.
    """
    folder = Folder(find_checkpoint(checkpoint))
    config = _evaluation_config(folder, code)
    if env_of not in (None, checkpoint):
        host = _evaluation_config(Folder(env_of), code)
        config.env, config.env_config = host.env, host.env_config
    _prepare(config, env_config, seed=seed)
    config.in_evaluation, config.max_seq_len = recorded_steps is None, recorded_steps
    runner = TeamEnvRunner(config=config, most_envs=most_envs, reads_state=with_state)
    try:
        trained = Blueprint.load(folder, code)
        for team in runner.plan.teams.keys() & trained.plan.teams:
            trained.check_serves(team, runner.plan.dims(team))
        # Recording or not, one seed gives the same episodes.
        runner.config.in_evaluation = True
        runner.reseed(0)
        runner.set_state(
            folder.load("state", COMPONENT_ENV_RUNNER, without=SAMPLER)
            | {COMPONENT_RL_MODULE: folder.load("state", *WEIGHTS_PATH)}
        )
        if runner.connectors:
            runner.connectors.freeze()
        with torch_threads(1):
            yield runner
    finally:
        runner.stop()


@contextlib.contextmanager
def open_player(
    player: Any,
    env: Any,
    env_config: Mapping[str, Any] | None,
    code: Mapping[str, Any],
    *,
    seed: int,
    episodes: int,
    host: Any = None,
    with_state: bool = False,
) -> Iterator[tuple[Sampler, Behaviour]]:
    """Any other player takes the place of the trained agents in the checkpoint `host`."""
    if episodes < 1:
        raise ValueError(f"episodes must be at least 1, not {episodes}.")
    player, env_config = find_player(player), env_config or {}
    if is_checkpoint(player) and not has_config(player := find_checkpoint(player)):
        player = TeamPolicy.from_checkpoint(player, **code)
    elif code and not (is_checkpoint(player) or host):
        raise TypeError(f"{sorted(code)} would replace a checkpoint's code, and there is none.")
    if hasattr(env, "step") and not isinstance(env, type):
        raise TypeError(
            "Several copies of the env are played. Give its class, its id or a creator."
        )
    options: Any = {
        "seed": seed,
        "env_config": env_config,
        "most_envs": episodes,
        "with_state": with_state,
    }
    if saved := player if is_checkpoint(player) else host:
        opened = open_runner(
            saved, {**code, **({"env": env} if env else {})}, env_of=host, **options
        )
    else:
        opened = _open_env(env, **options)
    with opened as runner:
        behaviour = Behaviour(RANDOM if player == RANDOM_PLAYER else GREEDY)
        if not (is_checkpoint(player) or player == RANDOM_PLAYER):
            behaviour = Behaviour(rule=Adviser(player, runner.sampler.envs, runner.plan))
        yield runner.sampler, behaviour


@contextlib.contextmanager
def _open_env(
    env: Any, *, seed: int, env_config: Mapping[str, Any], most_envs: int, with_state: bool
) -> Iterator[TeamEnvRunner]:
    """With the smallest of teams, for another player to stand in for."""
    config = IndependentQConfig().environment(env)
    config.training(fcnet_hiddens=[], memory_size=1, entities=None)
    _prepare(config, env_config, seed=seed)
    config = config.get_evaluation_config_object()
    runner = TeamEnvRunner(config=config, most_envs=most_envs, reads_state=with_state)
    try:
        runner.reseed(0)
        with torch_threads(1):
            yield runner
    finally:
        runner.stop()


def has_config(player: Any) -> bool:
    """An exported policy has none."""
    return is_checkpoint(player) and "config" in Folder(player).manifest()["content"]


def _evaluation_config(folder: Folder, code: Mapping[str, Any]) -> Any:
    if others := code.keys() - _PLAYING_CODE:
        raise TypeError(f"Only {list(_PLAYING_CODE)} can be handed in, not {sorted(others)}.")
    # Acting is the same under every algorithm and mixer.
    unused = ("mixer", "learner_class", "custom_evaluation_function", "demonstrations")
    algorithm = folder.load("class", lenient=True)
    algorithm = QMIX if isinstance(algorithm, Unloadable) else algorithm
    config = algorithm.get_default_config().update_from_dict(
        saved_config(folder, code, unused=unused)
    )
    config = config.get_evaluation_config_object().copy(copy_frozen=False)
    return config.environment(code["env"]) if "env" in code else config


def _prepare(config: Any, env_config: Mapping[str, Any], *, seed: int) -> None:
    if config.env is None:
        raise ValueError("There is no env to play in. Give one as env=, or --env.")
    config.environment(env_config=dict(env_config)).debugging(seed=seed)
    config.explore = config.restart_failed_sub_environments = False
    config.disable_env_checking = False
