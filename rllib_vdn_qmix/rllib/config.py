"""The config that all the algorithms share."""

import copy
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.env_context import EnvContext
from ray.util import log_once

from rllib_vdn_qmix.checkpoint.blueprint import NETWORK_CODE
from rllib_vdn_qmix.core.options import ModelOptions
from rllib_vdn_qmix.core.rules import FLAG
from rllib_vdn_qmix.envs.copies import usual_if_auto
from rllib_vdn_qmix.rllib import honoured
from rllib_vdn_qmix.rllib.env_runner import PLAN, TeamEnvRunner
from rllib_vdn_qmix.rllib.keywords import keywords_of
from rllib_vdn_qmix.rllib.learner import SETTINGS, TeamLearner
from rllib_vdn_qmix.rllib.module import TeamModule, module_spec
from rllib_vdn_qmix.rllib.offline import check_logs
from rllib_vdn_qmix.rllib.ray_internals import (
    BATCH_SIZE_PER_LEARNER,
    CONFIG_ATTRIBUTES,
    PER_MODULE_OVERRIDES,
    ConfigBase,
)
from rllib_vdn_qmix.rllib.translation import TABLE, translate
from rllib_vdn_qmix.training.combinations import check_combinations
from rllib_vdn_qmix.training.dotted import is_dotted, located
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.resolution import (
    Resolution,
    apply_resolution,
    resolve_options,
    resolve_rollout_fragment_length,
)
from rllib_vdn_qmix.training.settings import OPTIONS, Settings, as_written
from rllib_vdn_qmix.training.spellings import suggest_option

STORED_RESOLUTION = "_stored_resolution"
_RULES = {name: option.rule for name, option in OPTIONS.items()} | honoured.RULES
_RULES["_train_batch_size_is_set"] = FLAG
_RLLIB_DEFAULTS = vars(AlgorithmConfig())
# These may be given as dotted paths, as may callbacks.
_CODE = (
    *NETWORK_CODE,
    "action_space",
    "custom_evaluation_function",
    "env_to_module_connector",
    "learner_class",
    "observation_space",
    "policy_mapping_fn",
)
_TOPOLOGY = (
    "num_env_runners",
    "num_learners",
    "num_cpus_",
    "num_gpus_",
    "custom_resources_",
    "restart_",
    "ignore_env_",
    "max_num_env_",
    "env_runner_",
)


class TeamQConfig(ConfigBase):
    """RLlib's config plus the options in docs/options.md, which `training()` sets."""

    # What a variant changes in the defaults.
    variant: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class)
        self.__dict__.update(vars(Settings()))
        self._train_batch_size_is_set = False
        self._allowed_without_effect: list[str] = []
        self._runners_before = 0
        # What the logs show, so that a checkpoint opens without them.
        self._logs: dict[str, Any] = {}
        # What the automatic options resolved to in the checkpoint that this run was restored from.
        self._stored_resolution: Resolution | None = None
        self.restart_failed_sub_environments = True
        self.num_consecutive_env_runner_failures_tolerance = 10
        self.delay_between_env_runner_restarts_s = 0.0
        self.env_runner_health_probe_timeout_s = 0.1
        self.log_sys_usage = False
        self.env_runner_cls = TeamEnvRunner
        self.__dict__.update(self.variant)

    @keywords_of(Settings)
    def training(self, **options: Any) -> Self:
        """Set any option by name. Values are checked at build, so they may be search spaces."""
        inherited = {
            name: options.pop(name)
            for name in (
                "learner_class",
                "learner_connector",
                "learner_config_dict",
                "num_sgd_iter",
            )
            if name in options
        }
        super().training(**inherited)
        return self.update_from_dict(options)

    def env_runners(self, **options: Any) -> Self:
        """RLlib's `env_runners()`, which here also takes `epsilon` and `overlap_sampling`."""
        own = {
            k: options.pop(k)
            for k in list(options)
            if k in OPTIONS or k in TABLE or k == "exploration_config"
        }
        super().env_runners(**options)
        return self.update_from_dict(own)

    # The removed QMIX's configs call these.
    rollouts = exploration = env_runners

    def resources(self, **options: Any) -> Self:
        own = {key: options.pop(key) for key in list(options) if key in TABLE}
        super().resources(**options)
        return self.update_from_dict(own)

    def rl_module(self, **options: Any) -> Self:
        own = {"model_config": options.pop("model_config")} if "model_config" in options else {}
        super().rl_module(**options)
        return self.update_from_dict(own)

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        changes = {}
        for name, value in translate(config_dict, epsilon=self.epsilon).items():
            key = CONFIG_ATTRIBUTES.get(name, name) if name in _CODE else name
            self._check_name(self.attribute_for(key))
            is_code = name in _CODE or name.startswith("callbacks")
            changes[key] = _imported(name, value) if is_code else value
        # A whole config as a dict holds both sizes, whether they were set or not.
        if "train_batch_size" in changes and BATCH_SIZE_PER_LEARNER not in changes:
            changes["_train_batch_size_is_set"] = True
        for name in changes.keys() & {"optimizer", "num_envs_per_env_runner"}:
            setattr(self, name, changes.pop(name))  # RLlib refuses values that they take here.
        if "policies" in changes:
            self.multi_agent(policies=changes.pop("policies"))
        super().update_from_dict(changes)
        return self

    def validate(self) -> None:
        defaults = type(self)()
        for name, value in vars(self).items():
            if name not in vars(defaults):
                self._check_name(name, known=vars(defaults))
            elif name in _RULES:
                self.__dict__[name] = value = as_written(name, value)
                _RULES[name].check(name.removeprefix("_"), value)
            elif name in _RLLIB_DEFAULTS and not (
                honoured.is_honoured(name) or _is_default(name, value)
            ):
                raise ValueError(
                    f"{name.lstrip('_')}={value!r} cannot be honoured by {self._name}. Remove it."
                )
        self._check_combinations(defaults)
        if self.input_ == "dataset":  # RLlib would take that folder's name for Ray Data.
            self.settle(input_="./dataset")
        self.settle(_logs=check_logs(self))
        # RLlib warns that it runs on its current API stack, which is the only one here.
        log_once(f"{self._name}_on_new_api_stack")
        super().validate()

    def get_state(self) -> dict[str, Any]:
        # RLlib drops every value of -1, which would pass a mistake off as the default.
        return super().get_state() | {name: getattr(self, name) for name in _RULES}

    def to_lasting_dict(self) -> dict[str, Any]:
        """All options that have a rule, and others if changed: no RLlib internals to unpickle."""
        skipped = ["class", "initial_weights", PER_MODULE_OVERRIDES]
        if self.train_batch_sequences or self.own_batch_size_per_learner:
            # Under a later default, this one would be refused as having no effect.
            skipped += ["train_batch_size", "_train_batch_size_is_set"]
        state, ours = self.get_state(), type(self)().get_state()
        return {
            name: value
            for name, value in state.items()
            if name in ours and name not in skipped
            if name in _RULES or value != ours[name]
        }

    def get_evaluation_config_object(self) -> Any:
        """Evaluation is greedy, unless `evaluation_config` says otherwise."""
        config = super().get_evaluation_config_object()
        if config is not None:
            config._runners_before = self.num_env_runners + 1
            if "explore" not in (self.evaluation_config or {}):
                config.explore = False
        return config

    @property
    def settings(self) -> Settings:
        """The options before `resolve_settings`."""
        values = dict(vars(self))
        if self.own_batch_size_per_learner:
            values["train_batch_size"] = self.total_train_batch_size
        if self._logs.get("alone") and self.entities == "auto":
            # An evaluation env may describe sets that the dataset's spaces do not.
            values["entities"] = None
        return Settings.of(values)

    def resolve_options(self, plan: Plan, stored: Resolution | None = None) -> Resolution:
        """Return the values of the automatic options for the env and teams of `plan`."""
        return resolve_options(
            self.settings,
            plan,
            is_offline_only=bool(self._logs.get("alone")),
            stored=stored or self._stored_resolution,
        )

    def resolve_settings(self, plan: Plan, stored: Resolution | None = None) -> Settings:
        return apply_resolution(self.settings, self.resolve_options(plan, stored))

    @property
    def is_offline(self) -> bool:
        """To RLlib this would mean that Ray Data reads the logs."""
        return False

    @property
    def has_only_logs(self) -> bool:
        return self.env is None and self.input_ != "sampler"

    @property
    def logs(self) -> Mapping[str, Any]:
        """Their `agents` and `state_size`; empty if there are none."""
        return self._logs

    @property
    def topology(self) -> list[Any]:
        """The settings that shape Ray's actors. Configs that agree in these can share them."""
        sides = (self, self.get_evaluation_config_object())
        shaping = [
            item for side in sides for item in vars(side).items() if item[0].startswith(_TOPOLOGY)
        ]
        return [bool(self.evaluation_interval), self.learner_class, shaping]

    def env_context(self, *, worker_index: int, vector_index: int) -> EnvContext:
        """Evaluation's runners are numbered after training's, as people derive ports from that."""
        return EnvContext(
            copy.deepcopy(dict(self.env_config)),
            self._runners_before + worker_index,
            vector_index,
            num_workers=self._runners_before + self.num_env_runners,
        )

    @property
    def samples_beside_learner(self) -> bool:
        """Whether one process steps the envs, and holds a learner on the CPU."""
        elsewhere = self.num_env_runners or self.num_learners or self.num_gpus_per_learner
        return not elsewhere and not self.has_only_logs

    @property
    def has_second_core(self) -> bool:
        """Whether the main process keeps one core for sampling, and leaves the rest to updates."""
        overlaps = self.overlap_sampling and self.samples_beside_learner
        return overlaps and self.num_cpus_for_main_process >= 2

    @property
    def learner_threads(self) -> float:
        own = 1 if self.num_cpus_per_learner == "auto" else float(self.num_cpus_per_learner)
        main = self.num_cpus_for_main_process - self.has_second_core
        return own if self.num_learners else max(own, main)

    @property
    def most_envs(self) -> int:
        """The envs that a runner has use for."""
        count, duration = usual_if_auto(self.num_envs_per_env_runner), self.evaluation_duration
        is_counted = self.evaluation_duration_unit == "episodes" and duration != "auto"
        if self.in_evaluation and is_counted and not self.custom_evaluation_function:
            return min(count, math.ceil(duration / max(self.num_env_runners, 1)))
        return count

    def get_rollout_fragment_length(self, worker_index: int = 0) -> int:
        if self.rollout_fragment_length != "auto":
            return self.rollout_fragment_length
        return resolve_rollout_fragment_length(usual_if_auto(self.num_envs_per_env_runner))

    def build_learner_connector(self, *args: Any, **kwargs: Any) -> None:
        """Batches leave replay complete. RLlib's own pipeline would only take time to build."""

    def get_default_learner_class(self) -> type[TeamLearner]:
        return TeamLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=TeamModule)

    def get_multi_rl_module_spec(
        self, *, spaces: Mapping[str, Any], inference_only: bool = False, **_: Any
    ) -> MultiRLModuleSpec:
        """One module per team and per scripted policy, from an env runner's `get_spaces()`."""
        settings = self.resolve_settings(spaces[PLAN])
        spec = module_spec(spaces[PLAN], settings.part(ModelOptions), inference_only=inference_only)
        # The spec is all that a learner receives besides the config.
        spec.model_config = {SETTINGS: settings.for_updates()}
        return spec

    @property
    def _name(self) -> str:
        return getattr(self.algo_class, "__name__", type(self).__name__)

    def _check_name(self, name: str, known: Any = None) -> None:
        known = {
            *(known or vars(self)),
            "train_batch_size_per_learner",
            "rl_module_spec",
            "multiagent",
            "class",
        }
        if name not in known and not name.startswith("__"):
            public = [option for option in (*known, *TABLE) if not option.startswith("_")]
            raise ValueError(f"{self._name} has no option {name!r}.{suggest_option(name, public)}")

    def _check_combinations(self, defaults: TeamQConfig) -> None:
        check_combinations(
            Settings.of(vars(self)),
            defaults.settings,
            algorithm=self._name,
            allowed=self._allowed_without_effect,
        )
        can_overlap = self.num_env_runners or self.in_evaluation or self.samples_beside_learner
        if self.overlap_sampling and not can_overlap:
            raise ValueError(
                "Beside remote learners or a GPU, overlap_sampling needs another process to sample "
                "in: set num_env_runners, or overlap_sampling=False. Without an env, remove it."
            )

        if not (per_learner := self.own_batch_size_per_learner):
            return
        if self.train_batch_sequences:
            raise ValueError(
                "train_batch_size_per_learner has no effect beside train_batch_sequences. "
                "Remove it."
            )
        is_set = self._train_batch_size_is_set or self.train_batch_size != defaults.train_batch_size
        if is_set and self.train_batch_size != self.total_train_batch_size:
            raise ValueError(
                f"train_batch_size is {self.train_batch_size}, but train_batch_size_per_learner="
                f"{per_learner} makes batches of {self.total_train_batch_size}. Set only one of "
                "the two."
            )


def _imported(name: str, value: Any) -> Any:
    if type(value) is list:
        return [_imported(name, part) for part in value]
    return located(name, value) if is_dotted(value) else value


def _is_default(name: str, value: Any) -> bool:
    default = _RLLIB_DEFAULTS[name]
    if isinstance(default, str):
        return str(getattr(value, "value", value)).lower() == default.lower()
    return bool(value is default or value == default)
