"""What a mixer is given, and what it must do."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_vdn_qmix.core.masks import masked
from rllib_vdn_qmix.core.options import ModelOptions

POSITIVITY: dict[str, Callable[[Tensor], Tensor]] = {
    "abs": torch.abs,
    "relu": functional.relu,
    "softplus": functional.softplus,
}


@dataclass(frozen=True)
class MixerDims:
    """The sizes that a mixer is built for: N, A, S and F.

    F is 0 unless the agents observe sets. Where it is not, weights should not depend on N.
    """

    num_agents: int
    num_actions: int
    state_size: int
    summary_size: int = 0


@dataclass(frozen=True, kw_only=True)
class MixerInputs:
    """One joint action in each of R rows. An absent agent's values are 0.

    Where actions are split into heads, the first three have an axis K for those after N.

    Attributes:
        all_values: [R, N, A].
        action_mask: [R, N, A].
        actions: [R, N].
        present: [R, N].
        state: [R, S], scaled and encoded.
        summaries: [R, N, F] of what each agent observes, where that holds sets.
    """

    all_values: Tensor
    action_mask: Tensor
    actions: Tensor
    present: Tensor
    state: Tensor
    summaries: Tensor | None = None

    @property
    def values(self) -> Tensor:
        """[R, N], each agent's value of its own action."""
        return _over_heads(self.all_values.gather(-1, self.actions[..., None])[..., 0])

    @property
    def best_values(self) -> Tensor:
        """[R, N], each agent's value of its best legal action."""
        best = _over_heads(masked(self.all_values, self.action_mask).amax(-1))
        return torch.where(self.present, best, 0)


class Mixer(nn.Module):
    """The base class of mixing models. A subclass implements `forward`.

    Agents act on their own values, so Q_tot must be highest where each takes its own best action.
    Set `uses_state` to false if `forward` reads no state: then none is fetched or stored.
    Set `takes_any_size` if no weight depends on N or A, given that the inputs have `summaries`.
    `reads` names the mixing options that it heeds; a config that changes another is refused.
    """

    uses_state = True
    takes_any_size = False
    reads: tuple[str, ...] = (
        "mixing_embed_dim",
        "hypernet_layers",
        "hypernet_embed_dim",
        "mixer_positivity",
    )

    def __init__(self, dims: MixerDims, options: ModelOptions) -> None:
        super().__init__()
        self.dims = dims
        self.options = options

    def forward(self, inputs: MixerInputs) -> Tensor:
        """Q_tot, [R]."""
        raise NotImplementedError(f"{type(self).__name__} must implement forward().")

    def add_to_output_bias(self, amount: float) -> None:
        """Raise Q_tot by `amount`, if the mixer has such a bias. WQMIX explores by that."""

    def read_state(self, layer: nn.Module, inputs: MixerInputs) -> Tensor:
        """A hypernetwork's first `layer` on the state, bounded if `layer_norm` is on.

        Unbounded, Q_tot grows with the square of an unusual state, and bootstraps on that. The
        large eps leaves small numbers as they are, so that noise is not magnified.
        """
        read = layer(inputs.state)
        return (
            functional.layer_norm(read, read.shape[1:], eps=1) if self.options.layer_norm else read
        )


def _over_heads(values: Tensor) -> Tensor:
    return values.sum(2) if values.ndim == 3 else values


def relu_linear(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.ReLU(), nn.Linear(inputs, outputs))
