"""Builds an env as training would, for `analysis.check`."""

from typing import Any

from rllib_vdn_qmix.analysis.check import EnvReport, inspect_env
from rllib_vdn_qmix.core.controllers import SequenceLengthController
from rllib_vdn_qmix.envs.replication import MEASURED_COPIES
from rllib_vdn_qmix.rllib.config import TeamQConfig
from rllib_vdn_qmix.rllib.env_runner import TeamEnvRunner
from rllib_vdn_qmix.rllib.variants import QMIXConfig
from rllib_vdn_qmix.training.threads import torch_threads


def check_env(env: Any, env_config: dict | None = None, *, steps: int = 500) -> EnvReport:
    """Play `steps` random steps, without starting Ray. Raises what training would, if anything.

    Args:
        env: An id, a creator, an env, or a whole config with its teams and connectors.
        env_config: For the id or the creator.
    """
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}.")
    is_made = hasattr(env, "step") and not isinstance(env, type)
    if is_made and env_config:
        raise ValueError("env_config is for an id or a creator; this env is made already.")
    if isinstance(env, TeamQConfig):
        config: Any = env.copy(copy_frozen=False)
    else:
        config = QMIXConfig().environment((lambda _: env) if is_made else env)
    config.environment(env_config=env_config or {}, disable_env_checking=False)
    config.fault_tolerance(restart_failed_sub_environments=False)
    config.validate()
    length = config.max_seq_len
    config.max_seq_len = min(
        length if isinstance(length, int) else SequenceLengthController.max_steps, steps
    )
    if is_made:
        config.num_envs_per_env_runner = 1
    runner = TeamEnvRunner(config=config, most_envs=MEASURED_COPIES)
    try:
        with torch_threads(1):
            return inspect_env(runner.sampler, steps=steps)
    finally:
        if is_made:
            runner.sampler.envs.envs.clear()  # Its owner closes it.
        runner.stop()
