"""The options that the mathematics reads. `training.settings` adds the others, and checks all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from rllib_vdn_qmix.core.controllers import SequenceLengthController, WeightingController
from rllib_vdn_qmix.core.dims import TeamDims
from rllib_vdn_qmix.core.heads import Heads, is_plain
from rllib_vdn_qmix.core.progress import Schedule
from rllib_vdn_qmix.core.rules import (
    AUTO,
    CLASS,
    FLAG,
    NAME,
    NONE,
    POSITIVE,
    SHARE,
    Rule,
    between,
    is_list,
    one_of,
    option,
    schedule,
    whole,
)


def get_default_hidden_sizes(is_continuous: bool) -> tuple[int, ...]:
    return (128, 128) if is_continuous else (64,)


@dataclass(frozen=True, kw_only=True)
class ReturnOptions:
    """How rewards become the targets that values are fitted to."""

    gamma: float = option(0.99, SHARE, "The discount, applied once per env step.")
    truncation: str = option(
        "average",
        one_of(["average", "bootstrap", "terminal"]),
        'What the team expects after a time limit: the average reward for ever ("average"), the '
        'value of the last observation ("bootstrap"), or nothing ("terminal").',
    )
    advantage_scale: Schedule = option(
        "auto",
        between(1, float("inf")) | AUTO,
        "The factor by which the agent networks widen the gaps between action values (advantage "
        "learning). Reported values have the true gaps. 1 disables it.",
    )
    td_lambda: float = option(
        0.5,
        SHARE,
        "How far a target looks along the recorded episode. 0 is the papers' one-step target, and "
        "1 is the recorded return. This is Peng's Q(lambda), whose traces are never cut.",
    )
    team_reward: str = option(
        "sum",
        one_of(["sum", "mean", "own"]),
        "The team's reward is the sum of its agents' rewards, or their mean over the whole roster. "
        'With "own", which only IndependentQ takes, each agent learns from its own reward.',
    )
    alpha: float | WeightingController = option(
        0.1,
        between(0, 1, above=True) | AUTO,
        "WQMIX's weight for the steps to which `weighting` does not give the full weight of 1. "
        'With "auto", WQMIX trains as QMIX until it detects that the monotonic Q_tot misranks '
        "joint actions, and only then trains Q* and lowers the weight.",
    )
    opt_loss_coeff: float = option(
        1.0, POSITIVE, "QTRAN's weight for making Q_tot equal the joint Q at the greedy actions."
    )
    nopt_loss_coeff: float = option(
        1.0, POSITIVE, "QTRAN's weight for keeping Q_tot from lying below the joint Q elsewhere."
    )
    conservatism: Schedule = option(
        "auto",
        schedule(between(0, float("inf"))) | AUTO,
        "The weight of the loss that keeps agents near their demonstrations or logs.",
    )

    def learner_rewards(self, rewards: np.ndarray) -> np.ndarray:
        """Agents' rewards [..., N] as the learners get them: [..., 1], or [..., N] for "own"."""
        if self.team_reward == "own":
            return rewards
        total = rewards.sum(-1, keepdims=True)
        return total / rewards.shape[-1] if self.team_reward == "mean" else total


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """What a team's networks look like. Your own mixer or agent network is handed these."""

    objective: str = option(
        "td", NAME, 'The loss, which the algorithm fixes: "td", "weighted" or "qtran".'
    )
    mixer: str | type | None = option(
        "qmix",
        NAME | CLASS | NONE,
        """How the agents' values become the team's: "vdn", "vdn_s", "qmix", "qplex", or your """
        "own subclass of `Mixer`. With None, each agent learns alone.",
    )
    weighting: str | None = option(
        None,
        one_of(["optimistic", "central"]) | NONE,
        'Which steps WQMIX weighs in full. With "optimistic", those where Q_tot is below its '
        'target. With "central", those where the team acted greedily, or did better than that.',
    )
    double_q: bool = option(
        True, FLAG, "The online agents choose the actions that the target networks value."
    )
    fcnet_hiddens: Sequence[int] = option(
        "auto",
        Rule("a list of layer widths", lambda widths: is_list(widths, whole(1).accepts)) | AUTO,
        "The dense layers that come before an agent's memory.",
    )
    fcnet_activation: str = option(
        "relu", NAME, 'What follows each dense layer: "relu", "tanh", "elu" or "silu".'
    )
    recurrent: bool = option(
        True, FLAG, "Agents remember, with a GRU. If false, a dense layer as wide takes its place."
    )
    memory_size: int = option(64, whole(1), "The width of the GRU.")
    layer_norm: bool = option(
        True,
        FLAG,
        "Normalise after each dense layer, and after the first layer of a mixer's hypernetworks.",
    )
    dueling: bool = option(
        False, FLAG, "An agent's values are one state value plus centred advantages."
    )
    observe_last_action: bool | Literal["auto"] = option(
        "auto",
        FLAG | AUTO,
        "Agents see their own last action: a choice one-hot, and an amount as one number.",
    )
    observe_agent_id: bool = option(
        True, FLAG, "Agents that share a network see which of them they are."
    )
    fingerprints: bool = option(
        False,
        FLAG,
        "For IndependentQ. Agents also see how much the team explored, and how far training had "
        "come, when a step was played.",
    )
    importance_weights: bool = option(
        False,
        FLAG,
        "For IndependentQ. An agent's error counts by how well the other agents' recorded actions "
        "fit their policies now.",
    )
    entity_embed_dim: int = option(
        32, whole(1), "The width of the embedding of each member of a set."
    )
    encoder: Callable[..., Any] | None = option(
        None,
        Rule("a callable from an observation's shape to a torch module", callable) | NONE,
        "Your own first stage of the agent network, in place of the built-in one.",
    )
    agent_network: type | None = option(
        None, CLASS | NONE, "Your own subclass of `AgentNetwork`, in place of the built-in one."
    )
    mixing_embed_dim: int = option(32, whole(1), "The width of a mixer's own hidden layers.")
    hypernet_layers: int = option(
        2, one_of([1, 2]), "The depth of the hypernetworks that make QMIX's mixing weights."
    )
    hypernet_embed_dim: int = option(
        64, whole(1), "The hidden width of QMIX's and QPLEX's hypernetworks."
    )
    mixer_positivity: str = option(
        "abs", NAME, 'What keeps mixing weights from being negative: "abs", "relu" or "softplus".'
    )
    mixer_init: str = option(
        "auto",
        one_of(["auto", "sum", "random"]),
        """QMIX's two-layer hypernetworks start near VDN's sum ("sum"), which gives the agents a """
        """steady gradient, or with torch's default weights ("random").""",
    )
    mixer_observes_time: bool = option(
        "auto",
        FLAG | AUTO,
        "Mixers read the step within the episode, as one more entry of the state. Values depend on "
        "the remaining time, which an agent's memory does not track across cut sequences.",
    )
    attention_heads: int = option(4, whole(1), "The heads that sum to QPLEX's advantage weights.")
    attention_layers: int = option(
        2, whole(2), "The depth of the hypernetworks for those weights, which all heads share."
    )
    central_embed_dim: int = option(
        128, whole(1), "The width of the unrestricted mixer of WQMIX and QTRAN."
    )
    scale_inputs: bool = option(
        True,
        FLAG,
        "Observations and states are centred by running statistics, and shrunk where their "
        "standard deviation exceeds 1.",
    )
    scale_rewards: bool = option(
        True,
        FLAG,
        "The networks learn values in units that suit them. Rewards are never shifted or clipped, "
        "and reported values are in the env's units.",
    )

    def for_team(self, team: TeamDims) -> Self:
        """With the widths that "auto" stands for."""
        if self.fcnet_hiddens != "auto":
            return self
        return replace(self, fcnet_hiddens=get_default_hidden_sizes(team.is_continuous))

    def shows_last_action(self, heads: Heads) -> bool:
        """Through many such inputs, the errors of the next state's value pass for advantages."""
        return is_plain(heads) if self.observe_last_action == "auto" else self.observe_last_action

    @property
    def remembered(self) -> int:
        """H, the numbers that an agent carries from step to step."""
        return self.memory_size if self.recurrent else 0


@dataclass(frozen=True, kw_only=True)
class ExplorationOptions:
    """How agents depart from their best actions in training. They take only legal ones."""

    explorer: str = option(
        "auto",
        NAME,
        'With "epsilon_greedy", an agent sometimes acts at random. "count_based" adds whole '
        'episodes that seek what was tried least, once learning stalls. With "boltzmann", an agent '
        "draws every action, and prefers those of higher value.",
    )
    epsilon: Schedule = option(
        "auto", schedule(SHARE) | AUTO, "The probability that an agent acts at random."
    )
    temperature: Schedule = option(
        ((0, 1.0), (20_000, 0.05)),
        schedule(POSITIVE),
        "The Boltzmann explorer takes an action in proportion to exp(value / temperature). Values "
        "are the networks' outputs, so under `scale_rewards` one setting suits any rewards.",
    )


@dataclass(frozen=True, kw_only=True)
class ReplayOptions:
    """What is kept of the play, and how batches are drawn from it."""

    max_seq_len: int | SequenceLengthController = option(
        None,
        whole(1) | NONE,
        "A longer episode is cut into sequences of this many steps, and gradients stop at the "
        "cuts (truncated BPTT). None is automatic.",
    )
    replay_capacity_steps: int = option(200_000, whole(1), "The env steps that each team keeps.")
    replay_capacity_bytes: int = option(
        2**31, whole(1), "A limit for all teams together. Whichever limit comes first holds."
    )
    replay_sampler: str = option(
        "uniform",
        NAME,
        'With "uniform", every sequence is drawn equally often. With "prioritized", those with '
        "larger TD errors are drawn more often.",
    )
    priority_alpha: float = option(
        0.6, SHARE, "How much prioritised replay favours large errors. 0 is not at all."
    )
    priority_beta: Schedule = option(
        0.4,
        schedule(SHARE),
        "How much of that bias is undone, by giving the favoured sequences less weight. 1 is all.",
    )
    store_buffer_in_checkpoints: bool = option(
        False, FLAG, "Checkpoints hold the replay too, so that a run resumes exactly."
    )
