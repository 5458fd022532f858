"""The settings of the papers, which count in episodes where this package counts in steps."""

from typing import Any

from rllib_vdn_qmix.rllib.variants import config_of

_OWN: dict[str, dict[str, Any]] = {
    "QMIX": {"mixer_init": "random"},
    "WQMIX": {"mixer_init": "random", "central_embed_dim": 256, "alpha": 0.1},
    "QPLEX": {"attention_heads": 10, "attention_layers": 3},
    "QTRAN": {"mixing_embed_dim": 64, "central_embed_dim": 64, "nopt_loss_coeff": 0.1},
}


def papers_preset(algorithm: str, *, episode_steps: int) -> dict[str, Any]:
    """PyMARL's options for the algorithm of that Tune name, for episodes of that many steps."""
    config_of(algorithm)
    return {
        "gamma": 0.99,
        "truncation": "bootstrap",
        "td_lambda": 0,
        "entities": None,
        "mixer_observes_time": False,
        "layer_norm": False,
        "scale_inputs": False,
        "scale_rewards": False,
        "optimizer": "rmsprop",
        "lr": 5e-4,
        "weight_decay": 0,
        "average_over_updates": 1,
        "explorer": "epsilon_greedy",
        "epsilon": [[0, 1.0], [50_000, 0.05]],
        "num_envs_per_env_runner": 1,
        "rollout_fragment_length": episode_steps,
        "max_seq_len": episode_steps,
        "train_batch_sequences": 32,
        "env_steps_per_update": episode_steps,
        "num_steps_sampled_before_learning_starts": 32 * episode_steps,
        "replay_capacity_steps": 5000 * episode_steps,
        "target_network_update_freq": 200 * episode_steps,
    } | _OWN.get(algorithm, {})
