# A greedy return of -26.5, summed over agents, in about seven minutes. Random play gets -80.
spread-vdn:
  run: VDN
  env: mpe/simple_spread-v4
  stop:
    evaluation/env_runners/episode_return_mean: -26.5
    num_env_steps_sampled_lifetime: 800_000
  config:
    recurrent: false
    observe_last_action: false
    dueling: true
    fcnet_hiddens: [128]
    memory_size: 128
    gamma: 0.85
    truncation: bootstrap
    advantage_scale: 1
    td_lambda: 0.3
    tau: 0.4
    lr: [[0, 0.006], [400_000, 0.0006], [800_000, 0.0002]]
    weight_decay: [[0, 0.1], [300_000, 0.03]]
    explorer: epsilon_greedy
    epsilon: [[0, 1.0], [30_000, 0.05]]
    num_envs_per_env_runner: 50
    rollout_fragment_length: 5
    max_seq_len: 5
    train_batch_size: 1024
    env_steps_per_update: 64
    replay_capacity_steps: 100_000
    min_sample_timesteps_per_iteration: 100_000
    evaluation_interval: 1
    evaluation_duration: 1000

# A return of -19, in about two minutes. The agents differ, and have a network each.
speaker-listener-qmix:
  run: QMIX
  env: mpe/simple_speaker_listener-v4
  stop:
    evaluation/env_runners/episode_return_mean: -19
    num_env_steps_sampled_lifetime: 500_000
  config:
    dueling: true
    observe_last_action: false
    gamma: 0.85
    truncation: bootstrap
    advantage_scale: 1
    tau: 0.25
    lr: [[0, 0.003], [400_000, 0.0003]]
    weight_decay: 0.03
    explorer: epsilon_greedy
    epsilon: [[0, 1.0], [20_000, 0.3], [150_000, 0.02]]
    train_batch_size: 384
    env_steps_per_update: 25
    replay_capacity_steps: 100_000
    min_sample_timesteps_per_iteration: 50_000
    evaluation_interval: 1
    evaluation_duration: 1000
