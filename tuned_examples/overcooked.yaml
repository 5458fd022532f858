# JaxMARL's Overcooked: eleven soups or more, of 20 each, in about a minute. Random play makes none.
# The env and greedy play have no chance in them, so one episode is a whole evaluation.
overcooked-vdn:
  run: VDN
  env: jaxmarl/overcooked
  stop:
    evaluation/env_runners/episode_return_mean: 220
    num_env_steps_sampled_lifetime: 400_000
  config:
    env_config: {layout: cramped_room}
    shaped_reward_weight: [[0, 1.0], [300_000, 0.0]]
    recurrent: false
    observe_last_action: false
    gamma: 0.97
    truncation: bootstrap
    advantage_scale: 1
    tau: 0.09
    epsilon: [[0, 1.0], [60_000, 0.1]]
    num_envs_per_env_runner: 50
    max_seq_len: 16
    env_steps_per_update: 80
    min_sample_timesteps_per_iteration: 40_000
    evaluation_interval: 1
    evaluation_duration: 1
