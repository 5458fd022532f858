"""The RLlib plugin: config, algorithm, learner, module, env runner and policy."""
