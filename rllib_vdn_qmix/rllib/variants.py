"""The algorithms: the shared one with other defaults. Checkpoints name them by this path."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ray.tune.registry import register_trainable

from rllib_vdn_qmix.core.rules import suggestion
from rllib_vdn_qmix.rllib.algorithm import TeamQ
from rllib_vdn_qmix.rllib.config import TeamQConfig
from rllib_vdn_qmix.rllib.registration import NAMES


class IndependentQConfig(TeamQConfig):
    """The config of `IndependentQ`."""

    variant: ClassVar[Mapping[str, Any]] = {"mixer": None}

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or IndependentQ)


class IndependentQ(TeamQ):
    """Each agent learns for itself (Tan 1993), from the team's reward or its own."""

    config_class = IndependentQConfig


class VDNConfig(TeamQConfig):
    """The config of `VDN`."""

    variant: ClassVar[Mapping[str, Any]] = {"mixer": "vdn"}

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or VDN)


class VDN(TeamQ):
    """Q_tot is the sum of the agents' values (Sunehag et al. 2017)."""

    config_class = VDNConfig


class QMIXConfig(TeamQConfig):
    """The config of `QMIX`."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or QMIX)


class QMIX(TeamQ):
    """Q_tot rises with each agent's value, as the state weighs them (Rashid et al. 2018)."""

    config_class = QMIXConfig


class WQMIXConfig(TeamQConfig):
    """The config of `WQMIX`."""

    variant: ClassVar[Mapping[str, Any]] = {
        "objective": "weighted",
        "weighting": "optimistic",
        "alpha": "auto",
    }

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or WQMIX)


class WQMIX(TeamQ):
    """QMIX, fitted most closely where an unrestricted Q* says it matters (Rashid et al. 2020)."""

    config_class = WQMIXConfig


class QPLEXConfig(TeamQConfig):
    """The config of `QPLEX`."""

    variant: ClassVar[Mapping[str, Any]] = {"mixer": "qplex"}

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or QPLEX)


class QPLEX(TeamQ):
    """Q_tot weighs each agent's advantage by the state and the joint action (Wang et al. 2021)."""

    config_class = QPLEXConfig


class QTRANConfig(TeamQConfig):
    """The config of `QTRAN`."""

    variant: ClassVar[Mapping[str, Any]] = {"objective": "qtran", "mixer": "vdn_s"}

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or QTRAN)


class QTRAN(TeamQ):
    """A sum of the agents' values, made to peak where a joint Q does (Son et al. 2019)."""

    config_class = QTRANConfig


VARIANTS: dict[str, type[TeamQ]] = {name: globals()[name] for name in NAMES}


def config_of(name: str) -> TeamQConfig:
    """The defaults of the algorithm with that Tune name."""
    if name not in VARIANTS:
        hint = " Did you mean 'IndependentQ'?" if name == "IQL" else suggestion(name, VARIANTS)
        raise ValueError(f"The algorithms are {list(VARIANTS)}, not {name!r}.{hint}")
    return VARIANTS[name].get_default_config()


# Tune would find them through RLlib's registry too, but only after importing every algorithm there.
for _name, _algorithm in VARIANTS.items():
    register_trainable(_name, _algorithm)
