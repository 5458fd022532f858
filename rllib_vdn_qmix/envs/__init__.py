"""Every kind of env, seen through one batched team interface."""
