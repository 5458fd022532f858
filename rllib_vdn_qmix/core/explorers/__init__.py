"""Explorers: how agents depart from their best actions. `EXPLORERS` has them by name."""

from rllib_vdn_qmix.core.explorers.base import Explorer
from rllib_vdn_qmix.core.explorers.boltzmann import Boltzmann
from rllib_vdn_qmix.core.explorers.count_based import CountBased
from rllib_vdn_qmix.core.explorers.epsilon_greedy import EpsilonGreedy
from rllib_vdn_qmix.core.options import ExplorationOptions

EXPLORERS: dict[str, type[Explorer]] = {
    "count_based": CountBased,
    "epsilon_greedy": EpsilonGreedy,
    "boltzmann": Boltzmann,
}
GREEDY, RANDOM = (EpsilonGreedy(ExplorationOptions(epsilon=epsilon)) for epsilon in (0, 1))


def make_explorer(options: ExplorationOptions, *, explore: bool = True) -> Explorer:
    return EXPLORERS[options.explorer](options) if explore else GREEDY
