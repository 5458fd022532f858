"""Every private name of RLlib's and Tune's that this package uses, behind a public one.

tests/rllib/test_ray_internals.py fails with the name of any that Ray has changed.
"""

import contextlib
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any

from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.checkpoints import Checkpointable
from ray.train._internal.session import _TrainingResult
from ray.tune.registry import ENV_CREATOR, _global_registry

# A config's attributes, by the names under which users set them.
CONFIG_ATTRIBUTES = {
    "env_to_module_connector": "_env_to_module_connector",
    "learner_class": "_learner_class",
    "rl_module_spec": "_rl_module_spec",
    "train_batch_size_per_learner": "_train_batch_size_per_learner",
}
BATCH_SIZE_PER_LEARNER = CONFIG_ATTRIBUTES["train_batch_size_per_learner"]
MODEL_CONFIG, PER_MODULE_OVERRIDES = "_model_config", "_per_module_overrides"
# What RLlib itself notes on a config.
CONFIG_NOTES = (
    "_dont_auto_sync_env_runner_states",
    "_is_atari",
    "_is_frozen",
    "_prior_exploration_config",
    "_validate_config",
    PER_MODULE_OVERRIDES,
)


class ConfigBase(AlgorithmConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self._dont_auto_sync_env_runner_states = True

    @property
    def own_connectors(self) -> Callable[..., Any] | None:
        return self._env_to_module_connector

    @property
    def own_module_spec(self) -> Any:
        return self._rl_module_spec

    @property
    def own_batch_size_per_learner(self) -> int | None:
        """None unless the user has set it."""
        return self._train_batch_size_per_learner

    def settle(self, **chosen: Any) -> None:
        """Note what was chosen at build, though the config is frozen by then."""
        for name, value in chosen.items():
            object.__setattr__(self, name, value)

    def attribute_for(self, key: str) -> str:
        """The attribute that a key of a dict config sets."""
        return self._translate_special_keys(key, warn_deprecated=False)


class AlgorithmBase(Algorithm):
    """A subclass implements the first five methods."""

    @staticmethod
    def creator_of(env: Any) -> Any:
        raise NotImplementedError

    def finish_setup(self) -> None:
        """The last step of `setup` before `on_algorithm_init`."""
        raise NotImplementedError

    def finish_iteration(self) -> None:
        """Follows an iteration's training steps, and comes before its evaluation."""
        raise NotImplementedError

    def evaluate_during(self, training: Future) -> tuple[int, int]:
        """Evaluate for the duration "auto". Returns the env steps and agent steps played."""
        raise NotImplementedError

    def own_evaluation(self) -> contextlib.AbstractContextManager[None]:
        """The context in which RLlib plays an evaluation of a fixed duration."""
        raise NotImplementedError

    @property
    def own_class(self) -> type:
        """In a trial, an algorithm is of a subclass that Ray made, full of Ray's own code."""
        return getattr(self, "__ray_actor_class__", type(self))

    @property
    def is_trial(self) -> bool:
        return bool(self._storage)

    @property
    def own_folder(self) -> tuple[str, Any]:
        """The trial's lasting folder, or else the `logdir`, and its filesystem."""
        storage = self._storage
        return (
            (storage.trial_fs_path, storage.storage_filesystem) if storage else (self.logdir, None)
        )

    def set_iteration(self, iteration: int) -> None:
        self._iteration = iteration

    def set_env(self, env: Any) -> None:
        self._env_id, self.env_creator = self._get_env_id_and_creator(env, self.config)

    def evaluate_as_in_training(self) -> dict[str, Any]:
        return self._run_one_evaluation()

    def on_learners(self, func: Callable[[Any], Any]) -> list[Any]:
        """What `func` returns for each learner. An error in one is raised."""
        results = self.learner_group.foreach_learner(func, healthy_only=False, mark_healthy=True)
        return self.learner_group._get_results(results)

    @classmethod
    def _get_env_id_and_creator(cls, env_specifier: Any, config: Any) -> tuple[Any, Any]:
        return getattr(env_specifier, "__name__", env_specifier), cls.creator_of(env_specifier)

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: Any) -> bool:
        """A local one is left to the subclass."""
        return eval_config.evaluation_num_env_runners > 0

    def _evaluate_on_local_env_runner(self, env_runner: Any) -> Any:
        with self.own_evaluation():
            return super()._evaluate_on_local_env_runner(env_runner)

    def _evaluate_with_fixed_duration(self) -> Any:
        with self.own_evaluation():
            return super()._evaluate_with_fixed_duration()

    def _set_up_metrics(self) -> None:
        super()._set_up_metrics()
        self.finish_setup()

    def _run_one_training_iteration(self) -> Any:
        results = super()._run_one_training_iteration()
        self.finish_iteration()
        return results

    def _evaluate_with_auto_duration(self, parallel_train_future: Future) -> Any:
        return None, *self.evaluate_during(parallel_train_future), []


class LearnerBase(TorchLearner):
    @property
    def module_specs(self) -> dict[str, Any]:
        return self._module_spec.rl_module_specs

    def clear_optimizers(self) -> None:
        self._optimizer_parameters.clear()
        self._named_optimizers.clear()
        self._module_optimizers.clear()

    def _make_modules_ddp_if_necessary(self) -> None:
        """The trainer sums the gradients itself."""


class ModuleBase(TorchRLModule):
    def act(self, batch: dict[str, Any]) -> dict[str, Any]:
        """What each of the `forward_*` methods returns."""
        raise NotImplementedError

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return self.act(batch)


def is_wanted(owner: Checkpointable, name: str, components: Any, not_components: Any) -> bool:
    """Whether these arguments of `get_state` ask for the component `name`."""
    return owner._check_component(name, components, not_components)


def parts_of(owner: Checkpointable, name: str, components: Any) -> list[str] | None:
    return owner._get_subcomponents(name, components)


def registered_env(name: str) -> Callable[[Any], Any] | None:
    known = _global_registry.contains(ENV_CREATOR, name)
    return _global_registry.get(ENV_CREATOR, name) if known else None


def agent_id_set(env: Any) -> Collection[Any]:
    """Where older MultiAgentEnvs list their agents."""
    return getattr(env, "_agent_ids", None) or ()


def freeze_filter(connector: Any) -> None:
    """Stop a connector such as MeanStdFilter from adapting."""
    if hasattr(connector, "_update_stats"):
        connector._update_stats = False


def hand_checkpoint(trial: Any, path: str, result: dict[str, Any]) -> None:
    """Have a trial that has yet to start go on from there."""
    trial.on_checkpoint(_TrainingResult(tune.Checkpoint(path), result))
