"""What a config with logs must hold, and what it notes of them."""

from typing import Any

from rllib_vdn_qmix.training.logs.files import LogFiles


def check_logs(config: Any) -> dict[str, Any]:
    """The config's `logs`. A checkpoint keeps them, so that it opens without the files."""
    logs = dict(config.logs) if config.input_ != "sampler" else {}
    if config.input_ != "sampler" and logs.get("input") != str(config.input_):
        files = LogFiles(config.input_)
        logs = {
            "input": str(config.input_),
            "agents": files.agents(),
            "state_size": files.state_size(),
        }
    if config.in_evaluation:
        return logs
    if logs and config.own_connectors:
        raise ValueError("Logs cannot pass through env_to_module_connector. Remove it.")
    spaces = [space is not None for space in (config.observation_space, config.action_space)]
    if not config.has_only_logs:
        if any(spaces):
            raise ValueError(
                "observation_space and action_space are for logs without an env. Remove them."
            )
    elif not all(spaces):
        raise ValueError(
            "To learn from logs alone, give environment(observation_space=..., action_space=...). "
            "Or give an env, and they are a warm start."
        )
    elif config.num_env_runners or config.demonstrations is not None:
        raise ValueError("Without an env, leave out num_env_runners and demonstrations.")
    return logs and logs | {"alone": config.has_only_logs}
