# Feed-forward independent learners, with and without the two options of Foerster et al. 2017.
# These are comparisons without a goal. Each takes about 15 seconds.
independent: &plain
  run: IndependentQ
  env: Foraging-2s-8x8-2p-2f-coop-v3
  stop: {num_env_steps_sampled_lifetime: 80_000}
  config: &config
    recurrent: false
    min_sample_timesteps_per_iteration: 10_000

independent-fingerprints:
  <<: *plain
  config: {<<: *config, fingerprints: true}

independent-importance:
  <<: *plain
  config: {<<: *config, importance_weights: true}

independent-both:
  <<: *plain
  config: {<<: *config, fingerprints: true, importance_weights: true}
