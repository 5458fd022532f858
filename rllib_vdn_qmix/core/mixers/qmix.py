"""QMIX (Rashid et al. 2018)."""

from torch import Tensor, nn
from torch.nn import functional

from rllib_vdn_qmix.core.mixers.base import POSITIVITY, Mixer, MixerDims, MixerInputs, relu_linear
from rllib_vdn_qmix.core.options import ModelOptions


class MonotonicMixer(Mixer):
    """Two layers, with non-negative weights made from the state.

    Where agents observe sets, one hypernetwork makes each agent's weights from its summary too.
    """

    takes_any_size = True

    def __init__(self, dims: MixerDims, options: ModelOptions) -> None:
        super().__init__(dims, options)
        embed, hidden = options.mixing_embed_dim, options.hypernet_embed_dim
        weights = [embed if dims.summary_size else dims.num_agents * embed, embed]
        deep = options.hypernet_layers == 2
        # One matrix reads the state for all four hypernetworks: W1, w2, V and b1, in that order.
        self.widths = [*([hidden, hidden] if deep else weights), embed, embed]
        self.hyper = nn.Linear(dims.state_size, sum(self.widths))
        self.w1, self.w2 = (relu_linear(hidden, n) if deep else nn.Identity() for n in weights)
        if deep and options.mixer_init == "sum":
            for hypernetwork in (self.w1, self.w2):
                weight, bias = hypernetwork.parameters()
                weight.data *= 0.1
                bias.data.fill_(embed**-0.5)
        self.by_agent = None
        if dims.summary_size:
            self.by_agent = nn.Linear(dims.summary_size, self.widths[0], bias=False)
        self.value = relu_linear(embed, 1)
        self.positive = POSITIVITY[options.mixer_positivity]

    def add_to_output_bias(self, amount: float) -> None:
        self.value[-1].get_parameter("bias").data += amount

    def forward(self, inputs: MixerInputs) -> Tensor:
        w1, w2, value, b1 = self.read_state(self.hyper, inputs).split_with_sizes(self.widths, 1)
        if self.by_agent is None:
            w1 = self.positive(self.w1(w1)).unflatten(1, (self.dims.num_agents, -1))
        else:
            w1 = self.positive(self.w1(w1[:, None] + self.by_agent(inputs.summaries)))
        hidden = functional.elu((inputs.values[..., None] * w1).sum(1) + b1)
        return (hidden * self.positive(self.w2(w2))).sum(1) + self.value(value)[:, 0]
