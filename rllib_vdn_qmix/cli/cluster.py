"""The Ray that a command runs on. Nothing here imports RLlib, so Ray can start before that."""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator

import ray

from rllib_vdn_qmix.rllib import signals
from rllib_vdn_qmix.rllib.ray_node import TRIAL_VARIABLES, loopback_only, shut_down

# Ray's usual spare workers lack Tune's variables, so no trial could use them. One that imports
# numpy before it has a task has not been told its number of threads.
_WARM_WORKERS = {
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_idle_worker_killing_time_threshold_ms": "20000",
    "RAY_preload_python_modules": "rllib_vdn_qmix.rllib.variants",
    "OMP_NUM_THREADS": "1",
}


@contextlib.contextmanager
def connected(address: str | None = None, *, warm: bool = False) -> Iterator[None]:
    """Join the cluster at `address`, or start a Ray that talks to loopback and nothing else.

    A new Ray that is `warm` starts a worker at once, which imports what the first trial needs.
    """
    if ray.is_initialized() and address is None:
        yield
        return
    # Trials stay in the user's folder, where relative paths in an env's config lead.
    os.environ.update(TRIAL_VARIABLES, RAY_USAGE_STATS_ENABLED="0")
    # Tune's newer output prints a table even when it is told to be silent.
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"
    quiet = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    if address:
        ray.init(address, **quiet)
    else:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
        added = {name: v for name, v in _WARM_WORKERS.items() if warm and name not in os.environ}
        os.environ.update(added)
        with loopback_only(), signals.shielded():
            ray.init("local", include_dashboard=False, **quiet)
        for name in added:
            del os.environ[name]
        if warm:
            _start_a_worker()
    try:
        yield
    finally:
        shut_down()


def _start_a_worker() -> None:
    """Ray starts one for any task that waits, but gives no trial one that has run a task."""
    impossible = {"runtime_env": {"env_vars": TRIAL_VARIABLES}, "resources": {"nothing": 1}}
    ray.remote(**impossible)(lambda: None).remote()
