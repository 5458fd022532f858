"""From an env's id to its creator, and from a creator to the batched team interface."""

import annotationlib
import contextlib
import difflib
import importlib
import inspect
import pydoc
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import gymnasium as gym
import pettingzoo
from pettingzoo.utils import AssertOutOfBoundsWrapper, OrderEnforcingWrapper
from pettingzoo.utils.conversions import aec_to_parallel_wrapper

from rllib_vdn_qmix.envs import mamujoco
from rllib_vdn_qmix.envs.adapters import kinds
from rllib_vdn_qmix.envs.batched import BatchedEnv
from rllib_vdn_qmix.envs.copies import Copies, usual_if_auto
from rllib_vdn_qmix.envs.env_list import EnvList
from rllib_vdn_qmix.envs.failures import Failures
from rllib_vdn_qmix.envs.foraging import ForagingRenderWrapper
from rllib_vdn_qmix.envs.info import EnvError
from rllib_vdn_qmix.envs.layers import layers, required
from rllib_vdn_qmix.envs.replication import Meter, add_affordable_copies, add_copies
from rllib_vdn_qmix.envs.simulators.simulator import Simulator
from rllib_vdn_qmix.envs.simulators.vmas_env import VmasEnv
from rllib_vdn_qmix.envs.team_envs import TeamEnvs, close_all

type Creator = Callable[[Any], Any]

# Ids that start like this come from that package, which a Tune trial's process has yet to import.
_PACKAGES = {
    "mpe/": "mpe2",
    "Foraging-": "lbforaging",
    "rware-": "rware",
    "smaclite/": "smaclite",
    "vmas/": "vmas",
    "jaxmarl/": "jaxmarl",
    "mamujoco/": "gymnasium_robotics",
}
_GUARDS = (AssertOutOfBoundsWrapper, OrderEnforcingWrapper)
_NOT_ON_PYPI = {"smaclite": "git+https://github.com/uoe-agents/smaclite"}
# How a parameter that gets the whole `env_config` is named or annotated.
_WHOLE_NAME = re.compile(r"conf|cfg|context|ctx|options|settings|params|args|^_$")
_WHOLE_TYPE = re.compile(r"dict|mapping|config|context|\bany\b", re.IGNORECASE)


def find_creator(env_id: str) -> Creator | None:
    """For a PettingZoo, Gymnasium, "vmas/" or "jaxmarl/" id, "module:id" or a class's path."""
    package = next((name for start, name in _PACKAGES.items() if env_id.startswith(start)), None)
    if package is None and ":" in env_id:
        package, env_id = env_id.split(":", 1)
    if package:
        try:
            importlib.import_module(package)
        except ModuleNotFoundError as error:
            source = _NOT_ON_PYPI.get(package, package)
            raise EnvError(f"The env {env_id!r} needs {error.name}: pip install {source}") from None
    if env_id.startswith(("vmas/", "jaxmarl/")):
        return partial(_make_simulator, env_id)
    if env_id.startswith("mamujoco/"):
        return partial(mamujoco.make, env_id.removeprefix("mamujoco/"))
    for registry in (pettingzoo.parallel_registry, pettingzoo.aec_registry):
        if spec := registry.get(env_id) or registry.get(env_id.replace("_v", "-v")):
            return partial(_make_pettingzoo, spec)
    if env_id in gym.registry:
        return partial(_make_gymnasium, gym.registry[env_id])
    located: Any = pydoc.locate(env_id) if "." in env_id else None
    return partial(_make_by_path, located) if callable(located) else None


def unknown_env(env_id: str) -> EnvError:
    known = [*pettingzoo.parallel_registry, *pettingzoo.aec_registry, *gym.registry]
    nearest = difflib.get_close_matches(env_id, known, n=1)
    return EnvError(
        f"No env is registered as {env_id!r}."
        + (f" Did you mean {nearest[0]!r}?" if nearest else "")
        + " Register your own with ray.tune.register_env(name, creator), in this process."
    )


def make_envs(
    create: Callable[[int], Any],
    *,
    num_envs: int | Literal["auto"],
    most_envs: int | None = None,
    probe: bool = False,
    with_state: bool,
    mask_key: str,
    failures: Failures,
    adapt: kinds.Adapt = kinds.adapt,
) -> TeamEnvs:
    """The envs, or the one simulator, that `create(index)` returns. A failure closes them.

    Of `num_envs`, only `most_envs` are made. With `probe`, copies that share state are refused.
    """
    most_envs = most_envs or usual_if_auto(num_envs)
    meter = Meter() if num_envs == "auto" else None
    options: dict[str, Any] = {"with_state": with_state, "mask_key": mask_key, "failures": failures}
    made = [create(0)]
    envs: TeamEnvs
    try:
        if simulator := _as_batched(made[0], most_envs):
            envs = Simulator(simulator, lambda: _as_batched(create(0), most_envs), **options)
            is_own = envs.num_envs != most_envs
            envs.copies = Copies(envs.num_envs if is_own else usual_if_auto(num_envs))
            return envs
        envs = EnvList(made[0], create, adapt=adapt, **options)
        made = envs.envs
        if meter:
            envs.copies = add_affordable_copies(envs, meter, most=most_envs)
        else:
            add_copies(envs, most_envs, probe=probe)
            envs.copies = Copies(usual_if_auto(num_envs))
        return envs
    except BaseException:
        with contextlib.suppress(Exception):
            close_all(made)
        raise


def _as_batched(env: Any, num_envs: int) -> Any:
    # A wrapper that keeps JaxMARL's step(key, state, actions) need not inherit from anything.
    is_functional = hasattr(env, "step") and len(required(env.step)) == 3
    classes = (cls for e in (layers(env) if is_functional else [env]) for cls in type(e).__mro__)
    packages = {cls.__module__.partition(".")[0] for cls in classes}
    if "vmas" in packages and hasattr(env, "scenario"):
        return VmasEnv(env)
    if "jaxmarl" in packages:
        from rllib_vdn_qmix.envs.simulators.jaxmarl_env import JaxMarlEnv

        return JaxMarlEnv(env, num_envs)
    return env if isinstance(env, BatchedEnv) else None


def _make_pettingzoo(spec: pettingzoo.EnvSpec, env_config: Any) -> Any:
    """Two wrappers that only guard against misuse take a sixth of a quick env's time."""
    env = spec.make(**env_config)
    while type(env) is aec_to_parallel_wrapper and type(env.aec_env) in _GUARDS:
        env.aec_env = env.aec_env.env
    return env


def _make_gymnasium(spec: Any, env_config: Any) -> Any:
    # Gymnasium's checker objects to a reward per agent.
    env = gym.make(spec, **{"disable_env_checker": True, **env_config})
    if spec.id.startswith("Foraging-") and env_config.get("render_mode") == "rgb_array":
        return ForagingRenderWrapper(env)
    return env


def _make_by_path(create: Callable[..., Any], env_config: Any) -> Any:
    """RLlib spreads `env_config` into keywords here, though envs mostly take it whole."""
    signature = inspect.signature(create, annotation_format=annotationlib.Format.STRING)
    try:
        signature.bind(**env_config)
    except TypeError as error:
        if _takes_whole(signature, env_config):
            return create(env_config)
        names = list(signature.parameters)
        unknown = [str(key) for key in env_config if key not in names]
        nearest = unknown and difflib.get_close_matches(unknown[0], names, n=1)
        raise EnvError(
            f"env_config does not fit {create.__name__}({', '.join(names)}): "
            + (f"it takes no {unknown[0]!r}." if unknown else f"{error}.")
            + (f" Did you mean {nearest[0]!r}?" if nearest else "")
            + " To get the settings as one dict, name its first parameter env_config."
        ) from None
    return create(**env_config)


def _takes_whole(signature: inspect.Signature, env_config: Any) -> bool:
    """Whether the first parameter is meant for all the settings, and is not just one of them."""
    if not signature.parameters:
        return False
    first, *others = signature.parameters.values()
    if first.name in env_config or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD):
        return False
    if _WHOLE_NAME.search(first.name) or isinstance(first.default, Mapping):
        return True
    if first.annotation is not first.empty:
        return bool(_WHOLE_TYPE.search(str(first.annotation)))
    misspelt = difflib.get_close_matches(first.name, list(map(str, env_config)))
    return not (others or misspelt) and first.default in (None, first.empty)


def _make_simulator(env_id: str, env_config: Any) -> BatchedEnv:
    package, name = env_id.split("/", 1)
    options = {"num_envs": env_config.num_envs, **env_config}
    if package == "vmas":
        return VmasEnv.make(name, **options)
    from rllib_vdn_qmix.envs.simulators.jaxmarl_env import JaxMarlEnv

    return JaxMarlEnv.make(name, **options)
