"""The `rllib-vdn-qmix` command: a thin layer over the public API and Tune."""
