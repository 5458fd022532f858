"""QPLEX (Wang et al. 2021)."""

from torch import Tensor, nn
from torch.nn import functional

from rllib_vdn_qmix.core.mixers.base import POSITIVITY, Mixer, MixerDims, MixerInputs, relu_linear
from rllib_vdn_qmix.core.options import ModelOptions


class DuplexMixer(Mixer):
    """Q_tot = b(s) + the sum over agents of w(s) (V + lambda(s, a) A), with w and lambda >= 0.

    V is an agent's best value and A <= 0 its advantage. Since lambda sees the joint action, Q_tot
    can take any shape below its peak, which stays at the agents' own best actions.
    """

    reads = ("hypernet_embed_dim", "mixer_positivity", "attention_heads", "attention_layers")

    def __init__(self, dims: MixerDims, options: ModelOptions) -> None:
        super().__init__(dims, options)
        agents, hidden, heads = dims.num_agents, options.hypernet_embed_dim, options.attention_heads
        self.from_state = nn.Linear(dims.state_size, 2 * hidden)
        self.from_actions = nn.Linear(agents * dims.num_actions, hidden, bias=False)
        self.widths = [1, agents, heads, agents * heads]
        self.by_state = relu_linear(hidden, sum(self.widths))
        self.by_action = relu_linear(hidden, agents * heads)
        self.state_layers, self.action_layers = (
            nn.Sequential(
                *(relu_linear(hidden, hidden) for _ in range(options.attention_layers - 2))
            )
            for _ in range(2)
        )
        self.positive = POSITIVITY[options.mixer_positivity]

    def forward(self, inputs: MixerInputs) -> Tensor:
        state, for_actions = self.read_state(self.from_state, inputs).chunk(2, 1)
        bias, weights, keys, agent_gates = self.by_state(self.state_layers(state)).split_with_sizes(
            self.widths, 1
        )
        joint = functional.one_hot(inputs.actions, inputs.action_mask.shape[-1]).flatten(2)
        joint = joint * inputs.present[..., None]
        for_actions = for_actions + self.from_actions(joint.flatten(1).float())
        action_gates = self.by_action(self.action_layers(for_actions))
        gates = (agent_gates.sigmoid() * action_gates.sigmoid()).unflatten(
            1, (self.dims.num_agents, -1)
        )
        # The offsets start w and lambda near 1, where Q_tot is VDN's sum.
        weights = self.positive(weights + 1)
        lambdas = (gates * self.positive(keys + 1)[:, None]).sum(2)

        # As in the paper, the agents get no gradient through the maximum in their advantages.
        values = inputs.values
        advantages = (weights * (values - inputs.best_values)).detach()
        return bias[:, 0] + (weights * values + (lambdas - 1) * advantages).sum(1)
