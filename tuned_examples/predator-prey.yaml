# Predator-prey with punishment -2, with default settings. The best possible return is 40.
prey-wqmix: &prey
  run: WQMIX
  env: vdn_qmix/predator_prey-v0
  stop:
    evaluation/env_runners/episode_return_mean: 30
    num_env_steps_sampled_lifetime: 90_000
  config:
    evaluation_interval: 10
    evaluation_duration: 50

# For comparison, without a goal: QMIX never tries to catch.
prey-qmix:
  <<: *prey
  run: QMIX
  stop: {num_env_steps_sampled_lifetime: 90_000}
