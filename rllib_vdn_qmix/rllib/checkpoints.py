"""Saving and restoring, in a folder that RLlib's `Algorithm.from_checkpoint` can open too."""

import dataclasses
import json
import logging
import pickle
import tempfile
from typing import Any, Self

import ray
import torch
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_vdn_qmix.checkpoint import pickles
from rllib_vdn_qmix.checkpoint.blueprint import Blueprint
from rllib_vdn_qmix.checkpoint.errors import CheckpointError, require
from rllib_vdn_qmix.checkpoint.storage import MANIFEST, Folder
from rllib_vdn_qmix.core.options import ModelOptions
from rllib_vdn_qmix.envs.copies import Copies
from rllib_vdn_qmix.rllib.config import STORED_RESOLUTION, TeamQConfig
from rllib_vdn_qmix.rllib.ray_internals import AlgorithmBase
from rllib_vdn_qmix.rllib.saved_config import saved_config
from rllib_vdn_qmix.training.resolution import Resolution

logger = logging.getLogger(__name__)


class CheckpointedAlgorithm(AlgorithmBase):
    """Stores what `get_state` returns as plain data, in place of RLlib's tree of pickles."""

    config: TeamQConfig
    # Whether it is being built only to take a checkpoint's state.
    is_reopened = False

    @property
    def blueprint(self) -> Blueprint:
        raise NotImplementedError

    def adopt_copies(self, saved: Copies) -> None:
        raise NotImplementedError

    def adopt_resolution(self, stored: Resolution) -> None:
        raise NotImplementedError

    def __new__(cls, *args: Any, restoring: bool = False, **kwargs: Any) -> Any:
        """RLlib's own `from_checkpoint` passes `restoring`."""
        return _Unopened() if restoring else super().__new__(cls)

    def __init__(self, config: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__({} if config is None else config, *args, **kwargs)

    def get_ctor_args_and_kwargs(self) -> tuple[tuple, dict[str, Any]]:
        return (self.config.to_lasting_dict(),), {}

    def save_to_path(
        self,
        path: Any = None,
        *,
        state: Any = None,
        filesystem: Any = None,
        use_msgpack: bool = False,
    ) -> str:
        if use_msgpack:
            raise ValueError(
                "use_msgpack cannot be honoured: checkpoints are JSON and arrays already."
            )
        blueprint = self.blueprint
        resolution = self.config.resolve_options(blueprint.plan)
        content = {
            "class": self.own_class,
            "config": self.config.to_lasting_dict() | {STORED_RESOLUTION: resolution},
            "blueprint": blueprint.to_plain(),
            "state": state or self.get_state(),
        }
        constructor = {
            "class": CheckpointedAlgorithm,
            "ctor_args_and_kwargs": ((), {"restoring": True}),
        }
        for_rllib = {
            self.CLASS_AND_CTOR_ARGS_FILE_NAME: pickle.dumps(constructor),
            "rllib_checkpoint.json": json.dumps(
                {"type": "Algorithm", "checkpoint_version": "2.1"}
            ).encode(),
            "algorithm_state.pkl": pickle.dumps({"see": MANIFEST}),
        }
        folder = Folder(path or tempfile.mkdtemp(), filesystem)
        folder.save(content, beside=for_rllib)
        return folder.location

    def restore_from_path(
        self, path: Any, *, component: str | None = None, filesystem: Any = None, **given: Any
    ) -> None:
        """All is read and checked before anything changes. `given` is as in `from_checkpoint`."""
        if component is not None:
            raise ValueError(
                "component= cannot be honoured. To load one team, pass "
                "TeamPolicy.from_checkpoint(path, team).get_weights() to set_weights."
            )
        folder = Folder(path, filesystem)
        saved = Blueprint.load(folder, given)
        resolution = folder.load("config", STORED_RESOLUTION)
        options = self.config.resolve_settings(self.blueprint.plan, resolution).part(ModelOptions)
        is_same_team = dataclasses.replace(self.blueprint, options=options).check_fits(saved)
        state = folder.load("state")
        if not is_same_team:
            # What the other team played is of no use to this one.
            state["experience"] |= {"replays": {}, "samplers": {}}
            state["env_runner"].pop("sampler", None)
            del state["report"], state["metrics_logger"]
            state.pop("judge", None)
        self.adopt_copies(saved.plan.copies)
        self.adopt_resolution(resolution)
        self.set_state(state)

    @staticmethod
    def is_checkpoint(path: Any, filesystem: Any = None) -> bool:
        return Folder(path, filesystem).has_manifest

    @classmethod
    def from_checkpoint(cls, path: Any, filesystem: Any = None, **given: Any) -> Self:
        """Rebuild the algorithm under its saved config, or under `config=`.

        Any option that is `given` replaces the saved one, such as a `mixer` that does not load.
        """
        folder = Folder(path, filesystem)
        saved = _class_for(folder, cls)
        if not issubclass(saved, cls):
            raise CheckpointError(
                f"The checkpoint at {folder.location} is of {saved.__name__}, not {cls.__name__}. "
                f"Use {saved.__name__}.from_checkpoint."
            )
        algorithm = saved.__new__(saved)
        algorithm.is_reopened = True
        algorithm.__init__(_config_for(folder, given))
        algorithm.restore_from_path(path, filesystem=filesystem, **given)
        return algorithm


class _Unopened(Algorithm):
    """What RLlib's own `from_checkpoint` builds where its unpickling first imports this package.

    It names the folder only next. Then this becomes the algorithm, from the manifest alone, since
    what RLlib unpickled may hold another Python's bytecode.
    """

    def __init__(self) -> None:
        pass

    def restore_from_path(self: Any, path: Any, filesystem: Any = None, **given: Any) -> None:
        folder = Folder(path, filesystem)
        self.__class__, self.is_reopened = _class_for(folder, CheckpointedAlgorithm), True
        self.__init__(_config_for(folder, given))
        self.restore_from_path(path, filesystem=filesystem, **given)


def _class_for(folder: Folder, asked: type) -> Any:
    saved = folder.load("class", lenient=True)
    if asked is CheckpointedAlgorithm:
        require("algorithm class", saved, remedy="Define it, and call its own from_checkpoint.")
    return asked if isinstance(saved, pickles.Unloadable) else saved


def _config_for(folder: Folder, given: dict[str, Any]) -> Any:
    if (config := given.pop("config", None)) is None:
        return _without_missing_gpus(saved_config(folder, given))
    if given:
        raise ValueError(f"config replaces all the saved options. Set {list(given)} in it.")
    return config


def _without_missing_gpus(config: Any) -> Any:
    """A saved config, for a machine that may have no GPU."""
    wanted = {key: 0 for key, value in config.items() if key.startswith("num_gpus_per_") and value}
    on_cluster = (
        config.get("num_learners") and ray.is_initialized() and ray.cluster_resources().get("GPU")
    )
    if not wanted or torch.cuda.is_available() or on_cluster:
        return config
    logger.warning("This run used a GPU, and there is none here. It goes on on the CPU.")
    return dict(config) | wanted
