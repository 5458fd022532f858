"""Which of RLlib's own settings take effect, beside the options. Changing any other is refused."""

from rllib_vdn_qmix.core.rules import NONE, one_of, whole
from rllib_vdn_qmix.rllib.ray_internals import (
    BATCH_SIZE_PER_LEARNER,
    CONFIG_ATTRIBUTES,
    CONFIG_NOTES,
)

# These have a range that RLlib does not check.
RULES = {
    BATCH_SIZE_PER_LEARNER: whole(1) | NONE,
    "num_env_runners": whole(0),
    "num_learners": whole(0),
    "framework_str": one_of(["torch"]),
    "evaluation_interval": whole(0) | NONE,
    "evaluation_duration_unit": one_of(["episodes", "timesteps"]),
    "evaluation_num_env_runners": whole(0),
    "metrics_num_episodes_for_smoothing": whole(1),
    "num_consecutive_env_runner_failures_tolerance": whole(0),
}
_NAMES = """
    env env_config normalize_actions clip_actions policies policy_mapping_fn policies_to_train
    count_steps_by episode_lookback_horizon create_env_on_local_worker sample_timeout_s
    validate_env_runners_after_construction learner_config_dict local_gpu_idx placement_strategy
    custom_evaluation_function in_evaluation min_time_s_per_iteration log_level log_sys_usage
    min_train_timesteps_per_iteration stats_cls_lookup ignore_env_runner_failures
    max_num_env_runner_restarts delay_between_env_runner_restarts_s simple_optimizer algo_class
    observation_space action_space
""".split()  # noqa: SIM905
_PREFIXES = (
    "callbacks_",
    "custom_resources_",
    "env_runner_",
    "evaluation_",
    "num_cpus_",
    "num_gpus_per_",
    "restart_failed_",
)


def is_honoured(name: str) -> bool:
    return name in (*_NAMES, *CONFIG_ATTRIBUTES.values(), *CONFIG_NOTES) or name.startswith(
        _PREFIXES
    )
