from .analysis.comparison import Comparison, Standing
from .analysis.evaluation import Evaluation
from .analysis.explanation import Explanation
from .checkpoint.errors import CheckpointError
from .checkpoint.team import Team
from .core.agents import AgentDims, AgentNetwork
from .core.mixers.base import Mixer, MixerDims, MixerInputs
from .core.options import ModelOptions
from .envs.batched import BatchedEnv, BatchedStep
from .envs.info import EnvError
from .rllib.check import check_env
from .rllib.evaluation import compare, evaluate, explain, film, record
from .rllib.policy import TeamPolicy
from .rllib.presets import papers_preset
from .rllib.search_spaces import search_space
from .rllib.variants import (
    QMIX,
    QPLEX,
    QTRAN,
    VDN,
    WQMIX,
    IndependentQ,
    IndependentQConfig,
    QMIXConfig,
    QPLEXConfig,
    QTRANConfig,
    VDNConfig,
    WQMIXConfig,
)
from .training.logs.columns import LogError

__all__ = [
    "QMIX",
    "QPLEX",
    "QTRAN",
    "VDN",
    "WQMIX",
    "AgentDims",
    "AgentNetwork",
    "BatchedEnv",
    "BatchedStep",
    "CheckpointError",
    "Comparison",
    "EnvError",
    "Evaluation",
    "Explanation",
    "IndependentQ",
    "IndependentQConfig",
    "LogError",
    "Mixer",
    "MixerDims",
    "MixerInputs",
    "ModelOptions",
    "QMIXConfig",
    "QPLEXConfig",
    "QTRANConfig",
    "Standing",
    "Team",
    "TeamPolicy",
    "VDNConfig",
    "WQMIXConfig",
    "check_env",
    "compare",
    "evaluate",
    "explain",
    "film",
    "papers_preset",
    "record",
    "search_space",
]
