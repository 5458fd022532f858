# JaxMARL's simple_spread: a greedy return of -35 in about half a minute.
jax-spread-vdn:
  run: VDN
  env: jaxmarl/MPE_simple_spread_v3
  stop:
    evaluation/env_runners/episode_return_mean: -35
    num_env_steps_sampled_lifetime: 600_000
  config:
    recurrent: false
    observe_last_action: false
    dueling: true
    gamma: 0.85
    truncation: bootstrap
    advantage_scale: 1
    td_lambda: 0.3
    lr: 0.008
    weight_decay: 0
    tau: 0.4
    average_over_updates: 50
    epsilon: [[0, 1.0], [30_000, 0.1]]
    num_envs_per_env_runner: 200
    rollout_fragment_length: 5
    max_seq_len: 5
    train_batch_size: 512
    env_steps_per_update: 100
    replay_capacity_steps: 50_000
    min_sample_timesteps_per_iteration: 20_000
    evaluation_interval: 1
    evaluation_duration: 100
