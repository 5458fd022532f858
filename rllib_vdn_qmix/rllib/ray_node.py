"""The private names that start and end Ray. Unlike `ray_internals`, this imports no RLlib."""

import contextlib
from collections.abc import Iterator
from itertools import chain
from typing import Any
from unittest import mock

import psutil
import ray
from ray._private import ray_constants
from ray._private.node import Node

# Tune gives every trial's worker these, and Ray keeps workers apart by them.
TRIAL_VARIABLES = {"PL_DISABLE_FORK": "1", "RAY_CHDIR_TO_TRIAL_DIR": "0"}


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """A Ray that is started within listens on loopback, and has only the processes that it needs.

    Without a dashboard, the API server does nothing but gather usage statistics, and it asks cloud
    metadata addresses where it runs even when those are off. The two monitors serve a cluster that
    grows, and a driver that prints its workers' logs.
    """
    ray_constants.ENABLE_RAY_CLUSTER = False
    unneeded = ("start_api_server", "start_monitor", "start_log_monitor")
    with mock.patch.multiple(Node, **dict.fromkeys(unneeded, mock.DEFAULT)):
        yield


def shut_down() -> None:
    """Ray would ask each process to end and wait a second, though ours have that signal blocked."""
    end = Node.kill_all_processes

    def at_once(node: Node, **options: Any) -> None:
        # Left alone, the raylet's agents would outlive it by a minute.
        family = [
            psutil.Process(process.pid).children(True) for _, process in node.live_processes()
        ]
        end(node, **options | {"allow_graceful": False})
        for child in chain(*family):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()

    with mock.patch.object(Node, "kill_all_processes", at_once):
        ray.shutdown()


def without_usage_tags() -> contextlib.AbstractContextManager[Any]:
    """For statistics that are never sent, Tune would import every tracker that is installed."""
    return mock.patch("ray.air._internal.usage.tag_callbacks")
