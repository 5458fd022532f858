# The greedy return reaches 8, the optimum of both games, in a few seconds each.
two-step-qmix:
  run: QMIX
  env: vdn_qmix/two_step-v0
  stop:
    evaluation/env_runners/episode_return_mean: 8
    num_env_steps_sampled_lifetime: 10_000
  config:
    epsilon: 1
    td_lambda: 0
    min_sample_timesteps_per_iteration: 2500
    evaluation_interval: 1

non-monotonic-wqmix:
  run: WQMIX
  env: vdn_qmix/matrix-v0
  stop:
    evaluation/env_runners/episode_return_mean: 8
    num_env_steps_sampled_lifetime: 10_000
  config:
    epsilon: 1
    min_sample_timesteps_per_iteration: 2500
    evaluation_interval: 1
