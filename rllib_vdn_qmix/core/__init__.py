"""The mathematics, in torch and numpy only.

Axes: E envs, B sequences, T steps, R rows (a sequence of T steps has T + 1), N agents, A actions,
O observation, S state, H memory, U learners (1 for a mixed team, N for independent agents).
`heads` tells when there is an axis K too. A mask is true where usable.
"""
