"""Hands an algorithm's learners the updates that are due."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import methodcaller
from typing import Any

import ray
from ray.rllib.utils import metrics as keys

from rllib_vdn_qmix.training.trainer import UpdateRound


def learn(algorithm: Any, rounds: Iterable[UpdateRound] | None = None) -> None:
    """Those `rounds`, or else all that are due."""
    experience, metrics = algorithm.experience, algorithm.metrics
    for work in rounds or experience.rounds():
        with metrics.log_time((keys.TIMERS, keys.LEARNER_UPDATE_TIMER)):
            sent = ray.put(work) if algorithm.learner_group.is_remote else work
            (learnt, logged), *_ = algorithm.on_learners(methodcaller("learn", sent))
        experience.record_errors(work, learnt)
        metrics.aggregate([logged], key=keys.LEARNER_RESULTS)


@contextlib.contextmanager
def meanwhile(algorithm: Any, *, is_remote: bool) -> Iterator[None]:
    """Under `overlap_sampling`, learn while a round is played within, or by remote runners."""
    overlaps = algorithm.config.overlap_sampling
    if overlaps and is_remote:
        learn(algorithm)
    rounds = algorithm.experience.rounds()
    first = list(islice(rounds, 1)) if overlaps else []
    for work in first:
        algorithm.on_learners(methodcaller("begin", work))
    try:
        yield
    finally:
        if first:
            learn(algorithm, chain(first, rounds))
