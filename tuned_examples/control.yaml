# Continuous actions, all with default settings.
cheetah:
  run: QMIX
  env: mamujoco/HalfCheetah-2x3
  stop:
    num_env_steps_sampled_lifetime: 2_000_000
  config:
    min_sample_timesteps_per_iteration: 250_000

spread-continuous:
  run: QMIX
  env: mpe/simple_spread-v4
  stop:
    num_env_steps_sampled_lifetime: 150_000
  config:
    env_config: {continuous_actions: true}

balance:
  run: QMIX
  env: vmas/balance
  stop:
    num_env_steps_sampled_lifetime: 100_000
  config:
    env_config: {continuous_actions: true, n_agents: 4, max_steps: 100}
